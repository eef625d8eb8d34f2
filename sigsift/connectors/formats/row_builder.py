"""Build a `RowBatch` from columns: hash units, parse times, encode targets and reject rows.

The wire decoders, the file tables and the river transformer all build their rows here.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from sigsift.batches import MAX_TEXT_LABEL_CODE, Floats, Hashes, Ints, Mask, RowBatch
from sigsift.connectors.cells import (
    Cell,
    convert_epoch_to_seconds,
    encode_label,
    hash_unit_id,
    parse_cells,
    parse_number,
    parse_timestamp,
    parse_unit_id,
)
from sigsift.connectors.formats.records import RejectionReason
from sigsift.limits import MAX_LABEL_NAMES, MAX_NAME_LENGTH

SINGLE_UNIT_NAME = "only"
"""The unit of an input that has just one. Unit ids seed random draws, so it is not a file name."""

MAX_READING = float(np.finfo(np.float32).max)
"""Windows hold float32, so a reading of a larger magnitude is missing."""

_NO_UNIT_HASH = 0
"""The hash of a cell that holds no unit id."""

_UNIT_CACHE_SIZE = 1 << 17
"""Unit ids whose hash is cached. Units send in turn, so a cache smaller than the fleet misses."""

_TIMESTAMP_CACHE_SIZE = 64
"""Records with the same timestamp arrive together, so a small cache is enough."""


@dataclass(frozen=True)
class DictionaryColumn:
    """A dictionary-encoded column, in which each distinct cell needs to be parsed only once."""

    distinct_cells: Sequence[Cell]
    """In order of first appearance."""
    indices: Ints
    """For each row, the index of its cell in `distinct_cells`."""


UnitColumn: TypeAlias = Sequence[Cell] | DictionaryColumn | None
"""Unit ids, or None if every row belongs to the default unit."""

TimeColumn: TypeAlias = Sequence[Cell] | Floats | None
"""Cells to parse, an array that is already in seconds (NaN if missing), or None to number rows."""

TargetColumn: TypeAlias = Sequence[Cell] | DictionaryColumn | Floats
"""Labels to encode, or an array of numbers."""

RejectionCallback: TypeAlias = Callable[[int, RejectionReason], None]
"""Receives the index of a rejected row and the reason."""


@dataclass(frozen=True)
class ColumnBatch:
    """Rows whose signals are already numbers, and whose unit, time and target are still raw."""

    names: tuple[str, ...]
    values: Floats
    """(rows, signals), C order. The builder replaces those beyond float32 with NaN, in place."""
    units: UnitColumn
    times: TimeColumn
    targets: TargetColumn


class RowKeys(NamedTuple):
    """The unit hash and the time of each row, and whether the row has both."""

    units: Hashes
    times: Floats
    is_valid: Mask


class SparseValues(NamedTuple):
    """Signal readings in coordinate format, ordered by row."""

    names: tuple[str, ...]
    row_indices: Ints
    signal_indices: Ints
    values: Floats


class RowBuilder:
    """Builds the rows of one stream or file. Batch boundaries do not affect the result."""

    def __init__(self, default_unit: str) -> None:
        self._default_unit = default_unit
        self.row_count = 0
        """Rows received so far, including rejected ones. It is the next row's number."""

    def build_rows(
        self, columns: ColumnBatch, on_reject: RejectionCallback | None = None
    ) -> RowBatch:
        """Return the rows that have a unit and a time, and count the others in `rejected`.

        >>> values = np.array([[1.5], [2.5], [np.inf]])
        >>> columns = ColumnBatch(("rpm",), values, ["v1", " ", 7], None, ["Worn", 0, "worn"])
        >>> rows = RowBuilder("stream").build_rows(columns)
        >>> rows.values.tolist(), rows.times.tolist()
        ([[1.5], [nan]], [0.0, 2.0])
        >>> dict(rows.rejected), list(rows.label_names.values())
        ({'no_unit': 1}, ['Worn'])
        """
        values = columns.values
        values[(values > MAX_READING) | (values < -MAX_READING)] = np.nan
        keys = self.parse_keys(columns.units, columns.times, len(values), on_reject)
        targets, label_names = _encode_targets(columns.targets)
        if keys.is_valid.all():
            return RowBatch(
                columns.names, values, keys.units, keys.times, targets, label_names=label_names
            )
        return RowBatch(
            names=columns.names,
            values=values[keys.is_valid],
            units=keys.units[keys.is_valid],
            times=keys.times[keys.is_valid],
            targets=targets[keys.is_valid],
            rejected=_count_rejections(keys),
            label_names=label_names,
        )

    def parse_keys(
        self,
        units: UnitColumn,
        times: TimeColumn,
        row_count: int,
        on_reject: RejectionCallback | None = None,
    ) -> RowKeys:
        """Return the keys of the next `row_count` rows, and report each invalid row."""
        unit_hashes = self._hash_units(units, row_count)
        seconds = self._parse_times(times, row_count)
        self.row_count += row_count
        is_valid = (unit_hashes != _NO_UNIT_HASH) & ~np.isnan(seconds)
        if on_reject:
            for row in np.flatnonzero(~is_valid).tolist():
                on_reject(row, "no_unit" if unit_hashes[row] == _NO_UNIT_HASH else "no_time")
        return RowKeys(unit_hashes, seconds, is_valid)

    @staticmethod
    def build_sparse_rows(keys: RowKeys, readings: SparseValues, targets: TargetColumn) -> RowBatch:
        """Merge a unit's consecutive rows of equal time. The last value of each signal is kept.

        `keys` come from `parse_keys`, which has reported the invalid rows. `readings` must belong
        to valid rows. A row that has neither a reading nor a label is dropped.
        """
        labels, label_names = _encode_targets(targets)
        has_label = keys.is_valid & ~np.isnan(labels)
        has_reading = np.bincount(readings.row_indices, minlength=len(labels)) > 0
        merged_indices, first_rows = _group_simultaneous_rows(
            keys.units, keys.times, np.flatnonzero(has_label | has_reading)
        )

        values = np.full((len(first_rows), len(readings.names)), np.nan)
        is_finite = abs(readings.values) <= MAX_READING
        value_rows = merged_indices[readings.row_indices[is_finite]]
        values[value_rows, readings.signal_indices[is_finite]] = readings.values[is_finite]

        merged_labels = np.full(len(first_rows), np.nan)
        merged_labels[merged_indices[has_label]] = labels[has_label]
        return RowBatch(
            names=readings.names,
            values=values,
            units=keys.units[first_rows],
            times=keys.times[first_rows],
            targets=merged_labels,
            is_sparse=True,
            label_names=label_names,
        )

    def _hash_units(self, units: UnitColumn, row_count: int) -> Hashes:
        if units is None:
            return np.full(row_count, _hash_unit_cell_cached(self._default_unit), np.uint64)
        if isinstance(units, DictionaryColumn):
            return np.fromiter(map(_hash_unit_cell, units.distinct_cells), np.uint64)[units.indices]
        return np.fromiter(map(_hash_unit_cell_cached, units), np.uint64, row_count)

    def _parse_times(self, times: TimeColumn, row_count: int) -> Floats:
        if times is None:
            return self.row_count + np.arange(row_count, dtype=np.float64)
        if isinstance(times, np.ndarray):
            return times
        return convert_epoch_to_seconds(parse_cells(times, _parse_timestamp_cached))


