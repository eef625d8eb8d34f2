"""Bounds each unit's weight within each class, so that no single unit decides a selection.

A unit with a stuck label can hold most of a rare class although it sends few of the records, and a
unit with a backlog can hold most of every class.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, Mask, StateDict

MAX_WEIGHT_RATIO = 3.0
"""A unit counts for at most this many times the mean of its class's units. Trips and lifetimes
commonly differ that much, and a class of up to three units is left as it is."""
MIN_REWEIGHTED_SHARE = 0.05
"""New scales replace the current ones if they move this share of some class's weight. Smaller
changes are ignored, because every table must be recounted from the reservoir."""
MIN_SCALE_CHANGE = 10
"""They also replace them if some unit's scale changes by this factor, as when its label sticks."""
MIN_STUCK_WINDOWS = 32
"""A label that is constant in fewer of a unit's windows may be so by chance."""
MAX_STUCK_UNIT_SHARE = 0.05
"""If more of the units than this have a constant label, that is normal for the target."""
STUCK_UNIT_SCALE = 0.01
"""A unit with a stuck label is ignored in effect. A scale of 0 could empty a class."""


@dataclass(frozen=True)
class UnitScales:
    """The factor by which the windows of each over-represented unit and class are multiplied."""

    keys: Hashes = field(default_factory=lambda: np.zeros(0, np.uint64))
    """The sorted keys of the units and classes whose scale is below 1."""
    scales: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def from_windows(cls, units: Hashes, classes: Ints, weights: Floats, targets: Floats) -> Self:
        """Return the scales that bring every unit of these windows within its bound.

        The further a unit exceeds the bound, the more likely it is faulty, so its weight falls
        from the bound to that of an average unit.

        >>> units = np.arange(10, dtype=np.uint64)
        >>> weights = np.array([1.0] * 9 + [1000.0])
        >>> scales = UnitScales.from_windows(units, np.zeros(10, int), weights, np.zeros(10))
        >>> bounded = weights * scales.get_scales(units, np.zeros(10, int))
        >>> bounded[-2:].round(2).tolist()
        [1.0, 1.29]
        """
        keys, first_windows, indices = np.unique(
            _compute_keys(units, classes), return_index=True, return_inverse=True
        )
        totals = np.bincount(indices, weights)
        key_classes = classes[first_windows]
        scales = np.ones(len(keys))
        for class_index in np.unique(key_classes):
            is_member = key_classes == class_index
            class_totals = totals[is_member]
            bound = _compute_weight_bound(class_totals)
            limits = np.maximum(bound**2 / class_totals, bound / MAX_WEIGHT_RATIO)
            scales[is_member] = np.minimum(limits / class_totals, 1)
        scales[_find_stuck_windows(units, targets)[first_windows]] *= STUCK_UNIT_SCALE
        return cls(keys[scales < 1], scales[scales < 1])

    def get_scales(self, units: Hashes, classes: Ints) -> Floats:
        """Return each window's scale, which is 1 unless its unit is over-represented."""
        if not len(self.keys):
            return np.ones(len(units))
        keys = _compute_keys(units, classes)
        indices = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, self.scales[indices], 1.0)

    def differs_from(
        self, other: "UnitScales", units: Hashes, classes: Ints, weights: Floats
    ) -> bool:
        """Return whether `other` weights these windows materially differently."""
        scaled = weights * self.get_scales(units, classes)
        other_scaled = weights * other.get_scales(units, classes)
        if np.abs(np.log(scaled / other_scaled)).max() > np.log(MIN_SCALE_CHANGE):
            return True
        changes = np.abs(scaled - other_scaled)
        class_changes = np.bincount(classes, changes)
        return bool((class_changes > MIN_REWEIGHTED_SHARE * np.bincount(classes, scaled)).any())

    def state_dict(self) -> StateDict:
        return {"keys": self.keys, "scales": self.scales}


def _compute_keys(units: Hashes, classes: Ints) -> Hashes:
    """Combine a unit's hash and a class. Hashes are sparse, so the sums do not collide."""
    return units + classes.astype(np.uint64)


def _compute_weight_bound(totals: Floats) -> float:
    """Return the bound that is `MAX_WEIGHT_RATIO` times the mean of `totals` clipped to it."""
    descending = np.sort(totals)[::-1]
    clipped_counts = np.arange(np.ceil(len(totals) / MAX_WEIGHT_RATIO).astype(int))
    unclipped_sums = np.cumsum(descending[::-1])[::-1][clipped_counts]
    bounds = MAX_WEIGHT_RATIO * unclipped_sums / (len(totals) - MAX_WEIGHT_RATIO * clipped_counts)
    return float(bounds.min())


def _find_stuck_windows(units: Hashes, targets: Floats) -> Mask:
    """Return the windows of units whose label is constant, if it varies in nearly all others."""
    _, first_windows, indices, counts = np.unique_all(units)
    varies = np.bincount(indices, targets != targets[first_windows][indices]) > 0
    is_stuck = ~varies & (counts >= MIN_STUCK_WINDOWS)
    if np.count_nonzero(is_stuck) > MAX_STUCK_UNIT_SHARE * np.count_nonzero(varies):
        return np.zeros(len(units), np.bool_)
    return is_stuck[indices]
