"""Counts binned features jointly with the target, and with each other.

Counts are float64, because adding 1 to a float32 has no effect from 2^24 on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigsift.batches import Codes, Floats, Ints, Mask, StateDict
from sigsift.selectors.numerics.arrays import resize_array
from sigsift.selectors.numerics.transpose import LazyTranspose
from sigsift.selectors.sketches.counting import count_pairs, count_windows
from sigsift.selectors.sketches.discretizer import BIN_COUNT, SKIPPED_BIN
from sigsift.selectors.sketches.folds import FOLD_COUNT

CODE_COUNT = SKIPPED_BIN + 1
MERGED_CODE_COUNT = BIN_COUNT // 2 + 2
"""Neighbouring bins are merged in twos. The missing and skipped bins stay separate."""


@dataclass(frozen=True)
class BinnedWindows:
    """Windows in the form that the tables count."""

    codes: Codes
    """(windows, features): the bin of every feature of every signal."""
    outcomes: Ints
    """The class, or the bin of a numeric target."""
    weights: Floats
    folds: Ints

    @classmethod
    def concatenate(cls, batches: list["BinnedWindows"]) -> "BinnedWindows":
        """Return the windows of all `batches`, in order."""
        if len(batches) == 1:
            return batches[0]
        return cls(
            codes=np.concatenate([batch.codes for batch in batches]),
            outcomes=np.concatenate([batch.outcomes for batch in batches]),
            weights=np.concatenate([batch.weights for batch in batches]),
            folds=np.concatenate([batch.folds for batch in batches]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def columns(self) -> LazyTranspose[np.uint8]:
        """The codes as (features, windows). A feature is transposed when it is first loaded."""
        return LazyTranspose(self.codes)


@dataclass(frozen=True)
class ReservoirView(BinnedWindows):
    """The reservoir's windows, oldest first. To avoid a copy, `codes` stays in slot order."""

    slots: Ints
    """Each window's row in `codes`."""

    @cached_property
    def columns(self) -> LazyTranspose[np.uint8]:
        return LazyTranspose(self.codes, self.slots)


class TargetTables:
    """A table of (fold, bin, outcome) for every feature.

    An extra, last fold holds the windows in the gaps between time blocks.
    """

    def __init__(self) -> None:
        self.counts: Floats = np.zeros((0, FOLD_COUNT + 1, CODE_COUNT, 1))

    def resize_tables(self, feature_count: int, outcome_count: int) -> None:
        """Resize for this many features and outcomes, keeping the counts."""
        shape = (feature_count, FOLD_COUNT + 1, CODE_COUNT, outcome_count)
        self.counts = resize_array(self.counts, shape)

    def update(self, binned: BinnedWindows, features: Ints | None = None) -> None:
        """Add `binned` to the tables of `features`, or to all."""
        if features is None:
            features = np.arange(len(self.counts))
        outcome_count = self.counts.shape[-1]
        base_cells = binned.folds * CODE_COUNT * outcome_count + binned.outcomes
        count_windows(
            tables=self.counts.reshape(len(self.counts), -1),
            table_indices=features,
            columns=binned.columns.load_columns(features),
            features=features,
            layout=(outcome_count, False),
            base_cells=base_cells.astype(np.uint16),
            weights=binned.weights,
        )

    def recount_features(self, binned: BinnedWindows, features: Ints) -> None:
        """Replace the tables of `features` by the counts of `binned`."""
        self.counts[features] = 0
        self.update(binned, features)

    def get_joint_counts(self, features: Ints | slice = slice(None)) -> Floats:
        """Return (features, bins, outcomes), summed over folds and without the skipped bin."""
        return np.einsum("fkby->fby", self.counts[features, :, :SKIPPED_BIN])


