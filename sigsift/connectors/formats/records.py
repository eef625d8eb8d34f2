"""Define the records that a decoder receives, and the reasons for which it rejects one."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, get_args

RejectionReason: TypeAlias = Literal[
    "tombstone",
    "too_large",
    "not_json",
    "not_avro",
    "not_protobuf",
    "not_framed",
    "unknown_schema",
    "not_object",
    "no_rows",
    "no_unit",
    "no_time",
    "no_signal",
    "no_value",
    "bad_frame",
    "short_frame",
]
REJECTION_REASONS: tuple[str, ...] = get_args(RejectionReason)

PayloadParser: TypeAlias = Callable[[bytes], Any]
"""Parses a payload into a document of JSON's types, or raises RejectedError."""


class Record(Protocol):
    """The parts of a Kafka record that a decoder reads."""

    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes | None: ...

    @property
    def timestamp(self) -> int:
        """Milliseconds since 1970, or -1 if the record has no timestamp."""


class PlainRecord(NamedTuple):
    """A `Record` that did not come from Kafka."""

    value: bytes | None
    key: bytes | None = None
    timestamp: int = -1


class RejectedError(Exception):
    """Stops the decoding of one record. A decoder always catches and counts it."""

    def __init__(self, reason: RejectionReason) -> None:
        self.reason = reason
