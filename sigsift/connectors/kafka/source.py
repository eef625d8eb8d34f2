"""Read the records of Kafka topics, starting from offsets that the caller stores."""

import logging
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

from kafka import TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from sigsift.connectors.base import SourceRecord, TopicOffsets, TopicReplacedError
from sigsift.connectors.kafka.client_factory import (
    CONSUMER_CLOSE_TIMEOUT_MS,
    METADATA_MAX_AGE_MS,
    REQUEST_TIMEOUT_MS,
    KafkaClientFactory,
)
from sigsift.connectors.kafka.fetchers.base import Fetcher
from sigsift.connectors.kafka.fetchers.kafka_python import FETCH_OPTIONS, KafkaPythonFetcher
from sigsift.connectors.kafka.kafka_python_patches import (
    get_cached_partition_count,
    get_cached_topic_id,
)
from sigsift.connectors.kafka.timestamp_merger import TimestampMerger
from sigsift.errors import UnavailableError

log = logging.getLogger(__name__)

LAG_COMMIT_TIMEOUT_MS = REQUEST_TIMEOUT_MS // 2
"""Shorter than for other requests, because a commit is optional and blocks ingest."""


class KafkaRecordSource:
    """Reads `topics` from `offsets`, which it advances in place when records are acknowledged.

    It reads every partition, or only the numbers in `partitions`, and starts `look_back_count`
    records before `offsets`. Several topics are merged by timestamp. `client` names the library
    that fetches the records: "kafka-python" or "librdkafka".

    Any method may raise `UnavailableError`. A new source with the same `offsets` then continues
    without losing a record.
    """

    def __init__(
        self,
        client_factory: KafkaClientFactory,
        topics: Sequence[str],
        offsets: TopicOffsets,
        partitions: Collection[int] | None = None,
        look_back_count: int = 0,
        client: str = "kafka-python",
    ) -> None:
        self._client_factory = client_factory
        self._offsets = offsets
        self._partition_numbers = partitions
        self._look_back_count = look_back_count
        self._partition_counts = {topic: self._verify_topic(topic) for topic in topics}
        self._merger = TimestampMerger() if len(topics) > 1 else None
        self._end_offsets: dict[TopicPartition, int] = {}
        """Has an entry for each assigned partition."""
        self._polled_offsets: dict[TopicPartition, int] = {}
        """The offsets that follow the records of the last poll."""
        self._commit_consumer: Any = None
        with self._translate_errors():
            # This consumer makes the metadata and offset requests, whichever client fetches.
            self._consumer = client_factory.create_consumer(
                metadata_max_age_ms=METADATA_MAX_AGE_MS, **FETCH_OPTIONS
            )
        self._fetcher = self._create_fetcher(client)

    @property
    def partition_count(self) -> int:
        """The largest partition count of any of the topics."""
        return max(self._partition_counts.values())

    def refresh_metadata(self) -> tuple[int, int]:
        """Assign any new partitions, and return the lag and the count of newly expired records.

        Call it before the first `poll`, and then every few seconds. It also detects an outage,
        which `poll` cannot distinguish from an idle topic.
        """
        with self._translate_errors():
            if self._end_offsets:
                self._partition_counts = {
                    topic: get_cached_partition_count(self._consumer, topic)
                    for topic in self._partition_counts
                }
            partitions = [
                TopicPartition(topic, number)
                for topic, partition_count in self._partition_counts.items()
                for number in self._partition_numbers or range(partition_count)
            ]
            if len(partitions) > len(self._end_offsets):
                expired_count = self._assign_partitions(partitions)
            else:
                expired_count = 0
                self._end_offsets = self._consumer.end_offsets(
                    list(self._end_offsets), REQUEST_TIMEOUT_MS
                )
                self._check_cached_topic_ids()
            return sum(self._get_partition_lags().values()), expired_count

    def poll(self) -> dict[int, list[SourceRecord]]:
        """Return the next records by partition number, after waiting up to `POLL_TIMEOUT_MS`."""
        with self._translate_errors():
            try:
                fetched = self._fetcher.poll()
            except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
                raise UnavailableError("The input no longer has the next offset.") from error
            if self._merger:
                merged, self._polled_offsets = self._merger.merge_records(
                    fetched, lagging_partitions=self._get_partition_lags()
                )
                self._fetcher.pause_partitions(self._merger.get_partitions_to_pause())
                return merged
        self._polled_offsets = {
            partition: records[-1].offset + 1 for partition, records in fetched.items()
        }
        return {partition.partition: records for partition, records in fetched.items()}

    def verify_topics(self) -> None:
        """Raise `TopicReplacedError` if recent polls may have read from a recreated topic."""
        for topic in self._partition_counts:
            self._verify_topic(topic)

    def acknowledge(self) -> None:
        """Advance `offsets` past the records that the last `poll` returned."""
        for (topic, partition), offset in self._polled_offsets.items():
            self._offsets.offsets[topic][partition] = offset

    def commit(self, group: str, saved: TopicOffsets) -> bool:
        """Commit the checkpointed offsets `saved` to `group`, and return whether that succeeded.

        Only lag monitoring tools read these offsets. A failure must not affect reading, so the
        commit uses a separate client and raises no Kafka error.
        """
        commits = {
            TopicPartition(topic, partition): OffsetAndMetadata(
                offset, metadata="", leader_epoch=-1
            )
            for topic, topic_offsets in saved.offsets.items()
            for partition, offset in topic_offsets.items()
        }
        try:
            if self._commit_consumer is None:
                self._commit_consumer = self._client_factory.create_consumer(group_id=group)
            self._commit_consumer.commit(commits, timeout_ms=LAG_COMMIT_TIMEOUT_MS)
        except errors.KafkaError as error:
            log.debug('Offsets were not committed to group "%s": %s', group, error)
            return False
        return True

    def close(self) -> None:
        """Close all clients without committing."""
        self._fetcher.close()
        for consumer in (self._consumer, self._commit_consumer):
            if consumer is not None:
                consumer.close(autocommit=False, timeout_ms=CONSUMER_CLOSE_TIMEOUT_MS)

    def _create_fetcher(self, client: str) -> Fetcher:
        if client == "librdkafka":
            # Imported here so that the default client does not load librdkafka.
            from sigsift.connectors.kafka.fetchers.librdkafka import LibrdkafkaFetcher

            return LibrdkafkaFetcher(self._client_factory)
        return KafkaPythonFetcher(self._consumer)

    def _get_partition_lags(self) -> dict[TopicPartition, int]:
        """Return the count of unfetched records for each partition that has any."""
        lags = {
            partition: end_offset - self._fetcher.get_next_offset(partition)
            for partition, end_offset in self._end_offsets.items()
        }
        return {partition: lag for partition, lag in lags.items() if lag > 0}

    def _verify_topic(self, topic: str) -> int:
        """Check the topic's id against `offsets`, and return the topic's partition count.

        A topic that is not in `offsets` yet is added to it.
        """
        metadata = self._client_factory.require_topic(topic)
        expected_id = self._offsets.topic_ids.setdefault(topic, metadata.topic_id)
        if metadata.topic_id != expected_id:
            raise TopicReplacedError(topic)
        self._offsets.offsets.setdefault(topic, {})
        return metadata.partition_count

    def _check_cached_topic_ids(self) -> None:
        """Detect a recreated topic, which the client would read from the old topic's offset."""
        for topic, expected_id in self._offsets.topic_ids.items():
            if get_cached_topic_id(self._consumer, topic) not in (None, expected_id):
                raise TopicReplacedError(topic)

    def _assign_partitions(self, partitions: list[TopicPartition]) -> int:
        """Restart reading `partitions` at `offsets`, and return the count of expired records."""
        self._consumer.assign(partitions)
        if self._merger:
            self._merger = TimestampMerger()  # The queued records will be fetched again.
        first_offsets = self._consumer.beginning_offsets(partitions, REQUEST_TIMEOUT_MS)
        self._end_offsets = self._consumer.end_offsets(partitions, REQUEST_TIMEOUT_MS)
        expired_count = 0
        start_offsets = {}
        for partition in partitions:
            first_offset = first_offsets[partition]
            expired_count += self._skip_expired_records(partition, first_offset)
            next_offset = self._offsets.offsets[partition.topic][partition.partition]
            start_offsets[partition] = max(next_offset - self._look_back_count, first_offset)
        self._fetcher.assign_partitions(start_offsets)
        return expired_count

    def _skip_expired_records(self, partition: TopicPartition, first_offset: int) -> int:
        """Advance the offset to at least `first_offset`, and return the count of skipped records.

        A new partition starts at `first_offset` with none skipped. An offset beyond the
        partition's end raises `TopicReplacedError`.
        """
        topic, number = partition
        topic_offsets = self._offsets.offsets[topic]
        next_offset = topic_offsets.setdefault(number, first_offset)
        if next_offset > self._end_offsets[partition]:
            raise TopicReplacedError(topic)
        if next_offset >= first_offset:
            return 0
        expired_count = first_offset - next_offset
        log.warning('%d records of "%s" partition %d expired unread.', expired_count, topic, number)
        topic_offsets[number] = first_offset
        return expired_count

    def _translate_errors(self) -> AbstractContextManager[None]:
        return self._client_factory.translate_errors(", ".join(self._partition_counts))
