"""Take part in the readers' consumer group: receive partitions and commit their offsets.

The group's consumer fetches no records. They are read through a `KafkaRecordSource`, as they are
without a group.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from kafka import ConsumerRebalanceListener, TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.structs import OffsetAndMetadata

from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.kafka.client_factory import (
    METADATA_MAX_AGE_MS,
    REQUEST_TIMEOUT_MS,
    KafkaClientFactory,
)
from sigsift.errors import InputError

HEARTBEATS_PER_SESSION = 6
"""Twice Kafka's recommended minimum, so that a few late heartbeats do not expire the session."""

MAX_HEARTBEAT_INTERVAL_MS = 3000
"""Kafka's default. A member learns of a rebalance at its next heartbeat."""

IDLE_POLL_TIMEOUT_MS = 500
"""For a member with nothing to read. It prevents a busy loop, and delays a shutdown little."""

BUSY_POLL_TIMEOUT_MS = 5
"""For a member that is reading, where any wait delays ingest."""

LEAVE_GROUP_TIMEOUT_MS = 1000
"""Time to notify the coordinator on close, so that it rebalances before the session expires."""

_REBALANCE_ERRORS = (
    errors.CommitFailedError,
    errors.IllegalGenerationError,
    errors.RebalanceInProgressError,
    errors.UnknownMemberIdError,
)


class ConsumerGroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """One reader's membership of `group`, with a session timeout of `session` seconds.

    Any method may raise `UnavailableError`.
    """

    def __init__(
        self, cluster: KafkaClientFactory, topics: Sequence[str], group: str, session: float
    ) -> None:
        self._client_factory = cluster
        self._topics = topics
        self._assigned_partitions: set[TopicPartition] = set()
        self._change_count = 0
        self._reported_change_count = 0
        self._topic_ids = self._fetch_topic_ids()
        session_timeout_ms = int(session * 1000)
        heartbeat_interval_ms = session_timeout_ms // HEARTBEATS_PER_SESSION
        with self._translate_errors():
            self._consumer = cluster.create_consumer(
                group_id=group,
                session_timeout_ms=session_timeout_ms,
                heartbeat_interval_ms=min(heartbeat_interval_ms, MAX_HEARTBEAT_INTERVAL_MS),
                metadata_max_age_ms=METADATA_MAX_AGE_MS,
                # This assignor gives one member the same partition number of every topic.
                partition_assignment_strategy=[RangePartitionAssignor],
            )
            self._consumer.subscribe(topics, listener=self)

    def poll_for_rebalance(self, patient: bool) -> bool:
        """Take part in any rebalance, and return whether one has happened since the last call.

        Call it every few seconds, directly after a commit. If `patient` is true, it blocks for up
        to `IDLE_POLL_TIMEOUT_MS`.
        """
        timeout_ms = IDLE_POLL_TIMEOUT_MS if patient else BUSY_POLL_TIMEOUT_MS
        with self._translate_errors():
            self._consumer.poll(timeout_ms=timeout_ms)
            if not self._assigned_partitions:
                # `poll` does not raise during an outage, so make a request that does.
                self._consumer.end_offsets([TopicPartition(self._topics[0], 0)], REQUEST_TIMEOUT_MS)
        previous_change_count = self._reported_change_count
        self._reported_change_count = self._change_count
        return self._reported_change_count != previous_change_count

    def get_assignment(self) -> tuple[set[int], TopicOffsets] | None:
        """Return the assigned partition numbers and their committed offsets, or None if none are.

        An offset that was committed for an earlier topic of the same name is omitted.
        """
        partitions = self._assigned_partitions  # Read once: the I/O thread may replace it.
        if not partitions:
            return None
        self._topic_ids = self._fetch_topic_ids()
        position = TopicOffsets(topic_ids=self._topic_ids)
        with self._translate_errors():
            for partition in partitions:
                committed = self._consumer.committed(
                    partition, metadata=True, timeout_ms=REQUEST_TIMEOUT_MS
                )
                if committed and committed.metadata in ("", self._topic_ids[partition.topic]):
                    topic_offsets = position.offsets.setdefault(partition.topic, {})
                    topic_offsets[partition.partition] = committed.offset
        return {partition.partition for partition in partitions}, position

    def commit(self, offsets: Mapping[int, Mapping[str, int]]) -> bool:
        """Commit `offsets`, which are keyed by partition number and then by topic.

        Returns False if the group has rebalanced without this member, which then rejoins. Each
        offset has its topic's id as metadata, since the broker would otherwise apply a late commit
        to a recreated topic.
        """
        commits = {
            TopicPartition(topic, partition): OffsetAndMetadata(
                offset, metadata=self._topic_ids[topic], leader_epoch=-1
            )
            for partition, offsets_by_topic in offsets.items()
            for topic, offset in offsets_by_topic.items()
        }
        with self._translate_errors():
            try:
                self._consumer.commit(commits, timeout_ms=REQUEST_TIMEOUT_MS)
            except _REBALANCE_ERRORS:
                return False
        return True

    def close(self) -> None:
        """Leave the group without committing."""
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=LEAVE_GROUP_TIMEOUT_MS)

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Clear the assignment. This runs on the client's I/O thread, and must not block."""
        self._assigned_partitions = set()
        self._change_count += 1

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Record the assignment. This runs on the client's I/O thread, and must not block."""
        for partition in assigned:
            # With a position and paused, the consumer neither looks up an offset nor fetches.
            self._consumer.seek(partition, 0)
            self._consumer.pause(partition)
        self._assigned_partitions = set(assigned)
        self._change_count += 1

    def _fetch_topic_ids(self) -> dict[str, str]:
        """Return the id of each topic, after checking that their partition counts are equal."""
        metadata = {topic: self._client_factory.require_topic(topic) for topic in self._topics}
        partition_counts = {topic: metadata[topic].partition_count for topic in metadata}
        if len(set(partition_counts.values())) > 1:
            raise InputError(
                "Readers need the same partition count in every input topic, but the counts are "
                f"{partition_counts}. Repartition the topics, or run without --role."
            )
        return {topic: metadata[topic].topic_id for topic in metadata}

    def _translate_errors(self) -> AbstractContextManager[None]:
        return self._client_factory.translate_errors(", ".join(self._topics))
