"""The interfaces through which the daemon reads records and publishes selections.

Any method of these interfaces, except `close`, may raise `UnavailableError`. The caller then closes
the object and creates a new one. tests/connectors/test_contracts.py checks every implementation.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from pydantic import BaseModel

from sigsift.connectors.formats import Record
from sigsift.errors import InputError
from sigsift.message import Selection


class TopicReplacedError(InputError):
    """A topic was recreated or truncated, so the stored offsets no longer apply to it."""

    def __init__(self, topic: str) -> None:
        super().__init__(
            f'The topic "{topic}" was recreated or truncated since it was last read. '
            "Run sigsift reset to start over."
        )


class TopicOffsets(BaseModel):
    """The read position in a set of topics. The checkpoint stores it with the state it produced."""

    topic_ids: dict[str, str] = {}
    """The id of each topic, by name. A recreated topic has a new id."""
    offsets: dict[str, dict[int, int]] = {}
    """The next offset to read, by topic and partition."""

    def get_partition_offsets(self, partition: int) -> dict[str, int]:
        """Return the next offset of `partition` in each topic."""
        return {topic: offsets[partition] for topic, offsets in self.offsets.items()}

    def key_by_topic_id(self, offsets: Mapping[str, int]) -> dict[str, int]:
        """Return `offsets` with each topic name replaced by "name/id"."""
        return {f"{topic}/{self.topic_ids[topic]}": offset for topic, offset in offsets.items()}


class SourceRecord(Record, Protocol):
    """A record with its position in the input."""

    @property
    def topic(self) -> str:
        """The name of the topic that it was read from."""

    @property
    def offset(self) -> int:
        """Its offset in its partition."""


class RecordSource(Protocol):
    """Reads topics from a `TopicOffsets`, which it advances in place on `acknowledge`.

    A new source with the same offsets returns again the records that were not acknowledged.
    """

    @property
    def partition_count(self) -> int:
        """The largest partition count of any of the topics."""

    def refresh_metadata(self) -> tuple[int, int]:
        """Assign any new partitions, and return the lag and the count of newly expired records.

        Call it before the first `poll`, and then every few seconds. It also detects an outage,
        which `poll` cannot distinguish from an idle topic.
        """

    def poll(self) -> Mapping[int, Sequence[SourceRecord]]:
        """Return the next records by partition number. It may block for half a second."""

    def acknowledge(self) -> None:
        """Advance the offsets past the records that the last `poll` returned."""

    def verify_topics(self) -> None:
        """Raise `TopicReplacedError` if recent polls may have read from a recreated topic."""

    def commit(self, group: str, offsets: TopicOffsets, /) -> bool:
        """Commit `offsets` to `group` for lag monitoring tools. Return False on any failure."""

    def close(self) -> None:
        """Release the connection, without committing."""


class Lease(BaseModel, frozen=True):
    """The right to publish a stream's selections. Each record of the stream carries it."""

    process_id: str
    """A random id of the holder's process."""
    directory_id: str
    """Identifies the holder's `state_dir`, which only one process can lock."""
    state: Literal["held", "challenged", "released"] = "held"
    """A standby writes "challenged", which the holder must answer by writing "held"."""


class LeasedSelection(NamedTuple):
    """One record of a stream on the selection topic."""

    selection: Selection
    lease: Lease | None
    """None if the record's writer takes no part in the election, as earlier releases do not."""


class SelectionLog(Protocol):
    """The records of one stream on the selection topic, with an atomic conditional append."""

    def read_latest(self) -> LeasedSelection | None:
        """Return the stream's newest record. It is the same object until there is a newer one."""

    def append_if_unchanged(self, selection: Selection, lease: Lease, /) -> None:
        """Append a record, unless there is a newer one than `read_latest` last returned.

        Call `read_latest` to learn the outcome. The record may be stored even if this raises.
        """

    def close(self) -> None:
        """Release the connection."""


class WindowSink(Protocol):
    """Delivers a reader's window messages to the selector."""

    def send_messages(self, messages: Iterable[tuple[int, bytes]], /) -> None:
        """Send (input partition, payload) pairs, and block until all are stored.

        The messages of one input partition stay in order.
        """

    def close(self) -> None:
        """Release the connection."""


class GroupMember(Protocol):
    """A reader's membership of the group that divides the input partitions among readers."""

    def poll_for_rebalance(self, should_wait: bool, /) -> bool:
        """Take part in any rebalance, and return whether the assignment has changed.

        Call it every few seconds, directly after a commit. With `should_wait`, it may block for
        half a second.
        """

    def get_assignment(self) -> tuple[set[int], TopicOffsets] | None:
        """Return the assigned partitions and their committed offsets, or None if there are none."""

    def commit(self, offsets: Mapping[int, Mapping[str, int]], /) -> bool:
        """Commit `offsets`, by partition and topic. Return False if the assignment was revoked."""

    def close(self) -> None:
        """Leave the group, without committing."""


class ConnectorFactory(Protocol):
    """Creates the connections of one daemon. A role calls it again after each outage."""

    def create_source(
        self,
        topics: Sequence[str],
        offsets: TopicOffsets,
        partitions: Collection[int] | None = None,
        look_back_count: int = 0,
    ) -> RecordSource:
        """Return a source for `partitions`, or all, from `look_back_count` before `offsets`.

        It raises `TopicReplacedError` if a topic's id differs from the one in `offsets`.
        """

    def open_selection_log(self) -> SelectionLog:
        """Return the stream's log on the selection topic, and create that topic if necessary."""

    def create_window_sink(self) -> WindowSink:
        """Return a sink for the window topic, and create that topic if it does not exist."""

    def join_group(self) -> GroupMember:
        """Join the consumer group of the readers."""
