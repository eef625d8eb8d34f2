"""Replaces invalid readings by NaN, because a few of them can dominate a covariance.

Distance from the bulk does not prove a value invalid, as a sparse signal's excursions are its whole
information. So each kind of fault is recognised by its own pattern:

- a sentinel is one exact value, far from all others;
- a faulty sensor is far from the fleet's median in most of one unit's data;
- a glitch is both very rare and very extreme;
- a corrupt row is extreme in most signals at once.
"""

from dataclasses import replace

import numpy as np

from sigsift.batches import Floats, Ints, Mask, Values
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.sketches.row_sample import RowSample

CENTRAL_QUANTILES = (0.05, 0.95)
"""The central range. A value is extreme if it is more than the range's width outside of it."""

MAX_SENTINELS_PER_TAIL = 3
"""Protocols reserve a few codes, such as 65534 for an error and 65535 for "not available"."""
MAX_SENTINEL_FRACTION = 0.2
"""Isolated values that hold more of the weight are a state of the signal, such as "off"."""
SENTINEL_GAP_QUARTILE_RANGES = 2.5
"""A sentinel's gap exceeds this many interquartile ranges: 3.4 deviations of a normal variable."""
MIN_CONTINUOUS_VALUE_COUNT = 64
"""With fewer distinct values, gaps are normal, so a sentinel's must be proportionally wider."""

MIN_UNIT_ROWS = 8
"""With fewer rows, a unit's faulty sensor cannot be distinguished from one real excursion."""
MIN_COMPARED_UNITS = 8
"""With fewer units, one that differs from the others need not be faulty."""
NORMAL_UNIT_QUANTILE = 0.95
"""This fraction of the units is assumed to have no fault in any one signal."""
FAULTY_UNIT_DEVIATION_FACTOR = 2
"""A faulty sensor's median deviation exceeds that of all those units by this factor."""

GLITCH_QUANTILES = (0.002, 0.998)
"""A glitch is beyond these quantiles."""
GLITCH_DISTANCE_WIDTHS = 3
"""It is also this many widths outside the central range: 11.5 deviations of a normal variable."""

MIN_CORRUPT_ROW_SIGNALS = 2
"""One extreme signal says nothing about the rest of its row."""


def mask_outliers(sample: RowSample) -> RowSample:
    """Return `sample` with NaN for sentinels, faulty sensors, glitches and corrupt rows."""
    return _mask_faults(sample, includes_rare_extremes=True)


def mask_sensor_faults(sample: RowSample) -> RowSample:
    """Return `sample` with NaN for sentinels and faulty sensors.

    Unlike `mask_outliers`, this keeps a rare operating condition, which shifts most signals.
    """
    return _mask_faults(sample, includes_rare_extremes=False)


def _mask_faults(sample: RowSample, includes_rare_extremes: bool) -> RowSample:
    columns = sample.values.T.copy()
    _, unit_indices = np.unique(sample.units, return_inverse=True)
    rows_by_unit = np.argsort(unit_indices, kind="stable")
    # By row, over the signals that are not sparse.
    reading_counts = np.zeros(len(rows_by_unit), np.int64)
    extreme_counts = np.zeros(len(rows_by_unit), np.int64)
    for column in columns:
        rows = rows_by_unit[np.isfinite(column[rows_by_unit])]
        if not len(rows) or column[rows].min() == column[rows].max():
            continue
        distribution = _Distribution(column[rows], sample.weights[rows])
        is_sentinel = distribution.remove_sentinels()
        is_invalid = is_sentinel.copy()
        deviations = np.abs(column[rows].astype(np.float64) - distribution.median)
        is_invalid[~is_sentinel] = _find_faulty_units(
            deviations[~is_sentinel], unit_indices[rows[~is_sentinel]]
        )
        if includes_rare_extremes and not distribution.is_sparse:
            is_invalid |= distribution.find_glitches()
            reading_counts[rows] += 1
            extreme_counts[rows] += distribution.find_extremes(distance_widths=1) | is_sentinel
        column[rows[is_invalid]] = np.nan
    is_corrupt = (2 * extreme_counts > reading_counts) & (extreme_counts >= MIN_CORRUPT_ROW_SIGNALS)
    columns[:, is_corrupt] = np.nan
    return replace(sample, values=columns.T)


