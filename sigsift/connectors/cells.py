"""Parse one cell of a record as a signal value, a label, a unit id or a timestamp.

Every input format uses these rules, so the same data gives the same rows in all of them.
"""

import math
import re
import struct
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from itertools import product
from typing import TypeAlias

import numpy as np

from sigsift.batches import MAX_TEXT_LABEL_CODE, Floats
from sigsift.limits import MAX_TEXT_LENGTH

Cell: TypeAlias = str | float | bool | None

MISSING_VALUE_TEXTS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "n/a", "na", "nan", "null", "no data"}
    | {"∞", "-∞", "+∞"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""Text that means a missing value. "none" is not listed, because it is a common fault class."""

CELL_CACHE_SIZE = 1 << 14
"""Entries in each cache of parsed cells. It trades memory against parsing repeated cells again."""

TIME_PARTS_PATTERN = re.compile(r"^([^:]+:[0-9]{2}):([0-5][0-9](?:[.,][0-9]+)?)([^:0-9].*|)$")
"""Splits a timestamp into minute, seconds and zone. Only the seconds change from row to row."""

_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}

_HASH_BITS = 64
_CATEGORY_CODE_BITS = 24
"""The width of a float32 significand, so that a category code is exact in a window."""
_LABEL_CODE_BITS = 51
"""Keeps `MAX_TEXT_LABEL_CODE - hash` below 2**53 in magnitude, so that float64 holds it exactly."""

# An epoch time between 1973 and the year 5138 falls in a different range in each unit.
_MIN_EPOCH_MILLISECONDS = 1e11
_MIN_EPOCH_MICROSECONDS = 1e14
_MIN_EPOCH_NANOSECONDS = 1e17

_TIMESTAMP_PATTERN = re.compile(
    r"(?<![\w:])\d\d?:\d\d:\d\d(?!:)|^\d\d?:\d\d\b(?!:)"
    r"|^\d{4}[-/]\d\d?[-/]\d\d?(?!\d)|^\d\d?[-/. ](\d\d?|[A-Za-z]{3})[-/. ](19|20)\d\d\b"
)
_DATE_FORMATS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y")
_MINUTE_FORMATS = ("", " %H:%M", " %H:%M%z", " %H:%M %z", " %H:%M %Z", " %I:%M %p")
_DATETIME_FORMATS = tuple(map("".join, product(_DATE_FORMATS, _MINUTE_FORMATS)))


@dataclass(frozen=True)
class KeyFields:
    """The names of the fields or columns that are not signals."""

    unit: str | None
    time: str | None
    target: str

    @property
    def names(self) -> tuple[str | None, ...]:
        return self.unit, self.time, self.target


def normalize_unit_id(unit: str | float) -> str:
    """Return a unit id as text that is the same for 7, 7.0, "7" and "7.0"."""
    if isinstance(unit, float) and unit.is_integer():
        unit = int(unit)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", str(unit).strip())


def parse_unit_id(cell: Cell) -> str | None:
    """Return the normalized unit id in `cell`, or None if the cell is null, NaN or blank."""
    if cell is None or cell != cell:
        return None
    return normalize_unit_id(cell) or None


@lru_cache(maxsize=CELL_CACHE_SIZE, typed=True)
def hash_unit_id(unit: str | float) -> int:
    """Return a stable 64-bit hash of a unit id, which is the same for 7, 7.0 and "7"."""
    return _hash_text(normalize_unit_id(unit))


@lru_cache(maxsize=CELL_CACHE_SIZE)
def signal_value(cell: Cell) -> float:
    """Return a signal's cell as a number. Non-numeric text gets a fixed category code in [0, 1).

    A date or a time of day is missing (NaN), because its code would be noise.

    >>> signal_value(" 12.5"), signal_value(True), signal_value("n/a"), signal_value("08:19:47")
    (12.5, 1.0, nan, nan)
    """
    number = parse_number(cell)
    if number is not None:
        return number
    if is_timestamp(cell):
        return math.nan
    return _hash_category(cell, _CATEGORY_CODE_BITS) / (1 << _CATEGORY_CODE_BITS)


@lru_cache(maxsize=CELL_CACHE_SIZE)
def encode_label(cell: Cell) -> float:
    """Return a label as a number. Other text gets a fixed code of at most `MAX_TEXT_LABEL_CODE`."""
    number = parse_number(cell)
    if number is not None:
        return number
    return MAX_TEXT_LABEL_CODE - _hash_category(cell, _LABEL_CODE_BITS)


def parse_timestamp(cell: Cell) -> float:
    """Return a number unchanged, a date or time of day in seconds, and NaN for anything else.

    A timestamp without a zone is in UTC. 01/02/2024 gives NaN, because it is ambiguous.

    >>> parse_timestamp("1970-01-02T00:00:00Z"), parse_timestamp("01:00:00.5")
    (86400.0, 3600.5)
    >>> parse_timestamp("2-Jan-1970 00:00:01")
    86401.0
    """
    if isinstance(cell, str):
        match = TIME_PARTS_PATTERN.match(cell.strip())
        if match:
            minute, seconds, zone = match.groups()
            return _parse_minute_start(minute + zone) + float(seconds.replace(",", "."))
    number = parse_number(cell)
    if number is not None:
        return number
    return _parse_minute_start(str(cell).strip())


def convert_epoch_to_seconds(times: Floats) -> Floats:
    """Convert epoch times in milli-, micro- or nanoseconds to seconds. Keep smaller numbers.

    >>> times = np.array([17, 1700000000.5, 1700000000500, 1700000000500000000])
    >>> convert_epoch_to_seconds(times).tolist()
    [17.0, 1700000000.5, 1700000000.5, 1700000000.5]
    """
    needs_conversion = times >= _MIN_EPOCH_MILLISECONDS
    if not needs_conversion.any():
        return times
    return np.select(
        [times >= _MIN_EPOCH_NANOSECONDS, times >= _MIN_EPOCH_MICROSECONDS, needs_conversion],
        [np.rint(times / 1e3) / 1e6, times / 1e6, times / 1e3],
        default=times,
    )


def parse_cells(cells: Sequence[Cell], parse_cell: Callable[[Cell], float]) -> Floats:
    """Apply `parse_cell` to each cell.

    `parse_cell` must return a finite number unchanged: it is skipped if every cell is one.

    >>> parse_cells([1, 2.5], encode_label).tolist(), parse_cells([1, "2.5"], encode_label).tolist()
    ([1.0, 2.5], [1.0, 2.5])
    """
    with suppress(struct.error, OverflowError):
        values = np.frombuffer(bytearray(struct.pack(f"{len(cells)}d", *cells)))
        if np.isfinite(values).all():
            return values
    return np.fromiter(map(parse_cell, cells), np.float64, len(cells))


def mask_digits(text: str) -> str:
    """Return the form of a number for an error, without its value, which may be a coordinate.

    >>> mask_digits("49.0123 N")
    '##.#### N'
    """
    return re.sub(r"\d", "#", text)


def is_timestamp(cell: Cell) -> bool:
    """Return whether `cell` looks like a date or a time of day, even one that cannot be parsed."""
    return isinstance(cell, str) and _TIMESTAMP_PATTERN.search(cell.strip()) is not None


def parse_number(cell: Cell) -> float | None:
    """Return the cell's finite number, NaN if it is missing, or None if it is non-numeric text."""
    if isinstance(cell, str):
        if len(cell) > MAX_TEXT_LENGTH:
            return math.nan
        text = _normalize_text(cell).replace("\N{MINUS SIGN}", "-")
        if "_" in text:  # float() would parse the label "1_2" as 12.
            return None
        if text in MISSING_VALUE_TEXTS:
            return math.nan
        cell = _BOOLEAN_VALUES.get(text, text)
    if cell is None:
        return math.nan
    try:
        number = float(cell)
    except OverflowError:
        return math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else math.nan


@lru_cache(maxsize=1 << 12)
def _parse_minute_start(text: str) -> float:
    """Return the epoch seconds of a date or a minute, or NaN. A time of day is on 1970-01-01."""
    if ":" in text[:3]:
        text = f"1970-01-01 {text}"
    parsed = _parse_datetime(text)
    if parsed is None:
        return math.nan
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _parse_datetime(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if not is_timestamp(text):
        return None
    for datetime_format in _DATETIME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, datetime_format)
    return None


def _normalize_text(cell: Cell) -> str:
    """Return text that is the same for every letter case and Unicode form of `cell`."""
    return unicodedata.normalize("NFKC", str(cell)).strip().casefold()


def _hash_category(cell: Cell, bit_count: int) -> int:
    return _hash_text(_normalize_text(cell)) >> (_HASH_BITS - bit_count)


def _hash_text(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=_HASH_BITS // 8).digest())
