"""Finds signals that leak the target: exact copies of it, and signals that are close to it."""

import numpy as np

from sigsift.batches import Floats, Ints, Values
from sigsift.selectors.filters.duplicates import is_increasing_function
from sigsift.selectors.numerics.spearman import MIN_CORRELATION_WINDOWS, RankedColumns
from sigsift.selectors.sketches.information import Dependence

# A close signal stays selectable and only causes a warning, so these err on the low side.
CLOSE_CORRELATION = 0.95
"""A signal with this rank correlation to a numeric target is close to it."""
CLOSE_ENTROPY_SHARE = 0.8
"""A signal that removes this share of the classes' entropy is close to the target."""


def find_numeric_target_copies(
    values: Values, ranks: RankedColumns, targets: Floats
) -> tuple[Ints, Ints]:
    """Return the signals that are the target in other units, and those that are only close to it.

    A conversion keeps the target's order exactly, even when it is rounded. A sensor has noise.
    """
    correlations = ranks.compute_correlation(RankedColumns(targets[:, None]))[:, 0]
    candidates = np.flatnonzero(np.abs(correlations) >= CLOSE_CORRELATION)
    is_copy = np.zeros(len(candidates), np.bool_)
    for index, signal in enumerate(candidates):
        aligned = values[:, signal] * np.sign(correlations[signal])
        is_copy[index] = is_increasing_function(aligned, targets)
    return candidates[is_copy], candidates[~is_copy]


def find_class_target_copies(
    values: Values, classes: Ints, joint_counts: Floats
) -> tuple[Ints, Ints]:
    """Return the signals that are the class under other codes, and those that are close to it.

    `joint_counts` is (signals, bins, classes). It covers every window, so it includes a warning
    lamp's single false alarm even when the sample in `values` does not.
    """
    has_pure_bins = ((joint_counts > 0).sum(axis=2) <= 1).all(axis=1)
    common_class_counts = (joint_counts.sum(axis=1) >= MIN_CORRELATION_WINDOWS).sum(axis=1)
    is_copy = has_pure_bins & (common_class_counts >= 2)
    for signal in np.flatnonzero(is_copy):
        is_copy[signal] = _has_one_value_per_class(values[:, signal], classes)
    is_close = Dependence.from_tables(joint_counts).uncertainty_coefficient >= CLOSE_ENTROPY_SHARE
    return np.flatnonzero(is_copy), np.flatnonzero(is_close & ~is_copy)


def _has_one_value_per_class(values: Values, classes: Ints) -> bool:
    pairs = np.unique(np.column_stack([classes, values])[~np.isnan(values)], axis=0)
    return len(pairs) == len(np.unique(pairs[:, 0]))
