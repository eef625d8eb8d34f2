"""Decode rows that carry their signal's name: the long format, lists of pairs, and Telegraf."""

import re
from collections.abc import Sequence
from itertools import repeat
from operator import is_
from typing import Any

import numpy as np

from sigsift.batches import Floats
from sigsift.connectors.cells import Cell, normalize_unit_id
from sigsift.connectors.formats.documents import (
    Row,
    convert_to_cell,
    extract_column,
    flatten_row,
    get_field,
)
from sigsift.connectors.formats.records import RejectedError
from sigsift.connectors.formats.sparse_decoder import Readings, SparseDecoder

_WRAPPER_KEY_PATTERN = re.compile(r"value|\w+(Value|_value)")
_ABSENT = object()
"""Distinguishes an absent value field, which is rejected, from a null, which is a missing value."""


class LongDecoder(SparseDecoder):
    """Reads each row's signal name from `input.signal`, and its value from `input.value`."""

    def _extract_readings(self, row: Row) -> Readings:
        name = get_field(row, self._config.signal)
        if type(name) in (int, float):
            name = normalize_unit_id(name)  # 12, 12.0 and "12" name the same signal.
        name = name.strip() if type(name) is str else ""
        if not name:
            raise RejectedError("no_signal")
        value = get_field(row, self._config.value, _ABSENT)
        if value is _ABSENT:
            raise RejectedError("no_value")
        if type(value) is float:
            return [(name, value)]
        return _expand_value(name, value)

    def _extract_bulk_readings(self, rows: Sequence[Row]) -> tuple[dict[str, int], Floats]:
        """Extract the floats of signals known to be numeric, which is what most rows hold."""
        names = extract_column(rows, self._config.signal)
        values = extract_column(rows, self._config.value)
        signal_indices: dict[Any, int] = {}
        for name in dict.fromkeys(names):
            is_stripped = type(name) is str and name == name.strip()
            if is_stripped and self.field_types.is_numeric_signal(str(name)):
                signal_indices[name] = len(signal_indices)
        indices = np.fromiter(map(signal_indices.get, names, repeat(-1)), np.int64, len(rows))
        is_float = np.fromiter(map(is_, map(type, values), repeat(float)), np.bool_, len(rows))
        bulk_rows = np.flatnonzero(is_float & (indices >= 0))
        bulk_values = np.array(values, object)[bulk_rows].astype(np.float64)
        return signal_indices, np.column_stack([bulk_rows, indices[bulk_rows], bulk_values])


def _expand_value(name: str, value: Any) -> list[tuple[str, Cell]]:
    """Return the readings in `value`. A typed wrapper holds one; any other object is a group.

    >>> _expand_value("Soc", {"doubleValue": 71.5}), _expand_value("Soc", {"invalid": True})
    ([('Soc', 71.5)], [('Soc', None)])
    >>> _expand_value("engine", {"rpm": 800, "load": 0.2})
    [('engine.rpm', 800), ('engine.load', 0.2)]
    """
    if type(value) is dict and len(value) == 1:
        [(key, wrapped_value)] = value.items()
        if key == "invalid":
            value = None
        elif _WRAPPER_KEY_PATTERN.fullmatch(key):
            value = wrapped_value
    if type(value) is dict:
        return list(flatten_row({name: value}).items())
    if type(value) is list:
        return []
    return [(name, convert_to_cell(value))]
