"""Read selections from the selection topic, which is compacted and keyed by stream."""

from typing import Any

from kafka import TopicPartition, errors
from pydantic import ValidationError

from sigsift.connectors.kafka.client_factory import (
    CONSUMER_CLOSE_TIMEOUT_MS,
    METADATA_MAX_AGE_MS,
    REQUEST_TIMEOUT_MS,
    KafkaClientFactory,
)
from sigsift.connectors.kafka.kafka_python_patches import get_cached_topic_id
from sigsift.errors import InputError, UnavailableError
from sigsift.message import Selection

INITIAL_SEARCH_RECORDS = 16
"""How far before the topic's end the search for the current selection starts.

Kafka does not compact the newest segment, which by default holds a week of messages, so reading
from the beginning would be slow.
"""

SEARCH_GROWTH_FACTOR = 16
"""How much the search widens when it finds nothing. A large factor rereads few records."""

SEARCH_POLL_TIMEOUT_SECONDS = 0.25
"""The wait of one poll in the search, and so the resolution at which a stall is timed."""

MAX_STALLED_POLLS = REQUEST_TIMEOUT_MS / 1000 / SEARCH_POLL_TIMEOUT_SECONDS
"""The search fails after making no progress for as long as one request may take."""


class SelectionConsumer:
    """Reads the selections of one stream. Any method may raise `UnavailableError`."""

    def __init__(
        self, client_factory: KafkaClientFactory, topic: str, stream: str, **consumer_options: Any
    ) -> None:
        self._client_factory = client_factory
        self._topic = topic
        self._stream = stream
        self._key = stream.encode()
        metadata = client_factory.describe_topic(topic)
        if metadata is None:
            raise UnavailableError(f'The selection topic "{topic}" does not exist yet.')
        self._topic_id = metadata.topic_id
        self._partitions = [
            TopicPartition(topic, number) for number in range(metadata.partition_count)
        ]
        self._end_offsets: dict[TopicPartition, int] = {}
        """The offsets up to which the topic was last read. Empty before the first search."""
        self._last_records: dict[int, Any] = {}
        """The stream's last polled record, by partition number."""
        with client_factory.translate_errors(topic):
            self._consumer = client_factory.create_consumer(
                metadata_max_age_ms=METADATA_MAX_AGE_MS, **consumer_options
            )

    def read_current(self) -> Selection | None:
        """Return the stream's current selection, or None if the whole topic contains none.

        Call it before `poll`, which continues from where this stops reading.
        """
        record = self._read_current_record()
        return self._parse_selection(record) if record else None

    def poll(self, timeout_seconds: float) -> list[Selection]:
        """Return the stream's new selections, after waiting up to `timeout_seconds` for records."""
        with self._client_factory.translate_errors(self._topic):
            return [self._parse_selection(record) for record in self._poll_records(timeout_seconds)]

    def close(self) -> None:
        """Close the consumer."""
        self._consumer.close(autocommit=False, timeout_ms=CONSUMER_CLOSE_TIMEOUT_MS)

    def _read_current_record(self) -> Any:
        """Read to the end of the topic, and return the stream's current record or None."""
        with self._client_factory.translate_errors(self._topic):
            if self._end_offsets:
                self._read_new_records()
            else:
                self._search_from_end()
        records = list(self._last_records.values())
        if len(records) > 1:  # An earlier release changed partition when partitions were added.
            records.sort(key=lambda record: record.timestamp)
            records.sort(key=lambda record: self._parse_selection(record).version)
        return records[-1] if records else None

    def _search_from_end(self) -> None:
        """Find the stream's last record in each partition, searching back from the end."""
        self._consumer.assign(self._partitions)
        first_offsets = self._consumer.beginning_offsets(self._partitions, REQUEST_TIMEOUT_MS)
        end_offsets = self._consumer.end_offsets(self._partitions, REQUEST_TIMEOUT_MS)
        search_record_count = INITIAL_SEARCH_RECORDS
        remaining_partitions = list(end_offsets)
        while remaining_partitions:
            start_offsets = {
                partition: max(
                    end_offsets[partition] - search_record_count, first_offsets[partition]
                )
                for partition in remaining_partitions
            }
            for partition, start_offset in start_offsets.items():
                self._consumer.seek(partition, start_offset)
            for partition in remaining_partitions:
                self._read_until(partition, end_offsets[partition])
            remaining_partitions = [
                partition
                for partition, start_offset in start_offsets.items()
                if partition.partition not in self._last_records
                and start_offset > first_offsets[partition]
            ]
            search_record_count *= SEARCH_GROWTH_FACTOR
        self._end_offsets = end_offsets

    def _read_new_records(self) -> None:
        """Read to the end of the topic, which must still be the one that was searched."""
        end_offsets = self._consumer.end_offsets(self._partitions, REQUEST_TIMEOUT_MS)
        is_truncated = any(end_offsets[key] < offset for key, offset in self._end_offsets.items())
        topic_id = get_cached_topic_id(self._consumer, self._topic)
        if is_truncated or topic_id not in (None, self._topic_id):
            raise UnavailableError(f'The topic "{self._topic}" was recreated or truncated.')
        try:
            for partition, end_offset in end_offsets.items():
                self._read_until(partition, end_offset)
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            raise UnavailableError(
                f'Topic "{self._topic}" no longer has the next offset.'
            ) from error
        self._end_offsets = end_offsets

    def _read_until(self, partition: TopicPartition, end_offset: int) -> None:
        """Poll until `partition` reaches `end_offset`."""
        stalled_poll_count = 0
        while True:
            position = self._consumer.position(partition, REQUEST_TIMEOUT_MS) or 0
            if position >= end_offset:
                return
            self._poll_records(SEARCH_POLL_TIMEOUT_SECONDS)
            if self._consumer.position(partition, REQUEST_TIMEOUT_MS) == position:
                stalled_poll_count += 1
            else:
                stalled_poll_count = 0
            if stalled_poll_count > MAX_STALLED_POLLS:
                raise UnavailableError(
                    f'Topic "{self._topic}" could not be read to its end: partition '
                    f"{partition.partition} stalled at offset {position} of {end_offset}."
                )

    def _poll_records(self, timeout_seconds: float) -> list[Any]:
        """Poll once, and return the stream's records except tombstones."""
        batches = self._consumer.poll(timeout_ms=timeout_seconds * 1000).values()
        records = [
            record
            for batch in batches
            for record in batch
            if record.key == self._key and record.value
        ]
        self._last_records |= {record.partition: record for record in records}
        return records

    def _parse_selection(self, record: Any) -> Selection:
        try:
            return Selection.model_validate_json(record.value)
        except ValidationError as error:
            if any(detail["loc"] == ("schema",) for detail in error.errors()):
                raise InputError(
                    f'Topic "{self._topic}" contains a selection with a later schema version. '
                    "Upgrade sigsift."
                ) from error
            raise InputError(
                f'Topic "{self._topic}" contains something other than a selection at offset '
                f'{record.offset}, with the key "{self._stream}". Set a different '
                "kafka.selection_topic or stream."
            ) from error
