"""Estimates the step of the time grid if `input.step` is not set, and revises one that is too long.

A step is only ever shortened, so a fleet that parks changes nothing.
"""

import math

import numpy as np

from sigsift.batches import Mask, StateDict, compute_reading_intervals
from sigsift.selectors.windowing.resampler import Oversampling
from sigsift.selectors.windowing.timeline_batch import TimelineBatch

FIRST_ESTIMATE_ROWS = 32
"""An estimate is tried at this row count and at each doubling, so batching cannot affect it."""
FULL_SAMPLE_ROWS = 2048
"""An estimate from this many rows has seen the slower signals of a fast input too."""
MIN_INTERVAL_COUNT = 500
"""A full sample also needs this many intervals. More would delay the first windows."""
MIN_INTERVAL_COUNT_WHEN_SLOW = 50
"""A slow or idle stream may not fill a sample for a long time, so fewer intervals must do."""
SLOW_SAMPLE_SECONDS = 60
"""A stream is slow if a unit's rows span this long before they fill a sample."""
MAX_HALF_SAMPLE_DIFFERENCE = 0.1
"""A slow stream's step is evident once half of the sample gives it too, within this fraction."""
MAX_REVISED_STEP_FRACTION = 0.5
"""A revision discards the evidence, so the new step must be at most this fraction of the old."""
IGNORED_UNIT_FRACTION = 0.02
"""This fraction of the units, those with most rows, is ignored, since a faulty one can flood."""
MIN_FAST_UNIT_FRACTION = 0.05
"""The step is revised once more than this fraction of the units have been too fast for it."""
MIN_FAST_UNIT_COUNT = 3
"""It also takes this many units, or half of a smaller fleet, so that one unit cannot decide."""
MIN_CHECK_INTERVAL_ROWS = 256
"""The fewest rows between two checks of the step: minutes for one vehicle."""
MAX_CHECK_INTERVAL_ROWS = 8192
"""Batches are split at each check, so the interval grows with the input, up to this."""
CHECK_INTERVAL_DIVISOR = 8
"""Between those limits, the interval is the count of rows so far divided by this."""
FAST_SIGNAL_QUANTILE = 0.25
"""The step resolves this fraction of the signals. The fastest alone would oversample the rest."""
FAST_READING_QUANTILE = 0.5
"""It also resolves this fraction of the readings, for one fast signal among many slow ones."""
FALLBACK_STEP = 1.0
"""The step for an input in which no unit has two readings of a signal."""


