"""Fetch records with kafka-python, the default client."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka import TopicPartition

from sigsift.connectors.base import SourceRecord
from sigsift.connectors.kafka.client_factory import REQUEST_TIMEOUT_MS
from sigsift.connectors.kafka.fetchers.base import (
    MAX_FETCH_BYTES,
    MAX_PARTITION_FETCH_BYTES,
    MAX_POLL_RECORDS,
    POLL_TIMEOUT_MS,
)

FETCH_OPTIONS = {
    "max_poll_records": MAX_POLL_RECORDS,
    "max_partition_fetch_bytes": MAX_PARTITION_FETCH_BYTES,
    "fetch_max_bytes": MAX_FETCH_BYTES,
}
"""The options with which to create the consumer of a `KafkaPythonFetcher`."""


class KafkaPythonFetcher:
    """A `Fetcher` that borrows a `KafkaConsumer`, whose owner assigns partitions and closes it."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer

    def assign_partitions(self, start_offsets: Mapping[TopicPartition, int]) -> None:
        """Seek to the start offsets. The consumer must already have these partitions assigned."""
        for partition, offset in start_offsets.items():
            self._consumer.seek(partition, offset)

    def poll(self) -> dict[TopicPartition, list[SourceRecord]]:
        """Return the next records by partition."""
        return dict(self._consumer.poll(timeout_ms=POLL_TIMEOUT_MS))

    def get_next_offset(self, partition: TopicPartition) -> int:
        """Return the consumer's position in `partition`."""
        return int(self._consumer.position(partition, REQUEST_TIMEOUT_MS) or 0)

    def pause_partitions(self, partitions: Collection[TopicPartition]) -> None:
        """Pause `partitions`, and resume all others."""
        partitions_to_resume = self._consumer.paused() - set(partitions)
        self._consumer.resume(*partitions_to_resume)
        self._consumer.pause(*partitions)

    def close(self) -> None:
        """Do nothing: the consumer's owner closes it."""