class PairTables:
    """A table of (bin, bin, outcome) for each tracked pair of features, up to `max_bytes`.

    With `merge_bins`, the 16 bins are merged into 8, and the third axis is the outcome. Otherwise
    all bins are kept, and the third axis has length 1.
    """

    def __init__(self, merge_bins: bool, max_bytes: int) -> None:
        self._is_merged = merge_bins
        self._max_bytes = max_bytes
        code_count = MERGED_CODE_COUNT if merge_bins else CODE_COUNT
        self.counts: Floats = np.zeros((0, code_count, code_count, 1))
        self.pairs: Ints = np.zeros((0, 2), np.int64)
        """The feature indices of each table, least recently tracked first."""

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def capacity(self) -> int:
        """How many tables fit in `max_bytes`, and at least 1."""
        return self._compute_capacity(self.counts.shape[-1])

    def resize_tables(self, outcome_count: int) -> None:
        """Resize for this many outcomes, evicting the oldest tables that no longer fit."""
        if not self._is_merged:
            outcome_count = 1
        capacity = self._compute_capacity(outcome_count)
        if len(self) > capacity:
            self.pairs = self.pairs[-capacity:]
            self.counts = self.counts[-capacity:].copy()
        self.counts = resize_array(self.counts, (*self.counts.shape[:3], outcome_count))

    def update(self, binned: BinnedWindows) -> None:
        """Add `binned` to every tracked table."""
        self._add_windows(self.counts, self.pairs, binned)

    def get_tables(self, pairs: Ints, get_windows: Callable[[], BinnedWindows]) -> Floats:
        """Return the tables of `pairs`.

        An untracked pair is counted from `get_windows()`, and stays untracked.
        """
        indices = self._find_pairs(pairs)
        is_untracked = indices < 0
        if not is_untracked.any():
            return self.counts[indices]
        new_tables = np.zeros((is_untracked.sum(), *self.counts.shape[1:]))
        self._add_windows(new_tables, pairs[is_untracked], get_windows())
        if is_untracked.all():
            return new_tables
        tables = self.counts[indices]
        tables[is_untracked] = new_tables
        return tables

    def track_pairs(self, pairs: Ints, tables: Floats) -> None:
        """Track `pairs`, starting from `tables`. At capacity, the oldest pairs are evicted."""
        indices = self._find_pairs(pairs)
        other_indices = np.setdiff1d(np.arange(len(self)), indices)
        pairs = pairs[-self.capacity :]
        tables = tables[-self.capacity :]
        evicted_count = max(len(other_indices) + len(pairs) - self.capacity, 0)
        # Two steps, so that the old array is freed before the new one is allocated.
        self._retain_tables(other_indices[evicted_count:])
        self.pairs = np.concatenate([self.pairs, pairs])
        self.counts = np.concatenate([self.counts, tables])

    def untrack_features(self, is_feature_dropped: Mask) -> None:
        """Stop tracking every pair that has one of these features."""
        is_dropped = is_feature_dropped[self.pairs].any(axis=1)
        self._retain_tables(np.flatnonzero(~is_dropped))

    def _retain_tables(self, indices: Ints) -> None:
        self.pairs = self.pairs[indices]
        self.counts = self.counts[indices]

    def _compute_capacity(self, outcome_count: int) -> int:
        table_bytes = self.counts.itemsize * int(self.counts.shape[1]) ** 2 * outcome_count
        return max(self._max_bytes // table_bytes, 1)

    def _find_pairs(self, pairs: Ints) -> Ints:
        """Return the index of each pair's table, or -1 if it is not tracked."""
        # The sentinel sorts first, so every search finds a key at or below the requested one.
        tracked_keys = np.append(_pack_pairs(self.pairs), -1)
        requested_keys = _pack_pairs(pairs)
        order = np.argsort(tracked_keys)
        indices = order[np.searchsorted(tracked_keys, requested_keys, "right", order) - 1]
        return np.where(tracked_keys[indices] == requested_keys, indices, -1)

    def _add_windows(self, tables: Floats, pairs: Ints, binned: BinnedWindows) -> None:
        if not len(pairs):
            return
        outcomes = binned.outcomes if self._is_merged else np.zeros_like(binned.outcomes)
        columns = binned.columns.load_columns(pairs)
        count_pairs(tables, pairs, columns, self._is_merged, outcomes, binned.weights)

    def state_dict(self) -> StateDict:
        return {"pairs": self.pairs, "counts": self.counts}

    def load_state_dict(self, state: StateDict) -> None:
        self.pairs = state["pairs"]
        self.counts = state["counts"]
        self.resize_tables(self.counts.shape[-1])  # `max_bytes` may have been reduced.


def _pack_pairs(pairs: Ints) -> Ints:
    """Return one sortable integer for each pair."""
    return (pairs[:, 0] << 32) | pairs[:, 1]
