"""Assigns streaming windows to folds: by unit, or by time block if there are too few units.

The windows of one unit are not independent. A random walk or an odometer predicts its own unit's
target well and another's not at all, so significance is only tested across units or blocks.

A fold follows from a window's unit hash and step alone, because a stream's units are not known in
advance. `numerics.group_folds` assigns the groups of a finished sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Hashes, Ints, Mask
from sigsift.selectors.results import GroupKind

FOLD_COUNT = 5
"""More folds estimate the error of a gain better, and each adds a copy of the target tables."""
NO_BLOCK = -1
MIN_COMMON_CLASS_WINDOWS = 10
"""A class with fewer windows, two a fold, is treated as a stray label."""
MAX_STRAY_SHARE = 0.01
"""A class with more than this share of the windows is never stray, however few labels there are."""
MIN_UNIT_COUNT = 8
"""Folds by unit require this many units. With fewer, hashing often leaves most folds empty."""
MIN_UNITS_PER_CLASS = 5
"""Folds by unit also require most classes to occur in this many units: one a fold on average."""
MAX_SIMILAR_BLOCK_RATIO = 1.5
"""Block lengths within this ratio do not justify a recount of the tables."""
MAX_GAP_DIVISOR = 3
"""The gap takes at most a third of a block, so that short blocks keep most of their windows."""


@dataclass(frozen=True)
class FoldScheme:
    """The rule that maps a window to a fold. The default holds out whole units."""

    block_steps: int = 0
    """The steps in a time block, or 0 to hold out whole units."""
    gap_steps: int = 0
    """The steps at the start of each block whose windows overlap the previous block."""

    @classmethod
    def from_windows(cls, units: Hashes, steps: Ints, classes: Ints, window_steps: int) -> Self:
        """Choose folds by unit if these windows have enough units, and time blocks otherwise."""
        is_common = is_common_class(classes)
        if is_common.any():
            units = units[is_common]
            steps = steps[is_common]
            classes = classes[is_common]
        distinct_units, unit_indices = np.unique(units, return_inverse=True)
        unit_count = len(distinct_units)
        # An episode is the windows of one class in one unit.
        episodes, episode_indices = np.unique(
            classes * unit_count + unit_indices, return_inverse=True
        )
        units_per_class = np.bincount(episodes // unit_count)
        if unit_count >= MIN_UNIT_COUNT and _are_classes_widespread(units_per_class):
            return cls()

        span = float(np.median(_compute_spans(unit_indices, steps)))
        if unit_count < MIN_UNIT_COUNT:
            # A class that occurs as one short episode must still reach every fold.
            episode_spans = _compute_spans(episode_indices, steps)
            class_spans = [np.median(episode_spans[classes == each]) for each in np.unique(classes)]
            class_span = float(np.quantile(class_spans, 0.5, method="lower"))
            span = min(span, max(class_span, FOLD_COUNT * window_steps))
        block_steps = int(span) // FOLD_COUNT + 1
        return cls(block_steps, gap_steps=min(window_steps - 1, block_steps // MAX_GAP_DIVISOR))

    @property
    def by_unit(self) -> bool:
        return self.block_steps == 0

    @property
    def group_kind(self) -> GroupKind:
        return "units" if self.by_unit else "time_blocks"

    def is_similar_to(self, other: "FoldScheme") -> bool:
        """Return whether both hold out units, or time blocks of about the same length."""
        shorter, longer = sorted([self.block_steps, other.block_steps])
        return longer <= MAX_SIMILAR_BLOCK_RATIO * shorter

    def get_time_blocks(self, steps: Ints) -> Ints:
        """Return each window's block within its unit, or `NO_BLOCK` for a window in a gap."""
        if self.by_unit:
            return np.zeros_like(steps)
        blocks, offsets = np.divmod(steps - 1, self.block_steps)
        is_in_gap = (offsets < self.gap_steps) & (blocks > 0)
        return np.where(is_in_gap, NO_BLOCK, blocks)

    def assign_folds(self, units: Hashes, steps: Ints) -> Ints:
        """Return each window's fold, or `FOLD_COUNT` for a window in a gap."""
        blocks = self.get_time_blocks(steps)
        unit_folds = (units % FOLD_COUNT).astype(np.int64)
        return np.where(blocks < 0, FOLD_COUNT, (unit_folds + blocks) % FOLD_COUNT)


def is_common_class(classes: Ints) -> Mask:
    """Return which windows are of a class that is too frequent to be a stray label."""
    min_windows = np.clip(MAX_STRAY_SHARE * len(classes), 2, MIN_COMMON_CLASS_WINDOWS)
    return np.bincount(classes)[classes] >= min_windows


def _are_classes_widespread(units_per_class: Ints) -> bool:
    """Return whether half of the classes, and at least two of several, occur in enough units."""
    class_count = int(np.count_nonzero(units_per_class))
    widespread_count = int(np.count_nonzero(units_per_class >= MIN_UNITS_PER_CLASS))
    return widespread_count >= class_count / 2 and widespread_count >= min(class_count, 2)


def _compute_spans(groups: Ints, steps: Ints) -> Ints:
    """Return, for each window, the steps between the first and last window of its group."""
    group_count = groups.max() + 1
    first_steps = np.full(group_count, steps.max())
    last_steps = np.zeros(group_count, np.int64)
    np.minimum.at(first_steps, groups, steps)
    np.maximum.at(last_steps, groups, steps)
    return (last_steps - first_steps)[groups]
