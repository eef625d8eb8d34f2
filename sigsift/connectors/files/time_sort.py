"""Sort each unit's rows by time, if the file does not have them in that order.

A first pass checks whether any unit's time decreases, which takes memory per unit. Only if one does
is memory used per row, for its unit and time. The values go through a temporary file.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import TypeAlias

import numpy as np
import polars as pl

from sigsift.batches import Floats, Hashes, Ints, RowBatch
from sigsift.connectors.files.source import ProgressCallback, WarningCallback, ignore_report
from sigsift.limits import MAX_LABEL_NAMES

SECONDS_PER_DAY = 86_400

MAX_CACHED_BYTES = 1 << 27
"""A file whose rows fit is decoded only once. It trades memory against a second pass."""

SORTED_BATCH_CELLS = 1 << 20
"""4 MiB of values in each sorted batch. It trades memory against the fixed cost of a batch."""

_FIRST_PASS_PROGRESS = 0.2
"""The part of the progress bar for the first pass. The second includes the selector's work."""

_MIN_CALENDAR_SECONDS = 1e8
"""Later times are dates, from 1973 on. They neither wrap nor restart."""

# Margins of the heuristics below. Each requires a clear difference, so that jitter decides nothing.
_REVERSED_STEP_RATIO = 4
"""A unit is saved newest first if its backward steps outnumber its forward ones by this factor."""
_INTERLEAVED_BREAK_RATIO = 4
"""Sorting interleaves trips if it breaks the row order this many times per backward step."""
_SHORTENED_STEP_RATIO = 0.9
"""Interleaving also makes the shortest step shorter than this fraction of the original one."""
_NEW_GAP_RATIO = 2
"""Sorting opens a gap if the longest step grows by this factor."""
_MIDNIGHT_STEP_SECONDS = -0.9 * SECONDS_PER_DAY
"""A backward step of nearly a day is a time of day that wrapped at midnight."""

ReadFile: TypeAlias = Callable[[ProgressCallback], Iterator[RowBatch]]
"""Reads a file from the beginning, each time it is called."""


def read_in_time_order(
    read_file: ReadFile, progress: ProgressCallback, warn: WarningCallback
) -> Iterator[RowBatch]:
    """Yield the file's rows, in time order within each unit."""
    file = _ScannedFile(read_file, lambda fraction: progress(_FIRST_PASS_PROGRESS * fraction))
    batches = file.read_batches()
    if file.has_decreasing_time:
        order = _compute_file_order(file)
        if (np.diff(order) < 0).any():
            warn("Rows were not in time order, and are read sorted by time within each unit.")
            batches = _read_reordered(file, order)
    read_count = 0
    for rows in batches:
        yield rows
        read_count += len(rows)
        second_pass_progress = (1 - _FIRST_PASS_PROGRESS) * read_count / max(file.row_count, 1)
        progress(_FIRST_PASS_PROGRESS + second_pass_progress)


def compute_time_order(units: Hashes, times: Floats, *, sparse: bool = False) -> Ints:
    """Return the row index for each output position. Each unit keeps the positions that it has.

    A unit whose time restarts is not sorted, unless rows are `sparse`: if those are saved signal
    by signal, their time only appears to restart.

    >>> units = np.array([7, 8, 7, 8], np.uint64)
    >>> compute_time_order(units, np.array([2.0, 1.0, 1.0, 2.0])).tolist()
    [2, 1, 0, 3]
    """
    order_unit_rows = _order_sparse_rows if sparse else _order_wide_rows
    rows_by_unit = np.argsort(units, kind="stable")
    unit_starts = np.flatnonzero(np.diff(units[rows_by_unit])) + 1
    order = np.empty_like(rows_by_unit)
    for unit_rows in np.split(rows_by_unit, unit_starts):
        order[unit_rows] = unit_rows[order_unit_rows(times[unit_rows])]
    return order


def _order_sparse_rows(times: Floats) -> Ints:
    if (np.diff(times) < 0).any():
        times = _unwrap_midnight(times)
    return np.argsort(times, kind="stable")


def _order_wide_rows(times: Floats) -> Ints:
    steps = np.diff(times)
    backward_count = (steps < 0).sum()
    if backward_count > _REVERSED_STEP_RATIO * (steps > 0).sum():
        # The file is newest first, so rows of equal time are reversed too.
        return len(times) - 1 - _order_wide_rows(times[::-1])
    if backward_count:
        times = _unwrap_midnight(times)
        order = np.argsort(times, kind="stable")
        if not _has_restarted(times, order):
            return order
    return np.arange(len(times))


