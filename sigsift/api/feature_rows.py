"""Build rows from river's dicts and frames, by the rules that apply to a topic's records.

Values are converted one column at a time, so that a plain number needs no Python work.
"""

import math
import struct
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from sigsift.api.arguments import format_column_name
from sigsift.batches import NO_TARGET_FIELD, Floats, RowBatch
from sigsift.connectors.cells import Cell
from sigsift.connectors.formats.documents import convert_to_cell
from sigsift.connectors.formats.row_builder import (
    SINGLE_UNIT_NAME,
    ColumnBatch,
    RowBuilder,
    stack_columns,
)
from sigsift.connectors.formats.type_inference import FieldTypeInference

Column: TypeAlias = Sequence[Any] | Floats
Columns: TypeAlias = Mapping[Hashable, Column]

_ONE_SECOND = np.timedelta64(1_000_000, "us")
"""In microseconds, which lets it divide a `datetime.timedelta` too."""

_PANDAS_MISSING_TEXTS = ("<NA>", "NaT")
"""`pd.NA` and `pd.NaT`, recognized by their text so that pandas need not be imported."""


def convert_dicts_to_columns(dicts: Sequence[dict[Hashable, Any]]) -> Columns:
    """Transpose `dicts` to columns in name order, with None where a dict lacks a key."""
    keys = sorted(set[Hashable]().union(*dicts), key=format_column_name)
    key_count = len(keys)
    if key_count < 2:  # `itemgetter` returns a tuple only for two or more keys.
        return {key: [row.get(key) for row in dicts] for key in keys}
    get_all = itemgetter(*keys)
    rows = [get_all(row) if len(row) == key_count else tuple(map(row.get, keys)) for row in dicts]
    return dict(zip(keys, zip(*rows, strict=True), strict=True))


def convert_series_to_column(series: pl.Series) -> Column:
    """Return a float series as an array, and any other as a list."""
    return series.to_numpy() if series.dtype.is_float() else series.to_list()


class FeatureRowBuilder:
    """Builds the rows of one stream of features. Batch boundaries do not affect the result."""

    def __init__(self, unit: Hashable | None, time: Hashable | None) -> None:
        self._unit_key = unit
        self._time_key = time
        self._row_builder = RowBuilder(SINGLE_UNIT_NAME)
        self.field_types = FieldTypeInference(NO_TARGET_FIELD)
        self.keys_by_name: dict[str, Hashable] = {}
        """Each signal's feature key, by the signal's name."""

    def build_rows(self, columns: Columns, labels: Column) -> RowBatch:
        """Return the rows of `columns`, with one of `labels` as the target of each."""
        units = None if self._unit_key is None else _convert_column(columns[self._unit_key])
        self.field_types.redactor.observe_units(units or (), self._row_builder.row_count)
        signal_columns = {}
        for key, column in columns.items():
            name = format_column_name(key)
            if self._admit_signal(name, key, column):
                signal_columns[name] = self._parse_signal(name, column)
        batch = ColumnBatch(
            names=tuple(signal_columns),
            values=stack_columns(list(signal_columns.values()), len(labels)),
            units=units,
            times=None if self._time_key is None else _convert_column(columns[self._time_key]),
            targets=_convert_column(labels),
        )
        return self._row_builder.build_rows(batch)

    def _admit_signal(self, name: str, key: Hashable, column: Column) -> bool:
        """Return whether the feature is a signal. Its first value that is not missing decides.

        A feature that is named after a unit is no signal, as a new name would match no key of `x`.
        """
        if name in self.keys_by_name:
            return self.keys_by_name[name] == key
        if key is not None and key in {self._unit_key, self._time_key}:
            return False
        row_number = self._row_builder.row_count
        cells = enumerate(map(_convert_value, column), row_number)
        readings = ((row, cell) for row, cell in cells if cell is not None and cell == cell)
        first_row, first_cell = next(readings, (row_number, None))
        if first_cell is None or self.field_types.redact_name(name, first_row) != name:
            return False
        if not self.field_types.admit_signal(name, first_cell, row_number):
            return False
        self.keys_by_name[name] = key
        return True

    def _parse_signal(self, name: str, column: Column) -> Column:
        numbers = _pack_numbers(column)
        if numbers is None:
            return self.field_types.parse_values(name, _convert_column(column))
        self.field_types.observe_numbers([name], numbers[:, None])
        return numbers


def _pack_numbers(column: Column) -> Floats | None:
    """Return `column` as floats if it has only numbers and None. numpy would parse text too."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64)
    pack = struct.Struct(f"{len(column)}d").pack
    with suppress(struct.error):
        return np.frombuffer(pack(*column))
    with suppress(struct.error):
        return np.frombuffer(pack(*[math.nan if value is None else value for value in column]))
    return None


def _convert_column(column: Column) -> list[Cell]:
    return list(map(_convert_value, column))


def _convert_value(value: Any) -> Cell:
    """Return any Python value as a cell that JSON could hold. A date becomes its text."""
    if value is None or type(value) in (float, str):
        return value  # type: ignore[no-any-return]
    if isinstance(value, timedelta | np.timedelta64):
        return float(value / _ONE_SECOND)
    if isinstance(value, np.number | np.bool_):
        return convert_to_cell(value.item())
    if isinstance(value, float | Decimal):
        return float(value)
    if type(value) in (int, bool, bytes):
        return convert_to_cell(value)
    if isinstance(value, dict | list | tuple | set | np.ndarray):
        return None
    text = str(value)
    return None if text in _PANDAS_MISSING_TEXTS else text
