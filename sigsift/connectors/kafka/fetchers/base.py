"""The `Fetcher` protocol, and the limits that all of its implementations apply."""

from collections.abc import Collection, Mapping
from typing import Protocol

from kafka import TopicPartition

from sigsift.connectors.base import SourceRecord

MAX_POLL_RECORDS = 8192
"""The records in one poll. More amortize the per-batch cost of decoding, but use more memory."""

MAX_FETCH_BYTES = 16 << 20
"""The size of one fetch response. It bounds the memory that unprocessed records use."""

MAX_PARTITION_FETCH_BYTES = 4 << 20
"""One partition's share of a fetch. Four times Kafka's default, for fewer requests in a backlog."""

POLL_TIMEOUT_MS = 500
"""The longest wait for records, and so the longest delay to the daemon's timers and shutdown."""


class Fetcher(Protocol):
    """Fetches the committed records of assigned partitions.

    Any method may raise one of kafka-python's errors or `UnavailableError`.
    """

    def assign_partitions(self, start_offsets: Mapping[TopicPartition, int]) -> None:
        """Read only these partitions from now on, each from its start offset."""

    def poll(self) -> dict[TopicPartition, list[SourceRecord]]:
        """Return the next records, after waiting up to `POLL_TIMEOUT_MS`. No list is empty."""

    def get_next_offset(self, partition: TopicPartition) -> int:
        """Return the offset in `partition` at which the next `poll` continues."""

    def pause_partitions(self, partitions: Collection[TopicPartition]) -> None:
        """Pause `partitions`, and resume all others."""

    def close(self) -> None:
        """Release any client that the fetcher owns."""
