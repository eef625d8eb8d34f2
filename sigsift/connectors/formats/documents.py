"""Extract rows, columns and cells from a document: a parsed record of dicts, lists and scalars."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import contains, mul
from typing import Any, TypeAlias

from pydantic_core import from_json

from sigsift.connectors.cells import Cell
from sigsift.connectors.formats.records import RejectedError
from sigsift.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_RECORD_VALUES, MAX_TEXT_LENGTH

Row: TypeAlias = dict[str, Any]

FieldPath: TypeAlias = tuple[str, ...]
"""The keys that lead from a row to a nested value."""

_UTF8_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_FIXED_SIZE_TYPES = {float, bool, type(None)}

_MAX_INTEGER_BITS = 128
"""Enough for a UUID as a unit id. No sensor reports a larger integer."""


@dataclass(frozen=True)
class ColumnarRows(Sequence[Row]):
    """Rows that are stored by column. A row becomes a dict only when it is indexed."""

    columns: dict[str, list[Cell]]

    def __len__(self) -> int:
        return max(map(len, self.columns.values()))

    def __getitem__(self, row: Any) -> Any:
        return {name: cells[row] for name, cells in self.columns.items()}


def parse_json(payload: bytes) -> Any:
    """Parse JSON, including NaN and Infinity, which the standard lacks but many producers write."""
    try:
        return from_json(payload.removeprefix(_UTF8_BYTE_ORDER_MARK), allow_inf_nan=True)
    except ValueError:
        raise RejectedError("not_json") from None


def extract_rows(document: Any, rows_field: str | None) -> list[Row]:
    """Return the rows of a document, which is an object or a non-empty list of objects.

    With `rows_field`, the rows are the items of that field, and inherit their parent's fields.

    >>> rows = extract_rows({"vin": 7, "at": [{"t": 1}, {"t": 2}]}, "at")
    >>> [(row["vin"], row["t"]) for row in rows]
    [(7, 1), (7, 2)]
    """
    if rows_field is None and type(document) is dict:
        return [document]
    parents = [document] if type(document) is dict else _require_objects(document or None)
    if len(parents) > MAX_RECORD_VALUES:
        raise RejectedError("too_large")
    if rows_field is None:
        return parents
    row_lists = [get_field(parent, rows_field) for parent in parents]
    if not all(type(rows) is list for rows in row_lists):
        raise RejectedError("no_rows")
    inherited_field_count = sum(map(mul, map(len, row_lists), map(_count_fields, parents)))
    if inherited_field_count > MAX_RECORD_VALUES:
        raise RejectedError("too_large")
    return [
        parent | row
        for parent, rows in zip(parents, row_lists, strict=True)
        for row in _require_objects(rows)
    ]


def get_field(row: Row, name: str | None, default: Any = None) -> Any:
    """Return the value under a dotted name. A key may itself contain dots.

    >>> get_field({"tags": {"vehicle.id": 7}}, "tags.vehicle.id")
    7
    """
    if name in row:
        return row[name]
    if name and "." in name:
        for key, value in row.items():
            if type(value) is dict and name.startswith(f"{key}."):
                return get_field(value, name[len(key) + 1 :], default)
    return default


def extract_column(rows: Sequence[Row], name: str | None) -> list[Cell]:
    """Return each row's cell under a dotted name, as a new list."""
    name = name or ""
    if isinstance(rows, ColumnarRows):
        values: list[Any] = list(rows.columns.get(name) or [None] * len(rows))
    elif _may_be_nested(rows, name):
        values = [get_field(row, name) for row in rows]
    else:
        values = [row.get(name) for row in rows]
    return values if _are_cells(values) else list(map(convert_to_cell, values))


def iter_leaves(row: Row, parent_path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield the path and the value of every field that is not an object.

    An object whose path exceeds the depth or length limit is yielded as one value.
    """
    for key, value in row.items():
        path = (*parent_path, key)
        if type(value) is dict and _is_within_limits(path):
            yield from iter_leaves(value, path)
        else:
            yield path, value


def flatten_row(row: Row) -> dict[str, Cell]:
    """Return the cells of `row` by dotted name, without its lists."""
    return {
        ".".join(path): convert_to_cell(value)
        for path, value in iter_leaves(row)
        if type(value) is not list
    }


def convert_to_cell(value: Any) -> Cell:
    """Return `value` as a cell. Bytes become hex; containers and oversized values become None."""
    value_type = type(value)
    if value_type is bytes:
        return convert_to_cell(value.hex())
    if value_type is str:
        return value if len(value) <= MAX_TEXT_LENGTH else None
    if value_type is int:
        return value if value.bit_length() <= _MAX_INTEGER_BITS else None
    return None if value_type in (dict, list) else value


def _count_fields(row: Row) -> int:
    """Count the fields at all levels, and the row itself."""
    return 1 + sum(_count_fields(value) if type(value) is dict else 1 for value in row.values())


def _may_be_nested(rows: Sequence[Row], name: str) -> bool:
    """Return whether any row has a key that is a dotted prefix of `name`."""
    prefixes = (name[:end] for end, character in enumerate(name) if character == ".")
    return any(any(map(contains, rows, repeat(prefix))) for prefix in prefixes)


def _are_cells(values: list[Any]) -> bool:
    """Recognize, without a Python loop, the usual columns that `convert_to_cell` leaves as is."""
    value_types = set(map(type, values))
    if value_types == {str}:
        return max(map(len, values)) <= MAX_TEXT_LENGTH
    if value_types == {int}:
        return max(map(int.bit_length, values)) <= _MAX_INTEGER_BITS
    return value_types <= _FIXED_SIZE_TYPES


def _is_within_limits(path: FieldPath) -> bool:
    return len(path) <= MAX_DEPTH and sum(map(len, path)) <= MAX_NAME_LENGTH


def _require_objects(items: Any) -> list[Row]:
    if type(items) is not list or not all(type(item) is dict for item in items):
        raise RejectedError("not_object")
    return items
