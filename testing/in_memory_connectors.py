"""An in-memory broker, and the implementations of `sigsift.connectors.base` that use it.

They never block, so a test can drive a role one iteration at a time. They are not thread-safe.
"""

import heapq
import uuid
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from sigsift.connectors.base import (
    ConnectorFactory,
    GroupMember,
    LeasedSelection,
    RecordSource,
    SelectionLog,
    TopicOffsets,
    TopicReplacedError,
    WindowSink,
)
from sigsift.errors import UnavailableError

MAX_POLL_BYTES = 1 << 20
"""For each partition, as in Kafka's default, so that a large backlog takes several polls."""


class InMemoryRecord(NamedTuple):
    """A `SourceRecord`."""

    value: bytes | None
    offset: int
    topic: str = "in"
    key: bytes | None = None
    timestamp: int = -1


@dataclass
class InMemoryPartition:
    """All records ever written, by offset. Those before `first_offset` count as deleted."""

    records: list[InMemoryRecord] = field(default_factory=list)
    first_offset: int = 0


@dataclass
class InMemoryTopic:
    """A topic, with an id that no other has."""

    partitions: list[InMemoryPartition]
    topic_id: str = field(default_factory=lambda: uuid.uuid4().hex)


class InMemoryBroker:
    """Topics and consumer groups. Its admin methods match those of `DaemonHarness`."""

    def __init__(self, topic="in"):
        self.topic = topic
        self.is_available = True
        self.topics = {}
        self.members_by_group = defaultdict(list)
        self.selection_records = defaultdict(list)
        """The `LeasedSelection`s by (topic, stream)."""
        self.committed = {}
        """The (offset, topic id) by (group, topic, partition)."""

    def create_topic(self, topic=None, partitions=1):
        """Create `topic`, by default the input topic, unless it exists."""
        new_topic = InMemoryTopic([InMemoryPartition() for _ in range(partitions)])
        self.topics.setdefault(topic or self.topic, new_topic)

    def delete_topic(self):
        """Delete the input topic."""
        del self.topics[self.topic]

    def increase_partition_count(self, partition_count):
        """Add empty partitions to the input topic, up to `partition_count`."""
        partitions = self.topics[self.topic].partitions
        partitions.extend(InMemoryPartition() for _ in range(partition_count - len(partitions)))

    def delete_records(self, before_offset):
        """Delete the first records of the input topic's partition 0."""
        self.topics[self.topic].partitions[0].first_offset = before_offset

    def send_records(self, records, topic=None):
        """Append (key, value) or (key, value, timestamp) tuples, creating `topic` if necessary."""
        topic = topic or self.topic
        self.create_topic(topic)
        for record in records:
            self._append_record(topic, *record)

    def read_messages(self, topic):
        """Return the (key, value) of every record in partition 0 of `topic`."""
        return [(record.key, record.value) for record in self.topics[topic].partitions[0].records]

    def check_available(self):
        """Raise `UnavailableError` during an outage."""
        if not self.is_available:
            raise UnavailableError("The in-memory broker is unavailable.")

    def get_topic(self, topic):
        """Return `topic`. Raise `UnavailableError` during an outage, or if it does not exist."""
        self.check_available()
        if topic not in self.topics:
            raise UnavailableError(f'The topic "{topic}" does not exist.')
        return self.topics[topic]

    def _append_record(self, topic, key, value, timestamp=-1):
        key = _to_bytes(key)
        partitions = self.get_topic(topic).partitions
        records = partitions[zlib.crc32(key or b"") % len(partitions)].records
        records.append(InMemoryRecord(_to_bytes(value), len(records), topic, key, timestamp))


def _to_bytes(data):
    return data.encode() if isinstance(data, str) else data


class InMemoryConnectorFactory(ConnectorFactory):
    """Connects a daemon with `config` to `broker`."""

    def __init__(self, broker, config):
        self._broker = broker
        self._config = config

    def create_source(self, topics, offsets, partitions=None, look_back_count=0):
        return InMemoryRecordSource(self._broker, topics, offsets, partitions, look_back_count)

    def open_selection_log(self):
        config = self._config
        return InMemorySelectionLog(self._broker, config.kafka.selection_topic, config.stream)

    def create_window_sink(self):
        return InMemoryWindowSink(self._broker, self._config.window_topic)

    def join_group(self):
        config = self._config
        return InMemoryGroupMember(self._broker, config.kafka.input_topics, config.group)


