"""Encode the windows that readers send to the selector, and detect duplicates among them.

A reader sends the windows of one offset range of one input partition as a sequence of one or more
messages. After a crash or a rebalance, a range may be sent again with other boundaries and other
windows. The selector therefore accepts a sequence only if its range starts at or after the end of
the last accepted one.

Each `field(name=...)` is a name in the window topic's format or in the checkpoint.
"""

import hashlib
import uuid
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct, field

from sigsift.batches import WindowBatch

MAX_MESSAGE_BYTES = 900_000
"""Below Kafka's default limit of 1 MB, before compression. Only a single window can exceed it."""

FINGERPRINT_HASH_LENGTH = 16
"""Hexadecimal digits: 64 bits make an accidental match between two configs negligible."""

_VALUE_DTYPE = np.dtype("<f4")
_METADATA_DTYPE = np.dtype(
    [("filled", "<i8"), ("units", "<u8"), ("steps", "<i8"), ("weights", "<f8"), ("targets", "<f8")]
)

OffsetsByTopicId = dict[str, int]
"""Keyed by topic id, so that a recreated topic counts as a different topic."""


class ReaderStats(Struct):
    """What a reader observed in an offset range, apart from the windows."""

    record_count: int = field(name="records")
    rejected_by_reason: dict[str, int] = field(name="rejected")
    ignored_by_reason: dict[str, int] = field(name="ignored")
    downsampled_count: int = field(name="thinned")
    """Windows that were dropped to stay within `scale.window_rate`."""
    unit_count: int = field(name="units")
    signal_names: list[str] = field(name="signals")
    """Every signal that the reader has seen in this partition, with or without readings."""
    warnings: list[str]
    label_names: list[tuple[float, str]] = field(name="spellings")
    """The code and the text of each text label in these windows."""


class WindowMessage(Struct, dict=True):
    """One record of the window topic."""

    format: Literal[1, 2]
    """2 if there are `signal_offsets`, which a selector that knows only format 1 would ignore."""
    fingerprint_hash: str = field(name="meaning")
    """`hash_fingerprint` of the config that the windows were built with."""
    partition: int
    start_offsets: OffsetsByTopicId = field(name="start")
    end_offsets: OffsetsByTopicId = field(name="end")
    sequence_id: str = field(name="shipment")
    sequence_index: int = field(name="place")
    stats: ReaderStats | None = field(name="receipt")
    """Set only in the last message of a sequence."""
    signal_names: tuple[str, ...] = field(name="names")
    step_count: int = field(name="steps")
    has_numeric_target: bool = field(name="is_number")
    metadata: bytes = field(name="facts")
    """One `_METADATA_DTYPE` item for each window."""
    values: bytes
    """`_VALUE_DTYPE` items of shape (windows, steps, signals)."""
    signal_offsets: dict[str, float] = field(default_factory=dict)
    """What the reader has subtracted from `values`, by signal name."""

    @classmethod
    def decode(cls, payload: bytes | None) -> Self | None:
        """Return the message in `payload`, or None if `payload` is not a valid message."""
        try:
            message = msgspec.msgpack.decode(payload or b"", type=cls)
            has_valid_weights = (message.windows.weights > 0).all()
        except ValueError:
            return None
        has_valid_offsets = np.isfinite(list(message.signal_offsets.values())).all()
        return message if has_valid_weights and has_valid_offsets else None

    @cached_property
    def windows(self) -> WindowBatch:
        """The decoded windows. Class indices are all 0, because the receiver assigns them."""
        metadata = np.frombuffer(self.metadata, _METADATA_DTYPE)
        shape = (len(metadata), self.step_count, len(self.signal_names))
        return WindowBatch(
            names=self.signal_names,
            values=np.frombuffer(self.values, _VALUE_DTYPE).reshape(shape),
            filled_steps=metadata["filled"].copy(),
            units=metadata["units"].copy(),
            steps=metadata["steps"].copy(),
            weights=metadata["weights"].copy(),
            targets=metadata["targets"].copy(),
            classes=None if self.has_numeric_target else np.zeros(len(metadata), np.int64),
            offsets=self.signal_offsets,
        )


