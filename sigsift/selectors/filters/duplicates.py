"""Finds signals that are copies of each other: one reading rescaled, negated or slightly noisy."""

from collections.abc import Callable

import numpy as np

from sigsift.batches import Floats, Mask, Values
from sigsift.selectors.numerics.spearman import RankedColumns

# All correlations are Spearman's, so any monotonic conversion of a reading correlates fully.
DUPLICATE_CORRELATION = 0.99
"""Two signals this correlated are duplicates. A lower value would merge distinct sensors."""
MIN_CORRELATION_WITH_DROPOUTS = 0.7
"""Dropouts lower the correlation of a copy. Pairs down to this one get the slower, exact test."""
EXACT_CORRELATION = 0.999
"""The exact test requires this of the fresh readings. It allows only for ties from rounding."""
PARTIAL_OVERLAP_CORRELATION = 0.9
"""The requirement for a signal that fewer units send. Its ranks are among other windows than those
of its copy, so they do not match exactly."""
MAX_PARTIAL_OVERLAP_SHARE = 0.8
"""A signal with under this share of the other's readings counts as sent by fewer units."""
ORDER_TOLERANCE_DEVIATIONS = 1e-4
"""A value is in order if it is within this many standard deviations of its sorted position's."""
MAX_OUT_OF_ORDER_FRACTION = 0.01
"""A monotonic function may have this fraction of its values out of order, to allow for glitches."""


def find_duplicate_signals(
    last_steps: Values, correlation: Values, get_windows: Callable[[], Values]
) -> Mask:
    """Return (signals, signals): which pairs are copies of one reading.

    `last_steps` is (windows, 2, signals), and `correlation` is that of the second of those steps,
    with a diagonal of 0. `get_windows` returns the whole windows, and is called only if a pair is
    highly correlated.
    """
    is_duplicate: Mask = np.abs(correlation) >= DUPLICATE_CORRELATION
    signals = np.flatnonzero(is_duplicate.any(axis=0))
    if len(signals):
        pairs = np.ix_(signals, signals)
        windows = get_windows().take(signals, axis=2)
        is_duplicate[pairs] &= _are_extremes_correlated(windows, is_positive=correlation[pairs] > 0)
    is_candidate = (np.abs(correlation) >= MIN_CORRELATION_WITH_DROPOUTS) & ~is_duplicate
    return is_duplicate | _find_copies_with_dropouts(last_steps, is_candidate)


def is_increasing_function(values: Values, reference: Values | Floats) -> bool:
    """Return whether `values` never decrease as `reference` increases. NaN values are ignored."""
    is_present = ~np.isnan(values)
    present = values[is_present].astype(np.float64)
    in_reference_order = present[np.lexsort((present, reference[is_present]))]
    displacements = np.abs(in_reference_order - np.sort(present))
    is_out_of_order = displacements > ORDER_TOLERANCE_DEVIATIONS * present.std()
    return bool(np.mean(is_out_of_order) < MAX_OUT_OF_ORDER_FRACTION)


def _are_extremes_correlated(windows: Values, is_positive: Mask) -> Mask:
    """Return which pairs of signals also correlate in their windows' minima and maxima.

    An operating point that moves every sensor makes all values correlate. The extremes of windows
    mostly come from the same operating point, so they still distinguish the sensors.
    """
    minima = RankedColumns(np.fmin.reduce(windows, axis=1))
    maxima = RankedColumns(np.fmax.reduce(windows, axis=1))
    direct = np.minimum(minima.compute_correlation(), maxima.compute_correlation())
    # Negation swaps the minimum and the maximum.
    crossed = minima.compute_correlation(maxima)
    negated = -np.maximum(crossed, crossed.T)
    return np.where(is_positive, direct, negated) >= DUPLICATE_CORRELATION


def _find_copies_with_dropouts(last_steps: Values, is_candidate: Mask) -> Mask:
    """Return which candidate pairs are exact copies at the steps where both have changed.

    A forward-filled value differs from that of the other copy, so unchanged values are ignored.
    """
    signals = np.flatnonzero(is_candidate.any(axis=0))
    previous = last_steps[:, 0, signals]
    last = last_steps[:, 1, signals]
    fresh = np.where(last != previous, last, np.nan)
    correlation = RankedColumns(fresh).compute_correlation()
    reading_counts = np.count_nonzero(~np.isnan(last), axis=0)
    is_sparser = reading_counts[:, None] < MAX_PARTIAL_OVERLAP_SHARE * reading_counts
    is_partial = is_sparser | is_sparser.T
    min_correlation = np.where(is_partial, PARTIAL_OVERLAP_CORRELATION, EXACT_CORRELATION)
    is_exact = np.triu(np.abs(correlation) >= min_correlation)
    is_copy = np.zeros_like(is_candidate)
    for first, second in np.argwhere(is_exact & is_candidate[np.ix_(signals, signals)]):
        has_reference = ~np.isnan(fresh[:, second])
        values = fresh[has_reference, first] * np.sign(correlation[first, second])
        reference = fresh[has_reference, second]
        is_copy[signals[first], signals[second]] = is_increasing_function(values, reference)
    return is_copy | is_copy.T
