"""Assigns windows to folds, so that each ensemble member is evaluated on groups held out from it.

Measured on training windows, importance would favor the signals that only identify the unit.
"""

import numpy as np

from sigsift.batches import Floats, Ints
from sigsift.selectors.numerics.group_folds import assign_groups_to_folds

FOLD_COUNT = 3
"""Member m holds out fold m % FOLD_COUNT. The CPU's three members thus cover every window."""

NO_FOLD = -1
"""The fold of a window that every member trains on."""


def assign_folds(groups: Ints, targets: Floats, sampling_weights: Floats) -> Ints:
    """Return the fold of each window, keeping each group whole and stratifying the groups.

    Groups are sorted by their rarest class (the highest sampling weight), then by mean target,
    and assigned round-robin. With fewer groups than folds, the folds are contiguous blocks.

    >>> assign_folds(np.arange(6), np.array([0, 1, 2, 0, 1, 2]), sampling_weights=np.ones(6))
    array([0, 2, 1, 1, 0, 2])
    """
    _, group_indices, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(group_sizes) < FOLD_COUNT:
        return np.arange(len(groups)) * FOLD_COUNT // len(groups)
    max_weights = np.zeros(len(group_sizes))
    np.maximum.at(max_weights, group_indices, sampling_weights)
    mean_targets = np.bincount(group_indices, targets) / group_sizes
    return assign_groups_to_folds(group_indices, FOLD_COUNT, sort_keys=[max_weights, mean_targets])
