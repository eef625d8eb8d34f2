"""Assigns groups of windows, such as units or time blocks, to cross-validation folds.

NFS imports this module, so it must depend on numpy alone.
"""

from collections.abc import Sequence

import numpy as np

from sigsift.batches import Floats, Ints


def assign_groups_to_folds(groups: Ints, fold_count: int, sort_keys: Sequence[Floats] = ()) -> Ints:
    """Return each window's fold. Whole groups are assigned round-robin, starting at fold 0.

    `groups` holds each window's group index. Groups are assigned in order of index, or in order of
    `sort_keys`, which hold one value for each group, with the primary key first. Sorting
    stratifies the folds, because groups with similar keys go to different folds.

    >>> groups = np.array([0, 0, 1, 2, 3])
    >>> assign_groups_to_folds(groups, fold_count=2).tolist()
    [0, 0, 1, 0, 1]
    >>> assign_groups_to_folds(groups, 2, sort_keys=[np.array([0.5, 0.1, 0.9, 0.2])]).tolist()
    [0, 0, 0, 1, 1]
    """
    if not sort_keys:
        return groups % fold_count
    group_ranks = np.lexsort(sort_keys[::-1]).argsort()
    return group_ranks[groups] % fold_count