class StepEstimator:
    """Buffers rows until they show how often the signals are sampled, or exceed `max_bytes`."""

    def __init__(self, step: float | None, max_bytes: int, is_stream: bool) -> None:
        self.step = step
        self._is_configured = step is not None
        self._max_bytes = max_bytes
        self._is_stream = is_stream
        self._is_revising = False
        self._buffered = TimelineBatch.allocate_rows(0, 0)
        self._next_estimate_rows = FIRST_ESTIMATE_ROWS
        self._row_count = 0
        self._next_check_row = MIN_CHECK_INTERVAL_ROWS

    @property
    def is_estimating(self) -> bool:
        """Whether rows are being buffered."""
        return self.step is None or self._is_revising

    @property
    def is_check_due(self) -> bool:
        """Whether the caller must call `check_step` before it adds more rows."""
        return not self._is_configured and self._row_count >= self._next_check_row

    def count_buffered_units(self) -> int:
        """Return how many units have buffered rows."""
        return len(np.unique(self._buffered.keys))

    def count_rows_until_check(self) -> int | None:
        """Return the most rows that `add_rows` may take, or None for no limit."""
        return None if self._is_configured else self._next_check_row - self._row_count

    def add_rows(self, rows: TimelineBatch) -> TimelineBatch:
        """Return the rows that can be resampled: none until the step is known, and then all."""
        self._row_count += len(rows)
        if len(self._buffered):
            rows = self._buffered.concatenate_with(rows)
        while self.is_estimating and len(rows) >= self._next_estimate_rows:
            self._apply_estimate(self._estimate_if_evident(rows[: self._next_estimate_rows]))
            self._next_estimate_rows *= 2
        return self._buffer_or_release(rows)

    def flush(self, final: bool) -> TimelineBatch:
        """Return the buffered rows if they give a step. With `final`, any rows do."""
        if self.is_estimating and len(self._buffered):
            is_first_and_last = final and self.step is None
            min_count = 0 if is_first_and_last else MIN_INTERVAL_COUNT_WHEN_SLOW
            self._apply_estimate(_estimate_step(self._buffered, min_count) or self.step)
        return self._buffer_or_release(self._buffered)

    def check_step(self, oversampling: Oversampling, unit_count: int) -> bool:
        """Start a new estimate if the grid is too coarse for the fleet, and return whether it did.

        Finite input must also have lost most of its readings, as no more will replace the evidence.
        """
        interval = self._row_count // CHECK_INTERVAL_DIVISOR
        interval = min(max(interval, MIN_CHECK_INTERVAL_ROWS), MAX_CHECK_INTERVAL_ROWS)
        self._next_check_row = self._row_count + max(interval, unit_count)

        min_fast_count = min(MIN_FAST_UNIT_COUNT, math.ceil(unit_count / 2))
        fast_count = oversampling.fast_unit_count
        is_fleet_fast = (
            fast_count >= min_fast_count and fast_count > MIN_FAST_UNIT_FRACTION * unit_count
        )
        is_worthwhile = self._is_stream or oversampling.has_lost_most_readings
        if self.is_estimating or not is_fleet_fast or not is_worthwhile:
            return False
        self._is_revising = True
        self._next_estimate_rows = FIRST_ESTIMATE_ROWS
        return True

    def erase_signals(self, is_erased: Mask) -> None:
        """Remove the buffered readings of these signals."""
        self._buffered.values[:, is_erased[: self._buffered.signal_count]] = np.nan

    def _estimate_if_evident(self, sample: TimelineBatch) -> float | None:
        """Return the step of `sample`, or None if it is better to wait for more rows."""
        if len(sample) >= FULL_SAMPLE_ROWS:
            if sum(array.nbytes for array in sample.arrays) > self._max_bytes:
                return _estimate_step(sample, 1) or self.step or FALLBACK_STEP
            step = _estimate_step(sample, MIN_INTERVAL_COUNT)
            if step:
                return step
        first_unit_times = sample.times[sample.keys == sample.keys[0]]
        if not self._is_stream or np.ptp(first_unit_times) < SLOW_SAMPLE_SECONDS:
            return None
        step = _estimate_step(sample, MIN_INTERVAL_COUNT_WHEN_SLOW)
        earlier_step = _estimate_step(sample[: len(sample) // 2], 1)
        if step and earlier_step and abs(step - earlier_step) <= MAX_HALF_SAMPLE_DIFFERENCE * step:
            return step
        return None

    def _apply_estimate(self, step: float | None) -> None:
        if step is None:
            return
        self._is_revising = False
        if self.step is None or step <= MAX_REVISED_STEP_FRACTION * self.step:
            self.step = step

    def _buffer_or_release(self, rows: TimelineBatch) -> TimelineBatch:
        no_rows = TimelineBatch.allocate_rows(0, rows.signal_count)
        if self.is_estimating:
            self._buffered = rows
            return no_rows
        self._buffered = no_rows
        return rows

    def state_dict(self) -> StateDict:
        return {
            "step": self.step,
            "is_revising": self._is_revising,
            "buffered": self._buffered.state_dict(),
            "next_estimate_rows": self._next_estimate_rows,
            "row_count": self._row_count,
            "next_check_row": self._next_check_row,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.step = state["step"]
        self._is_revising = state["is_revising"]
        self._buffered = TimelineBatch.from_state_dict(state["buffered"])
        self._next_estimate_rows = state["next_estimate_rows"]
        self._row_count = state["row_count"]
        self._next_check_row = state["next_check_row"]


def _estimate_step(rows: TimelineBatch, min_interval_count: int) -> float | None:
    """Return a step with two significant digits, or None if `rows` have too few intervals."""
    rows = _remove_busiest_units(rows)
    intervals_by_column = [
        intervals
        for columns in (rows.values, rows.targets[:, None])
        for intervals in compute_reading_intervals(rows.keys, rows.times, columns)
        if len(intervals)
    ]
    counts = [len(intervals) for intervals in intervals_by_column]
    if sum(counts) < min_interval_count:
        return None
    if not counts:
        return FALLBACK_STEP
    medians = [float(np.median(intervals)) for intervals in intervals_by_column]
    by_signal = np.quantile(medians, FAST_SIGNAL_QUANTILE, method="lower")
    by_reading = np.quantile(np.repeat(medians, counts), FAST_READING_QUANTILE, method="lower")
    step = min(float(by_signal), float(by_reading))
    return float(f"{step:.2g}")


def _remove_busiest_units(rows: TimelineBatch) -> TimelineBatch:
    units, row_counts = np.unique(rows.keys, return_counts=True)
    ignored_count = int(IGNORED_UNIT_FRACTION * len(units))
    busiest_units = units[np.argsort(-row_counts, kind="stable")[:ignored_count]]
    return rows[~np.isin(rows.keys, busiest_units)]