def stack_columns(columns: Sequence[Sequence[float] | Floats], row_count: int) -> Floats:
    """Return signal columns as `ColumnBatch.values`."""
    transposed = np.empty((len(columns), row_count))
    for destination, column in zip(transposed, columns, strict=True):
        destination[:] = column
    return np.ascontiguousarray(transposed.T)


def _hash_unit_cell(cell: Cell) -> int:
    unit_id = parse_unit_id(cell)
    return _NO_UNIT_HASH if unit_id is None else hash_unit_id(unit_id)


_hash_unit_cell_cached = lru_cache(maxsize=_UNIT_CACHE_SIZE, typed=True)(_hash_unit_cell)
_parse_timestamp_cached = lru_cache(maxsize=_TIMESTAMP_CACHE_SIZE)(parse_timestamp)


def _encode_targets(targets: TargetColumn) -> tuple[Floats, dict[float, str]]:
    """Return each row's target as a finite number or NaN, and the names of the text labels."""
    if isinstance(targets, np.ndarray):
        return np.where(np.isfinite(targets), targets, np.nan), {}
    if isinstance(targets, DictionaryColumn):
        distinct_labels, label_names = _encode_targets(targets.distinct_cells)
        return distinct_labels[targets.indices], label_names
    labels = parse_cells(targets, encode_label)
    if not (labels <= MAX_TEXT_LABEL_CODE).any():
        return labels, {}
    return labels, _collect_label_names(dict.fromkeys(targets))


def _collect_label_names(distinct_cells: Iterable[Cell]) -> dict[float, str]:
    """Return the first spelling of each text label, by its code."""
    names: dict[float, str] = {}
    for cell in distinct_cells:
        if isinstance(cell, str) and parse_number(cell) is None:
            names.setdefault(encode_label(cell), cell.strip()[:MAX_NAME_LENGTH])
            if len(names) == MAX_LABEL_NAMES:
                break
    return names


def _count_rejections(keys: RowKeys) -> Counter[str]:
    no_unit_count = int((keys.units == _NO_UNIT_HASH).sum())
    no_time_count = int((~keys.is_valid).sum()) - no_unit_count
    return +Counter(no_unit=no_unit_count, no_time=no_time_count)  # Unary plus drops zero counts.


def _group_simultaneous_rows(units: Hashes, times: Floats, rows: Ints) -> tuple[Ints, Ints]:
    """Group each of `rows` with its unit's previous row if their times are equal.

    Return the group index of each row, and the first row of each group.

    >>> units = np.array([7, 8, 7, 7, 7], np.uint64)
    >>> times = np.array([1.0, 1, 1, 2, 1])
    >>> [array.tolist() for array in _group_simultaneous_rows(units, times, np.arange(5))]
    [[0, 1, 0, 2, 3], [0, 1, 3, 4]]
    """
    rows = rows[np.argsort(units[rows], kind="stable")]
    starts_group = np.ones(len(rows), np.bool_)
    starts_group[1:] = (np.diff(units[rows]) != 0) | (np.diff(times[rows]) != 0)
    first_row_of_group = rows[starts_group][np.cumsum(starts_group) - 1]
    first_rows, groups = np.unique(first_row_of_group, return_inverse=True)
    group_indices = np.zeros(len(units), np.int64)
    group_indices[rows] = groups
    return group_indices, first_rows
