"""A hash table of fixed size that records at which index of the stream each row was counted.

It holds every row until it is full. Then it is a priority sample: a row's lifetime is drawn from
its hash, with a heavy tail, and a bucket keeps the rows that expire last. So it always holds nearly
all recent rows, and ever fewer of older ones.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Hashes
from sigsift.selectors.numerics.arrays import SPLITMIX64_GAMMA, SPLITMIX64_MULTIPLIER_1
from sigsift.selectors.numerics.jit import jit_inline, jit_kernel

History: TypeAlias = NDArray[np.uint32]
"""(buckets, 2, `BUCKET_SIZE`): each entry's tag, or 0 for none, and its row index as a float32."""

BUCKET_SIZE = 8
"""The entries in one 64-byte cache line."""
BUCKET_BYTES = 2 * BUCKET_SIZE * np.uint32().itemsize
MAX_LIFETIME_FACTOR = 2.0**16
"""The longest lifetime over the shortest. Their mean is 12 times the shortest."""
MIN_LIFETIME_BUCKETS = 0.5
"""The shortest lifetime, in rows for each bucket. Unexpired rows then fill 6 entries of 8."""

NOT_FOUND = -1.0
HAS_DATA_BIT = np.uint64(1)

_TAG_RANGE = 2.0**32
_MURMUR3_MULTIPLIER = np.uint32(0x85EBCA6B)
_HALF_BITS = np.uint64(32)


def create_history(bucket_count: int) -> History:
    """Return an empty table."""
    return np.zeros((bucket_count, 2, BUCKET_SIZE), np.uint32)


@jit_kernel
def compute_fingerprints(
    values: NDArray[np.floating], units: Hashes, times: Floats, targets: Floats
) -> Hashes:
    """Hash each row. `HAS_DATA_BIT` says whether it has a reading or a label.

    Missing values add nothing, so a new signal changes no earlier hash.
    """
    fingerprints = np.zeros(len(values), np.uint64)
    time_bits = times.view(np.uint64)
    target_bits = targets.view(np.uint64)
    for row, readings in enumerate(values):
        total = np.uint64(0) if np.isnan(targets[row]) else _mix_bits(~target_bits[row])
        for signal in range(len(readings)):
            odd_factor = np.uint32(np.uint32(2 * signal + 1) * _MURMUR3_MULTIPLIER)
            bits = np.float64(readings[signal]).view(np.uint64)
            folded_bits = np.uint32(bits ^ (bits >> _HALF_BITS))
            term = np.uint64(np.uint32(folded_bits ^ odd_factor)) * np.uint64(odd_factor)
            total += np.uint64(0) if np.isnan(readings[signal]) else term
        mixed = _mix_bits(total + _mix_bits(~time_bits[row] ^ units[row]))
        fingerprints[row] = mixed | HAS_DATA_BIT if total else mixed & ~HAS_DATA_BIT
    return fingerprints


@jit_inline
def find_row(history: History, fingerprint: np.uint64) -> float:
    """Return the index at which this row was inserted, or `NOT_FOUND`."""
    bucket, tag = _split_fingerprint(history, fingerprint)
    for entry in range(BUCKET_SIZE):
        if history[bucket, 0, entry] == tag:
            return float(np.uint32(history[bucket, 1, entry]).view(np.float32))
    return NOT_FOUND


@jit_inline
def would_retain_row(history: History, fingerprint: np.uint64, row_index: float) -> bool:
    """Return whether the table would still hold this row, had it come at `row_index` or later."""
    bucket, tag = _split_fingerprint(history, fingerprint)
    _, earliest_expiry = _find_earliest_expiry(history, bucket)
    return _compute_expiry(history, tag, row_index) > earliest_expiry


@jit_inline
def insert_row(history: History, fingerprint: np.uint64, row_index: int) -> None:
    """Replace the entry of the row's bucket that expires first, unless the row expires sooner."""
    bucket, tag = _split_fingerprint(history, fingerprint)
    entry, earliest_expiry = _find_earliest_expiry(history, bucket)
    rounded_index = np.float32(row_index)
    if _compute_expiry(history, tag, float(rounded_index)) > earliest_expiry:
        history[bucket, 0, entry] = tag
        history[bucket, 1, entry] = np.float32(rounded_index).view(np.uint32)


@jit_inline
def _split_fingerprint(history: History, fingerprint: np.uint64) -> tuple[int, np.uint32]:
    """Return the row's bucket and its tag, which `HAS_DATA_BIT` keeps from being 0."""
    bucket = ((fingerprint >> _HALF_BITS) * np.uint64(len(history))) >> _HALF_BITS
    return int(bucket), np.uint32(fingerprint)


@jit_inline
def _find_earliest_expiry(history: History, bucket: int) -> tuple[int, float]:
    """Return the entry that expires first, and when. An empty one has always expired."""
    earliest_entry = 0
    earliest_expiry = np.inf
    for entry in range(BUCKET_SIZE):
        tag = history[bucket, 0, entry]
        if not tag:
            return entry, -np.inf
        row_index = float(np.uint32(history[bucket, 1, entry]).view(np.float32))
        expiry = _compute_expiry(history, tag, row_index)
        earliest_entry = entry if expiry < earliest_expiry else earliest_entry
        earliest_expiry = min(expiry, earliest_expiry)
    return earliest_entry, earliest_expiry


@jit_inline
def _compute_expiry(history: History, tag: np.uint32, row_index: float) -> float:
    lifetime_factor = min(_TAG_RANGE / float(tag), MAX_LIFETIME_FACTOR)
    return row_index + MIN_LIFETIME_BUCKETS * len(history) * lifetime_factor


@jit_inline
def _mix_bits(bits: np.uint64) -> np.uint64:
    mixed = (bits ^ (bits >> _HALF_BITS)) * SPLITMIX64_GAMMA
    mixed = (mixed ^ (mixed >> _HALF_BITS)) * SPLITMIX64_MULTIPLIER_1
    return mixed ^ (mixed >> _HALF_BITS)