class _Distribution:
    """The weighted distribution of one signal's readings. Masks are over those readings."""

    def __init__(self, readings: Values, weights: Floats) -> None:
        self._readings = readings.astype(np.float64)
        self._values, indices, self._counts = np.unique(
            self._readings, return_inverse=True, return_counts=True
        )
        self._weights: Floats = np.bincount(indices, weights).astype(np.float64)

    @property
    def is_sparse(self) -> bool:
        """Whether one value fills the central range."""
        low, high = _compute_quantiles(self._values, self._weights, CENTRAL_QUANTILES)
        return bool(low == high)

    @property
    def median(self) -> float:
        return float(_compute_quantiles(self._values, self._weights, (0.5,))[0])

    def remove_sentinels(self) -> Mask:
        """Remove the sentinels from the distribution, and return which readings they are."""
        end = len(self._values) - _count_upper_sentinels(self._values, self._weights, self._counts)
        start = _count_upper_sentinels(
            -self._values[:end][::-1], self._weights[:end][::-1], self._counts[:end][::-1]
        )
        self._values = self._values[start:end]
        self._weights = self._weights[start:end]
        self._counts = self._counts[start:end]
        return self._find_outside(self._values[0], self._values[-1])

    def find_extremes(self, distance_widths: float) -> Mask:
        """Return which readings are over `distance_widths` outside the central range."""
        low, high = _compute_quantiles(self._values, self._weights, CENTRAL_QUANTILES)
        margin = distance_widths * (high - low)
        return self._find_outside(low - margin, high + margin)

    def find_glitches(self) -> Mask:
        """Return which readings are both very rare and very extreme."""
        low, high = _compute_quantiles(self._values, self._weights, GLITCH_QUANTILES)
        return self._find_outside(low, high) & self.find_extremes(GLITCH_DISTANCE_WIDTHS)

    def _find_outside(self, low: float, high: float) -> Mask:
        return (self._readings < low) | (self._readings > high)


def _count_upper_sentinels(values: Floats, weights: Floats, counts: Ints) -> int:
    """Return how many of the largest distinct, ascending `values` are sentinels.

    At least two values remain, so a flag has no sentinel.
    """
    for sentinel_count in range(min(MAX_SENTINELS_PER_TAIL, len(values) - 2), 0, -1):
        end = len(values) - sentinel_count
        gap = values[end] - values[end - 1]
        # The quartiles of a sparse signal coincide, but those of its distinct values do not.
        distinct_range = values[end - 1 - end // 4] - values[end // 4]
        if gap <= distinct_range or weights[end:].sum() > MAX_SENTINEL_FRACTION * weights.sum():
            continue
        low, high = _compute_quantiles(values[:end], weights[:end], (0.25, 0.75))
        scale = max(SENTINEL_GAP_QUARTILE_RANGES * (high - low), distinct_range)
        # A value that occurs once may be from a heavy tail, so it needs the widest gap.
        value_count = end if counts[end] > 1 else 2
        min_gap = scale * max(MIN_CONTINUOUS_VALUE_COUNT / value_count, 1)
        if gap > min_gap:
            return sentinel_count
    return 0


def _find_faulty_units(deviations: Floats, unit_indices: Ints) -> Mask:
    """Return which readings, sorted by unit, are from a unit that mostly deviates too much."""
    row_counts = np.bincount(unit_indices)
    is_compared = row_counts >= MIN_UNIT_ROWS
    if is_compared.sum() < MIN_COMPARED_UNITS:
        return np.zeros(len(unit_indices), np.bool_)
    medians = _compute_segment_medians(deviations, row_counts)
    normal_median = np.quantile(medians[is_compared], NORMAL_UNIT_QUANTILE, method="lower")
    is_faulty = medians > FAULTY_UNIT_DEVIATION_FACTOR * normal_median
    return np.repeat(is_faulty, row_counts)


@jit_kernel
def _compute_segment_medians(values: Floats, lengths: Ints) -> Floats:
    """Return the median of each consecutive segment of `values`, or 0 if it is too short."""
    medians = np.zeros(len(lengths))
    start = 0
    for segment, length in enumerate(lengths):
        if length >= MIN_UNIT_ROWS:
            medians[segment] = np.median(values[start : start + length])
        start += length
    return medians


def _compute_quantiles(values: Floats, weights: Floats, quantiles: tuple[float, ...]) -> Floats:
    """Return weighted quantiles of the ascending `values`."""
    cumulative_weights = np.cumsum(weights)
    indices = np.searchsorted(cumulative_weights, np.multiply(quantiles, cumulative_weights[-1]))
    return values[indices]
