"""Append a stream's selections to the selection topic, each only if it follows the last one read.

A record's headers hold its lease and its producer sequence. A writer uses the sequence after that
of the last record that it read, so the broker rejects the write if another came in between.
"""

import logging
from typing import Any

from kafka import TopicPartition
from kafka.partitioner import murmur2
from pydantic import BaseModel, ValidationError

from sigsift.connectors.base import Lease, LeasedSelection
from sigsift.connectors.kafka.client_factory import KafkaClientFactory
from sigsift.connectors.kafka.selection_topic import SelectionConsumer
from sigsift.connectors.kafka.sequenced_producer import ProducerSequence, SequencedProducer
from sigsift.errors import UnavailableError
from sigsift.message import Selection

log = logging.getLogger(__name__)

HEADER_NAME = "sigsift-lease"

FETCH_MAX_WAIT_MS = 10
"""Short, because an append waits behind any pending fetch on the same connection."""

_POSITIVE_INT32_MASK = 0x7FFFFFFF
"""Kafka's default partitioner applies it to the hash of the key."""


class _Header(BaseModel):
    """The JSON value of the header `HEADER_NAME`."""

    lease: Lease
    sequence: ProducerSequence


class KafkaSelectionLog(SelectionConsumer):
    """The `SelectionLog` of `stream` on `topic`, which it creates if necessary.

    Any method may raise `UnavailableError`.
    """

    def __init__(self, client_factory: KafkaClientFactory, topic: str, stream: str) -> None:
        client_factory.ensure_topic(topic, compacted=True)
        _warn_unless_compacted(client_factory, topic)
        super().__init__(client_factory, topic, stream, fetch_max_wait_ms=FETCH_MAX_WAIT_MS)
        self._producer = SequencedProducer(self._consumer, self._key)
        self._latest_record: Any = None
        self._latest: LeasedSelection | None = None

    def read_latest(self) -> LeasedSelection | None:
        """Return the stream's newest record. It is the same object until there is a newer one."""
        record = self._read_current_record()
        if record is not self._latest_record:
            header = _parse_header(record)
            lease = header.lease if header else None
            self._latest = LeasedSelection(self._parse_selection(record), lease)
            self._latest_record = record
        return self._latest

    def append_if_unchanged(self, selection: Selection, lease: Lease) -> None:
        """Append a record, unless there is a newer one than `read_latest` last returned."""
        previous_record = self._latest_record
        partition = self._choose_partition()
        value = self._serialize_selection(selection)
        sequence = _get_next_sequence(previous_record)
        while True:
            header = _Header(lease=lease, sequence=sequence).model_dump_json().encode()
            with self._client_factory.translate_errors(self._topic):
                offset = self._producer.send_record(
                    partition, value, [(HEADER_NAME, header)], sequence
                )
            if self._read_current_record() is not previous_record:
                return
            if offset is not None and offset >= self._end_offsets[partition]:
                raise UnavailableError(
                    f'Topic "{self._topic}" has stored a selection at offset {offset}, but can be '
                    f"read only to offset {self._end_offsets[partition]}."
                )
            # No other daemon has written, so the record with the broker's last sequence was deleted
            # or followed by one without a header. All writers try the next epochs in this order.
            sequence = ProducerSequence(epoch=sequence.epoch + 1)

    def _choose_partition(self) -> TopicPartition:
        """Return the partition of the stream's records, which added partitions do not change."""
        if self._latest_record:
            return TopicPartition(self._topic, self._latest_record.partition)
        key_hash = murmur2(self._key) & _POSITIVE_INT32_MASK
        return self._partitions[key_hash % len(self._partitions)]

    def _serialize_selection(self, selection: Selection) -> bytes:
        """Return the JSON of `selection`. A repeated one keeps any fields of a later release."""
        if self._latest and selection is self._latest.selection:
            return bytes(self._latest_record.value)
        return selection.model_dump_json().encode()


def _parse_header(record: Any) -> _Header | None:
    try:
        return _Header.model_validate_json(dict(record.headers).get(HEADER_NAME) or b"")
    except ValidationError:
        return None


def _get_next_sequence(previous_record: Any) -> ProducerSequence:
    header = _parse_header(previous_record) if previous_record else None
    if header is None:
        return ProducerSequence()
    return ProducerSequence(header.sequence.epoch, header.sequence.number + 1)


def _warn_unless_compacted(client_factory: KafkaClientFactory, topic: str) -> None:
    cleanup_policy = client_factory.get_cleanup_policy(topic)
    if cleanup_policy not in (None, "compact"):
        log.warning(
            'Topic "%s" has cleanup.policy=%s, so it will delete the selection when it is old. '
            "Run: kafka-configs.sh --bootstrap-server %s --alter --topic %s "
            "--add-config cleanup.policy=compact",
            topic,
            cleanup_policy,
            client_factory.bootstrap_servers,
            topic,
        )
