"""Small numpy helpers for resizing, masking, hashing and stratified selection."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Hashes, Ints, Mask

T = TypeVar("T", bound=np.generic)

MAX_BLOCK_BYTES = 16 << 20
"""The largest temporary copy: small beside `memory_limit`, yet large enough to amortise a call."""

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
SPLITMIX64_GAMMA = np.uint64(0x9E3779B97F4A7C15)
SPLITMIX64_MULTIPLIER_1 = np.uint64(0xBF58476D1CE4E5B9)
SPLITMIX64_MULTIPLIER_2 = np.uint64(0x94D049BB133111EB)

SEED_SHIFT_BITS = 40
"""A seed takes the top 24 bits of the input, so different seeds hash disjoint ranges."""


def resize_array(array: NDArray[T], shape: tuple[int, ...], fill: Any = 0) -> NDArray[T]:
    """Return `array` truncated or padded to `shape`, with each kept element at its old index.

    >>> resize_array(np.array([[1, 2]]), (2, 1)).tolist()
    [[1], [0]]
    """
    if array.shape == shape:
        return array
    # `np.zeros` maps pages lazily, so unused capacity takes no memory.
    result = np.zeros(shape, array.dtype) if fill == 0 else np.full(shape, fill, array.dtype)
    overlap = tuple(slice(min(old, new)) for old, new in zip(array.shape, shape, strict=True))
    result[overlap] = array[overlap]
    return result


def indices_to_mask(size: int, indices: Iterable[int]) -> Mask:
    """Return a mask that is True at `indices`. An index outside `range(size)` is ignored.

    >>> indices_to_mask(3, {2, 0}).tolist()
    [True, False, True]
    """
    if not isinstance(indices, np.ndarray):
        indices = list(indices)
    return np.isin(np.arange(size), indices)


def split_into_blocks(count: int, item_bytes: int) -> Iterator[slice]:
    """Split `count` items into consecutive slices of at most `MAX_BLOCK_BYTES`, or of one item.

    >>> [(block.start, block.stop) for block in split_into_blocks(5, MAX_BLOCK_BYTES // 3)]
    [(0, 3), (3, 5)]
    """
    block_size = max(MAX_BLOCK_BYTES // max(item_bytes, 1), 1)
    return (slice(start, min(start + block_size, count)) for start in range(0, count, block_size))


def compact_arrays(is_kept: Mask, *arrays: NDArray[Any]) -> int:
    """Move the kept items of each array to its front, in place, and return their count.

    Items from the end fill the holes, so few are moved and the order is not preserved.
    """
    kept_count = int(is_kept.sum())
    destinations = np.flatnonzero(~is_kept[:kept_count])
    sources = kept_count + np.flatnonzero(is_kept[kept_count:])
    for array in arrays:
        for block in split_into_blocks(len(destinations), array[:1].nbytes):
            array[destinations[block]] = array[sources[block]]
    return kept_count


def hash_splitmix64(numbers: NDArray[np.integer], seed: int) -> Hashes:
    """Return the SplitMix64 hash of each number: random draws that do not depend on batching."""
    mixed = (numbers.astype(np.uint64) + np.uint64(seed << SEED_SHIFT_BITS)) * SPLITMIX64_GAMMA
    mixed = (mixed ^ (mixed >> np.uint64(30))) * SPLITMIX64_MULTIPLIER_1
    mixed = (mixed ^ (mixed >> np.uint64(27))) * SPLITMIX64_MULTIPLIER_2
    return mixed ^ (mixed >> np.uint64(31))


def compute_stratum_quota(strata: Ints, capacity: int) -> int:
    """Return the largest quota per stratum that keeps the total within `capacity`.

    The capacity that a small stratum does not use goes to the others.

    >>> compute_stratum_quota(np.array([0] * 50 + [1] * 2 + [2] * 50), capacity=12)
    5
    """
    sizes = np.sort(np.bincount(strata, minlength=1))
    remaining_capacity = capacity - (np.cumsum(sizes) - sizes)
    remaining_strata = np.arange(len(sizes), 0, -1)
    return int((remaining_capacity // remaining_strata).max())


def select_top_per_stratum(strata: Ints, priorities: Floats, quota: int) -> Mask:
    """Return which items are among the `quota` highest priorities of their stratum."""
    is_kept = np.ones(len(strata), np.bool_)
    for stratum in np.flatnonzero(np.bincount(strata) > quota):
        members = np.flatnonzero(strata == stratum)
        excess_count = len(members) - quota
        lowest = np.argpartition(priorities[members], excess_count - 1)[:excess_count]
        is_kept[members[lowest]] = False
    return is_kept