class InMemoryRecordSource(RecordSource):
    """Reads the topics of an `InMemoryBroker`, merged by timestamp."""

    def __init__(self, broker, topics, offsets, partitions, look_back_count):
        self._broker = broker
        self._topics = topics
        self._offsets = offsets
        self._partitions = partitions
        self._look_back_count = look_back_count
        self._fetch_offsets = {}
        """The next offset to poll, by (topic, partition)."""
        self._polled_offsets = {}
        self.verify_topics()

    @property
    def partition_count(self):
        return max(len(self._broker.get_topic(topic).partitions) for topic in self._topics)

    def verify_topics(self):
        for topic in self._topics:
            topic_id = self._broker.get_topic(topic).topic_id
            if self._offsets.topic_ids.setdefault(topic, topic_id) != topic_id:
                raise TopicReplacedError(topic)
            self._offsets.offsets.setdefault(topic, {})

    def refresh_metadata(self):
        self.verify_topics()
        lag = 0
        expired_count = 0
        for topic in self._topics:
            partitions = self._broker.get_topic(topic).partitions
            for number in self._partitions or range(len(partitions)):
                if (topic, number) not in self._fetch_offsets:
                    expired_count += self._assign_partition(topic, number, partitions[number])
                lag += len(partitions[number].records) - self._fetch_offsets[topic, number]
        return lag, expired_count

    def poll(self):
        self._polled_offsets = {}
        if not self._broker.is_available:
            return {}
        backlogs_by_number = defaultdict(list)
        for (topic, number), offset in self._fetch_offsets.items():
            partition = self._broker.get_topic(topic).partitions[number]
            if offset < partition.first_offset:
                raise UnavailableError("The input no longer has the next offset.")
            if offset < len(partition.records):
                backlogs_by_number[number].append(partition.records[offset:])
        return {
            number: self._fetch_merged(number, backlogs)
            for number, backlogs in backlogs_by_number.items()
        }

    def acknowledge(self):
        for (topic, number), offset in self._polled_offsets.items():
            self._offsets.offsets[topic][number] = offset

    def commit(self, group, offsets):
        if not self._broker.is_available:
            return False
        for topic, offsets_by_number in offsets.offsets.items():
            for number, offset in offsets_by_number.items():
                self._broker.committed[group, topic, number] = (offset, offsets.topic_ids[topic])
        return True

    def close(self):
        self._fetch_offsets = {}

    def _assign_partition(self, topic, number, partition):
        """Start reading `partition`, and return the count of its records that expired unread."""
        offsets_by_number = self._offsets.offsets[topic]
        stored_offset = offsets_by_number.get(number, partition.first_offset)
        if stored_offset > len(partition.records):
            raise TopicReplacedError(topic)
        next_offset = max(stored_offset, partition.first_offset)
        offsets_by_number[number] = next_offset
        look_back_offset = max(next_offset - self._look_back_count, partition.first_offset)
        self._fetch_offsets[topic, number] = look_back_offset
        return next_offset - stored_offset

    def _fetch_merged(self, number, backlogs):
        records = []
        byte_count = 0
        for record in heapq.merge(*backlogs, key=lambda record: record.timestamp):
            records.append(record)
            self._polled_offsets[record.topic, number] = record.offset + 1
            byte_count += len(record.value or b"")
            if byte_count >= MAX_POLL_BYTES:
                break
        self._fetch_offsets |= self._polled_offsets
        return records


class InMemorySelectionLog(SelectionLog):
    """Appends to `InMemoryBroker.selection_records`."""

    def __init__(self, broker, topic, stream):
        broker.check_available()
        self._broker = broker
        self._records = broker.selection_records[topic, stream]
        self._read_count = 0
        self._latest = None

    def read_latest(self):
        self._broker.check_available()
        if len(self._records) > self._read_count:
            self._read_count = len(self._records)
            self._latest = LeasedSelection(*self._records[-1])
        return self._latest

    def append_if_unchanged(self, selection, lease):
        self._broker.check_available()
        if len(self._records) == self._read_count:
            self._records.append(LeasedSelection(selection, lease))

    def close(self):
        pass


class InMemoryWindowSink(WindowSink):
    """Appends window messages to one topic."""

    def __init__(self, broker, topic):
        broker.check_available()
        broker.create_topic(topic)
        self._broker = broker
        self._topic = topic

    def send_messages(self, messages):
        records = [(str(partition), payload) for partition, payload in messages]
        self._broker.send_records(records, self._topic)

    def close(self):
        pass


class InMemoryGroupMember(GroupMember):
    """Shares the partitions round-robin. Any join or leave revokes every member's assignment."""

    def __init__(self, broker, topics, group):
        self._broker = broker
        self._topics = topics
        self._group = group
        self._topic_ids = self._get_topic_ids()
        self._partitions = set()
        self._members = broker.members_by_group[group]
        self._members.append(self)
        self._members_at_last_poll = []

    def poll_for_rebalance(self, should_wait):
        partition_count = len(self._broker.get_topic(self._topics[0]).partitions)
        if self._members_at_last_poll == self._members:
            return False
        self._members_at_last_poll = list(self._members)
        member_index = self._members.index(self)
        self._partitions = set(range(member_index, partition_count, len(self._members)))
        return True

    def get_assignment(self):
        if not self._partitions:
            return None
        self._topic_ids = self._get_topic_ids()
        offsets = TopicOffsets(topic_ids=self._topic_ids)
        for (group, topic, number), (offset, topic_id) in self._broker.committed.items():
            is_assigned = group == self._group and number in self._partitions
            if is_assigned and topic_id == self._topic_ids.get(topic):
                offsets.offsets.setdefault(topic, {})[number] = offset
        return set(self._partitions), offsets

    def commit(self, offsets):
        self._broker.check_available()
        if self._members_at_last_poll != self._members:
            return False
        for number, offsets_by_topic in offsets.items():
            for topic, offset in offsets_by_topic.items():
                topic_id = self._topic_ids[topic]
                self._broker.committed[self._group, topic, number] = (offset, topic_id)
        return True

    def close(self):
        self._members.remove(self)

    def _get_topic_ids(self):
        return {topic: self._broker.get_topic(topic).topic_id for topic in self._topics}
