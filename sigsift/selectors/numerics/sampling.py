"""Downsamples windows deterministically, by hash.

Classes share the capacity equally and get at least one window each, so a rare class is kept whole.
"""

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Ints, Mask, WindowSample
from sigsift.selectors.numerics.arrays import (
    compute_stratum_quota,
    hash_splitmix64,
    select_top_per_stratum,
)


def choose_stratified_subset(sample: WindowSample, capacity: int) -> Mask:
    """Return which windows of `sample` to keep. A numeric target is a single stratum."""
    if sample.class_count:
        strata = sample.targets.astype(np.int64)
    else:
        strata = np.zeros(len(sample), np.int64)
    return choose_by_hash(strata, np.arange(len(sample)), capacity)


def choose_by_hash(strata: Ints, keys: NDArray[np.integer], capacity: int) -> Mask:
    """Return which items to keep: in each stratum, those whose `keys` have the highest hashes."""
    priorities = hash_splitmix64(keys, seed=0).astype(np.float64)
    quota = max(compute_stratum_quota(strata, capacity), 1)
    return select_top_per_stratum(strata, priorities, quota)
