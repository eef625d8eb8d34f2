"""Fetch records with librdkafka, which parses record batches in C on its own thread."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, Message
from kafka import TopicPartition, errors
from msgspec import Struct

from sigsift.connectors.base import SourceRecord
from sigsift.connectors.kafka.client_factory import KafkaClientFactory
from sigsift.connectors.kafka.fetchers.base import (
    MAX_FETCH_BYTES,
    MAX_PARTITION_FETCH_BYTES,
    MAX_POLL_RECORDS,
    POLL_TIMEOUT_MS,
)
from sigsift.errors import UnavailableError

INITIAL_BATCH_RECORDS = 16
"""The batch size until the record size is known. It is small in case the records are large."""

BATCH_FILL_TIMEOUT_SECONDS = 0.02
"""The wait for more records after the first. Longer gives larger batches but adds latency."""

_CONSUMER_SETTINGS = {
    "group.id": "sigsift-unused",  # Required, but with manual assignment no group is joined.
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.max.bytes": MAX_FETCH_BYTES,
    "max.partition.fetch.bytes": MAX_PARTITION_FETCH_BYTES,
    "queued.max.messages.kbytes": MAX_FETCH_BYTES // 1024,
    "fetch.queue.backoff.ms": 10,  # By default, a full queue stops fetching for a second.
    "logger": logging.Logger("librdkafka", logging.CRITICAL),
}


class _LazyRecord(Struct, gc=False):
    """A `SourceRecord` that reads all but the value on demand: most streams need nothing else."""

    value: bytes | None
    message: Any

    @property
    def key(self) -> bytes | None:
        key: bytes | None = self.message.key()
        return key

    @property
    def timestamp(self) -> int:
        return int(self.message.timestamp()[1])

    @property
    def topic(self) -> str:
        return str(self.message.topic())

    @property
    def offset(self) -> int:
        return int(self.message.offset())


class LibrdkafkaFetcher:
    """A `Fetcher` with its own confluent-kafka consumer."""

    def __init__(self, client_factory: KafkaClientFactory) -> None:
        self._client_errors: list[KafkaError] = []
        settings = client_factory.get_librdkafka_settings() | _CONSUMER_SETTINGS
        self._consumer = Consumer(settings | {"error_cb": self._client_errors.append})
        self._start_offsets: dict[TopicPartition, int] = {}
        self._paused_partitions: set[TopicPartition] = set()
        self._batch_record_count = INITIAL_BATCH_RECORDS

    def assign_partitions(self, start_offsets: Mapping[TopicPartition, int]) -> None:
        """Read only these partitions from now on, each from its start offset."""
        self.pause_partitions(())
        self._start_offsets = dict(start_offsets)
        assignment = [
            confluent_kafka.TopicPartition(topic, partition, offset)
            for (topic, partition), offset in start_offsets.items()
        ]
        self._consumer.assign(assignment)

    def poll(self) -> dict[TopicPartition, list[SourceRecord]]:
        """Return the next records by partition."""
        messages = self._consume_messages()
        self._check_connection_errors()
        if any(map(Message.error, messages)):
            messages = _remove_error_messages(messages)
        if messages:
            self._update_batch_size(messages)
        return _group_by_partition(messages)

    def get_next_offset(self, partition: TopicPartition) -> int:
        """Return the consumer's position, or the start offset until it has returned a record."""
        [position] = self._consumer.position(_to_confluent_partitions([partition]))
        return max(position.offset, self._start_offsets[partition])

    def pause_partitions(self, partitions: Collection[TopicPartition]) -> None:
        """Pause `partitions`, and resume all others."""
        previously_paused = self._paused_partitions
        self._paused_partitions = set(partitions)
        self._consumer.resume(_to_confluent_partitions(previously_paused - self._paused_partitions))
        self._consumer.pause(_to_confluent_partitions(self._paused_partitions - previously_paused))

    def close(self) -> None:
        """Close the consumer."""
        self._consumer.close()

    def _consume_messages(self) -> list[Message]:
        """Wait for one message, and then briefly for the rest of a batch."""
        first_message = self._consumer.poll(POLL_TIMEOUT_MS / 1000)
        if first_message is None:
            return []
        others = self._consumer.consume(self._batch_record_count, BATCH_FILL_TIMEOUT_SECONDS)
        return [first_message, *others]

    def _update_batch_size(self, messages: list[Message]) -> None:
        """Size the next batch to about `MAX_PARTITION_FETCH_BYTES`."""
        mean_record_bytes = 1 + sum(map(len, messages)) // len(messages)
        record_count = 1 + MAX_PARTITION_FETCH_BYTES // mean_record_bytes
        self._batch_record_count = min(record_count, MAX_POLL_RECORDS)

    def _check_connection_errors(self) -> None:
        """Raise after an authentication or TLS failure, so that the caller creates a new client.

        librdkafka would silently retry an outdated password forever. A new client reloads it.
        """
        for error in self._client_errors:
            if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                raise UnavailableError(f"librdkafka cannot connect ({error.name()}).")
        self._client_errors.clear()


def _to_confluent_partitions(
    partitions: Iterable[TopicPartition],
) -> list[confluent_kafka.TopicPartition]:
    return [confluent_kafka.TopicPartition(topic, partition) for topic, partition in partitions]


def _group_by_partition(messages: list[Message]) -> dict[TopicPartition, list[SourceRecord]]:
    """Convert messages to records. `groupby` and `map` keep the per-message loops in C."""
    records: defaultdict[TopicPartition, list[SourceRecord]] = defaultdict(list)
    for topic, topic_messages in groupby(messages, Message.topic):
        for partition, partition_messages in groupby(topic_messages, Message.partition):
            batch = list(partition_messages)
            values = map(Message.value, batch)
            records[TopicPartition(topic, partition)] += map(_LazyRecord, values, batch)
    return records


def _remove_error_messages(messages: list[Message]) -> list[Message]:
    """Return the messages that are records. Raises for any error that affects fetching."""
    record_messages = []
    for message in messages:
        error = message.error()
        if error is None:
            record_messages.append(message)
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # The group is unused.
            raise _translate_fetch_error(error)
    return record_messages


def _translate_fetch_error(error: KafkaError) -> Exception:
    """Return the exception that kafka-python would raise, or else `UnavailableError`."""
    exception: Exception
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        exception = errors.OffsetOutOfRangeError()
    elif error.code() < 0:  # Negative codes are librdkafka's own, and the others are Kafka's.
        exception = UnavailableError(f"librdkafka cannot fetch the input ({error.name()}).")
    else:
        exception = errors.for_code(error.code())()
    return exception
