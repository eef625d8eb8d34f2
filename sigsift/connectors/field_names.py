"""Normalize the names of fields and columns, and recognize those that hold times or row numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sigsift.connectors.cells import Cell, is_timestamp, mask_digits, parse_number
from sigsift.errors import format_suggestion

_INSPECTED_CELL_COUNT = 20
"""Leading cells that classify a column: enough for a majority, and cheap in a wide table."""

_MIN_EPOCH_SECONDS = 1e9
"""September 2001. Few sensors report larger values."""

_TIMESTAMP_NAME_PATTERN = re.compile(
    r"((device|gps|utc|local|unix|epoch|elapsed)?(time|timestamp|date|datetime)|epoch|seconds)"
    r"(s|sec|seconds|ms|us|ns|utc)?(\(.*\)|\[.*\])?"
)
_AMBIGUOUS_TIMESTAMP_NAME_PATTERN = re.compile(
    r"(t|ts|cycle|step|sample|tick|seq|id)(\(.*\)|\[.*\])?|(.+\.)?(t|ts|time|timestamp|at|\w+edat)"
)
_LONG_NUMBER_PATTERN = re.compile(r"\d[\d.,]{2,}\d")
_ROW_NUMBER_NAME_PATTERN = re.compile(r"index|idx|row(id|no|number)?|unnamed:0|indexlevel\d")


def normalize_name(name: str) -> str:
    """Return `name` without case, spaces, underscores or the "Â" of a doubly encoded symbol."""
    folded = unicodedata.normalize("NFKC", name.replace("Â", "")).casefold()
    return re.sub(r"[\s_]", "", folded)


def is_timestamp_field(name: str, cells: Sequence[Cell]) -> bool:
    """Return whether a field that starts with `cells` holds times or row numbers.

    An unambiguous name is enough, and so is a majority of timestamp text. Otherwise two of three
    indicators must hold, because an ambiguous name such as "Ts" may be a temperature.

    >>> is_timestamp_field("timestamp", [5]), is_timestamp_field("Ts", [40])
    (True, False)
    >>> is_timestamp_field("ts", [1700000000])
    True
    """
    normalized_name = normalize_name(name)
    if _TIMESTAMP_NAME_PATTERN.fullmatch(normalized_name) or is_row_number_field(name):
        return True
    first_cells = [cell for cell in cells if cell not in (None, "")][:_INSPECTED_CELL_COUNT]
    if 2 * sum(map(is_timestamp, first_cells)) > len(first_cells):
        return True
    numbers = [number for number in map(parse_number, first_cells) if number is not None]
    has_ambiguous_name = _AMBIGUOUS_TIMESTAMP_NAME_PATTERN.fullmatch(normalized_name) is not None
    is_increasing = len(numbers) > 2 and all(a < b for a, b in pairwise(numbers))
    is_epoch_time = min(numbers, default=0) > _MIN_EPOCH_SECONDS
    return [has_ambiguous_name, is_increasing, is_epoch_time].count(True) >= 2


def is_row_number_field(name: str) -> bool:
    """Return whether `name` is a usual name for a row index."""
    return _ROW_NUMBER_NAME_PATTERN.fullmatch(normalize_name(name)) is not None


def format_field_suggestion(name: str, field_names: Iterable[str]) -> str:
    """Return `format_suggestion` for names that were not redacted, with long numbers masked.

    Such a name may hold a unit id, or be a line of data that was taken for the header.

    >>> format_field_suggestion("rssi", ["rpm", "nearby.WDB9634031L738456.rssi"])
    ' Closest: "nearby.WDB#######L######.rssi".'
    """
    suggestion = format_suggestion(name, field_names)
    return _LONG_NUMBER_PATTERN.sub(lambda match: mask_digits(match[0]), suggestion)


def format_timestamp_field_warning(name: str) -> str:
    """Return the warning for a field that `is_timestamp_field` excludes from the signals."""
    return f'"{name}" holds times or row numbers, and is not read as a signal.'


def format_stray_text_warning(name: str) -> str:
    """Return the warning for a numeric field that contains non-numeric text."""
    return f'"{name}" has text among its numbers, which is read as missing.'