def _unwrap_midnight(times: Floats) -> Floats:
    """Count times of day from noon, if that more than halves their range."""
    times_from_noon = (times + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY
    are_times_of_day = times.min() >= 0 and times.max() < SECONDS_PER_DAY
    if are_times_of_day and np.ptp(times_from_noon) < np.ptp(times) / 2:
        return times_from_noon
    return times


def _has_restarted(times: Floats, order: Ints) -> bool:
    """Return whether the time restarted: at midnight, or so that `order` would distort the steps.

    Sorting interleaves trips whose times overlap, and opens a new gap between trips that do not.
    """
    steps = np.diff(times)
    sorted_steps = np.diff(times[order])
    backward_steps = steps[steps < 0]
    shortest_step = steps[steps > 0].min(initial=np.inf)
    break_count = (np.diff(order) != 1).sum()
    interleaves = (
        sorted_steps.min() < _SHORTENED_STEP_RATIO * shortest_step
        and break_count > _INTERLEAVED_BREAK_RATIO * len(backward_steps)
    )
    opens_gap = (
        times.min() < _MIN_CALENDAR_SECONDS and sorted_steps.max() > _NEW_GAP_RATIO * steps.max()
    )
    wraps_at_midnight = (
        times.max() < SECONDS_PER_DAY and (backward_steps < _MIDNIGHT_STEP_SECONDS).all()
    )
    return bool(interleaves or opens_gap or wraps_at_midnight)


class _ScannedFile:
    """The totals of a first pass over a file, and its batches if they fit in memory."""

    def __init__(self, read_file: ReadFile, progress: ProgressCallback) -> None:
        self._read_file = read_file
        self._cached_batches: list[RowBatch] | None = []
        self._latest_times = pl.DataFrame(schema={"unit": pl.UInt64, "time": pl.Float64})
        self.signal_indices: dict[str, int] = {}
        self.label_names: dict[float, str] = {}
        self.rejected: Counter[str] = Counter()
        self.row_count = 0
        self.sparse = False
        self.has_decreasing_time = False
        for rows in read_file(progress):
            self._update_totals(rows)
            self._update_cache(rows)
            self._update_latest_times(rows)

    def read_batches(self) -> Iterator[RowBatch]:
        """Yield the batches in file order, from the cache or from another pass."""
        if self._cached_batches is None:
            return self._read_file(ignore_report)
        return iter(self._cached_batches)

    def _update_totals(self, rows: RowBatch) -> None:
        for name in rows.names:
            self.signal_indices.setdefault(name, len(self.signal_indices))
        for code, name in rows.label_names.items():
            if len(self.label_names) < MAX_LABEL_NAMES:
                self.label_names.setdefault(code, name)
        self.rejected += rows.rejected
        self.row_count += len(rows)
        self.sparse |= rows.is_sparse

    def _update_cache(self, rows: RowBatch) -> None:
        row_bytes = _create_row_dtype(len(self.signal_indices)).itemsize
        if self._cached_batches is not None and self.row_count * row_bytes <= MAX_CACHED_BYTES:
            self._cached_batches.append(rows)
        else:
            self._cached_batches = None

    def _update_latest_times(self, rows: RowBatch) -> None:
        batch_times = pl.DataFrame({"unit": rows.units, "time": rows.times})
        by_unit = pl.concat([self._latest_times, batch_times]).group_by("unit")
        time = pl.col("time")
        latest_times = by_unit.agg(time.last(), decreases=(time.diff() < 0).any())
        self.has_decreasing_time |= latest_times["decreases"].any()
        self._latest_times = latest_times.drop("decreases")


def _compute_file_order(file: _ScannedFile) -> Ints:
    units = []
    times = []
    for rows in file.read_batches():
        units.append(rows.units)
        times.append(rows.times)
    return compute_time_order(np.concatenate(units), np.concatenate(times), sparse=file.sparse)


def _create_row_dtype(signal_count: int) -> np.dtype[np.void]:
    return np.dtype(
        [("unit", "u8"), ("time", "f8"), ("target", "f8"), ("values", "f8", (signal_count,))]
    )


def _read_reordered(file: _ScannedFile, order: Ints) -> Iterator[RowBatch]:
    """Write all rows to a temporary file, and yield them from there in `order`."""
    names = tuple(file.signal_indices)
    row_dtype = _create_row_dtype(len(names))
    with TemporaryFile() as spill_file:
        for rows in file.read_batches():
            packed = np.empty(len(rows), row_dtype)
            packed["unit"] = rows.units
            packed["time"] = rows.times
            packed["target"] = rows.targets
            packed["values"] = np.nan
            packed["values"][:, [file.signal_indices[name] for name in rows.names]] = rows.values
            spill_file.write(packed.tobytes())
        spill_file.flush()
        batch_size = SORTED_BATCH_CELLS // (len(names) + 1)
        for start in range(0, len(order), batch_size):
            # Mapped anew for each batch, so that the pages already read do not stay resident.
            packed = np.memmap(spill_file, row_dtype, "r")[order[start : start + batch_size]]
            yield RowBatch(
                names=names,
                values=np.array(packed["values"]),
                units=np.array(packed["unit"]),
                times=np.array(packed["time"]),
                targets=np.array(packed["target"]),
                rejected=file.rejected if start == 0 else Counter(),
                is_sparse=file.sparse,
                label_names=file.label_names,
            )