def encode_window_messages(
    windows: WindowBatch,
    stats: ReaderStats,
    *,
    fingerprint_hash: str,
    partition: int,
    start_offsets: OffsetsByTopicId,
    end_offsets: OffsetsByTopicId,
) -> Iterator[bytes]:
    """Yield the message sequence for one offset range.

    A range without windows still yields one message, so that its records are counted.
    """
    _, step_count, signal_count = windows.values.shape
    window_bytes = _VALUE_DTYPE.itemsize * step_count * signal_count + _METADATA_DTYPE.itemsize
    windows_per_message = max(MAX_MESSAGE_BYTES // window_bytes, 1)
    chunk_starts = range(0, max(len(windows), 1), windows_per_message)
    sequence_id = uuid.uuid4().hex
    for sequence_index, chunk_start in enumerate(chunk_starts):
        chunk = windows[chunk_start : chunk_start + windows_per_message]
        columns = [chunk.filled_steps, chunk.units, chunk.steps, chunk.weights, chunk.targets]
        message = WindowMessage(
            format=2 if chunk.offsets else 1,
            fingerprint_hash=fingerprint_hash,
            partition=partition,
            start_offsets=start_offsets,
            end_offsets=end_offsets,
            sequence_id=sequence_id,
            sequence_index=sequence_index,
            stats=stats if chunk_start == chunk_starts[-1] else None,
            signal_names=chunk.names,
            step_count=step_count,
            has_numeric_target=chunk.classes is None,
            metadata=np.rec.fromarrays(columns, _METADATA_DTYPE).tobytes(),
            values=chunk.values.astype(_VALUE_DTYPE, copy=False).tobytes(),
            signal_offsets=dict(chunk.offsets),
        )
        yield msgspec.msgpack.encode(message)


def hash_fingerprint(fingerprint: Mapping[str, Any]) -> str:
    """Return a short hash of a config's state fingerprint, independent of key order."""
    encoded = msgspec.json.encode(fingerprint, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:FINGERPRINT_HASH_LENGTH]


class _PartitionProgress(Struct):
    """The last accepted message of one input partition."""

    sequence_id: str = field(name="shipment")
    sequence_index: int = field(name="place")
    claimed_offsets: OffsetsByTopicId = field(name="claimed")
    """Windows from before these offsets may have been counted."""
    reported_offsets: OffsetsByTopicId = field(name="settled")
    """Records before these offsets have been reported, as consumed or as lost."""

    def is_followed_by(self, message: WindowMessage) -> bool:
        """Return whether `message` continues this sequence, or starts one that does not overlap."""
        if message.sequence_id == self.sequence_id:
            return message.sequence_index == self.sequence_index + 1
        return message.sequence_index == 0 and all(
            offset >= self.claimed_offsets.get(topic, 0)
            for topic, offset in message.start_offsets.items()
        )


class OffsetDeduplicator(Struct):
    """Decides which messages to accept, so that no window is counted twice."""

    progress_by_partition: dict[int, _PartitionProgress] = field(name="marks", default_factory=dict)

    def register_message(self, message: WindowMessage) -> int | None:
        """Accept `message`, and return the count of records that were lost before it.

        Return None, and change nothing, if `message` may repeat a window.
        """
        start_offsets = message.start_offsets
        previous = self.progress_by_partition.get(message.partition) or _PartitionProgress(
            sequence_id="",
            sequence_index=0,
            claimed_offsets=start_offsets,
            reported_offsets=start_offsets,
        )
        if not previous.is_followed_by(message):
            return None
        self.progress_by_partition[message.partition] = _PartitionProgress(
            sequence_id=message.sequence_id,
            sequence_index=message.sequence_index,
            claimed_offsets=message.end_offsets,
            reported_offsets=message.end_offsets if message.stats else start_offsets,
        )
        return sum(
            offset - previous.reported_offsets.get(topic, offset)
            for topic, offset in start_offsets.items()
        )
