"""Produce one record with a producer id, epoch and sequence number that the caller chooses.

A broker appends at most one record for each such triple, and only in sequence. That is how it
makes a producer idempotent. Processes that share a producer id therefore get a compare-and-swap on
a partition, which unlike a transaction or a consumer group needs no ACL but Write on the topic.
"""

import logging
import time
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

from kafka import TopicPartition, errors
from kafka.protocol.producer import ProduceRequest
from kafka.record.default_records import DefaultRecordBatchBuilder

from sigsift.connectors.kafka.client_factory import REQUEST_TIMEOUT_MS
from sigsift.connectors.kafka.kafka_python_patches import send_to_leader

log = logging.getLogger(__name__)

MIN_DERIVED_PRODUCER_ID = 1 << 62
"""A cluster allocates producer ids upwards from 0, and so never reaches this one."""

_MESSAGE_FORMAT_VERSION = 2
_ACKS_FROM_ALL_REPLICAS = -1

_MIN_PRODUCE_VERSION = 3
"""The first with producer ids."""

_MAX_PRODUCE_VERSION = 9
"""The last that kafka-python's own producer uses."""

_SEQUENCE_ERRORS = (
    errors.DuplicateSequenceNumberError,
    errors.InvalidProducerEpochError,
    errors.OutOfOrderSequenceNumberError,
)


class ProducerSequence(NamedTuple):
    """The position of a record among those of its producer id. Each epoch starts at number 0."""

    epoch: int = 0
    number: int = 0


_NO_PRODUCER_ID = -1
_NO_SEQUENCE = ProducerSequence(epoch=-1, number=-1)


class SequencedProducer:
    """Produces records with `key`, under a producer id that depends only on `key`.

    It borrows the connections of `consumer`, which must be assigned the target partition.
    """

    def __init__(self, consumer: Any, key: bytes) -> None:
        self._consumer = consumer
        self._key = key
        key_hash = int.from_bytes(sha256(key).digest())
        self._producer_id = MIN_DERIVED_PRODUCER_ID + key_hash % MIN_DERIVED_PRODUCER_ID

    def send_record(
        self,
        partition: TopicPartition,
        value: bytes,
        headers: list[tuple[str, bytes]],
        sequence: ProducerSequence,
    ) -> int | None:
        """Return the offset of the record that has `sequence`, or None if it is out of sequence.

        If a recent record has `sequence` already, the broker appends nothing and returns that
        record's offset. Any other failure raises a kafka-python error.
        """
        batch = self._build_batch(value, headers, self._producer_id, sequence)
        try:
            return self._send_batch(partition, batch)
        except _SEQUENCE_ERRORS:
            return None
        except (errors.UnknownProducerIdError, errors.InvalidProducerIdMappingError):
            if sequence.number > 0:  # Kafka before 2.5 requires 0 once it has forgotten the id.
                return None
        _warn_once_of_missing_fencing(partition.topic)
        batch = self._build_batch(value, headers, _NO_PRODUCER_ID, _NO_SEQUENCE)
        return self._send_batch(partition, batch)

    def _build_batch(
        self,
        value: bytes,
        headers: list[tuple[str, bytes]],
        producer_id: int,
        sequence: ProducerSequence,
    ) -> bytes:
        builder = DefaultRecordBatchBuilder(
            magic=_MESSAGE_FORMAT_VERSION,
            compression_type=DefaultRecordBatchBuilder.CODEC_GZIP,
            is_transactional=False,
            producer_id=producer_id,
            producer_epoch=sequence.epoch,
            base_sequence=sequence.number,
            batch_size=0,  # The limit does not apply to a batch's first record.
        )
        timestamp_ms = int(time.time() * 1000)
        builder.append(0, timestamp_ms, self._key, value, headers)
        return bytes(builder.build())

    def _send_batch(self, partition: TopicPartition, batch: bytes) -> int:
        topic_data_class = ProduceRequest.TopicProduceData
        partition_data = topic_data_class.PartitionProduceData(
            index=partition.partition, records=batch
        )
        request = ProduceRequest(
            transactional_id=None,
            acks=_ACKS_FROM_ALL_REPLICAS,
            timeout_ms=REQUEST_TIMEOUT_MS,
            topic_data=[topic_data_class(name=partition.topic, partition_data=[partition_data])],
            min_version=_MIN_PRODUCE_VERSION,
            max_version=_MAX_PRODUCE_VERSION,
        )
        response = send_to_leader(self._consumer, partition, request, REQUEST_TIMEOUT_MS)
        [topic_response] = response.responses
        [partition_response] = topic_response.partition_responses
        error_type = errors.for_code(partition_response.error_code)
        if error_type is not errors.NoError:
            raise error_type(partition.topic)
        return int(partition_response.base_offset)


@cache
def _warn_once_of_missing_fencing(topic: str) -> None:
    log.warning(
        'The broker rejects sigsift\'s producer id on topic "%s", so it cannot fence a daemon that '
        "is paused while it publishes. Run only one daemon for this stream.",
        topic,
    )
