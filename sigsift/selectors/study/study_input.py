"""Defines the input of a study, and draws its sample from the reservoir."""

from dataclasses import dataclass, replace

import numpy as np

from sigsift.batches import Codes, Floats, Ints, Mask, StateDict, WindowSample
from sigsift.selectors.config import SelectionConfig, StudyOptions
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.numerics.sampling import choose_stratified_subset
from sigsift.selectors.numerics.transpose import transpose_rows
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.results import GroupKind
from sigsift.selectors.sketches.folds import FOLD_COUNT, is_common_class
from sigsift.selectors.sketches.reservoir import Entries
from sigsift.selectors.sketches.sketch import Sketch

MIN_STUDY_WINDOWS = 50
"""The smallest sample. A tree then trains on 30 windows, enough for a dozen small leaves."""
MIN_DOWNSAMPLED_WINDOWS = 200
"""A study is not made smaller than this after a failure, because that would save nothing."""
MAX_STUDY_WINDOWS = 8192
"""The largest sample, half of a full reservoir. It bounds a study's time and memory."""
MIN_GROUP_COUNT = FOLD_COUNT - 1
"""A tree holds out two folds, so this leaves it at least two groups to train on."""
WINDOW_LENGTH_QUANTILE = 0.75
"""A study uses the longest window length that at least a quarter of the windows have filled."""
WINSORIZE_QUANTILES = (0.01, 0.99)
"""A numeric target is clipped to three times this range, so only extreme outliers change."""
MAX_TARGET_MAGNITUDE = 1e100
"""Keeps the squares of targets finite."""


@dataclass(frozen=True)
class StudyInput:
    """All that a study reads. It shares no memory with the selector.

    A signal's index is its column in `sample`.
    """

    sample: WindowSample
    codes: Codes
    """The sample's bins, as (signals, features, windows)."""
    held_out: GroupKind
    config: SelectionConfig
    nfs_config: NfsConfig
    nfs_state: StateDict
    """The previous study's NFS weights, or empty."""
    options: StudyOptions
    constraints: SelectionConstraints
    admissible: Mask
    """The signals that pass the filters."""
    eligible: Mask
    """The admissible signals that are significant in the sketch."""
    marginal: Mask
    """The signals whose significance may be due to chance."""
    duplicates: Mask
    """(signals, signals): the pairs that are copies of one reading."""
    rankings: dict[str, list[int]]
    """The sketch's ranking by each criterion."""
    pinned: list[int] | None
    """The sketch's selection if `method` is `mrmr` or `cmim`. A study can only truncate it."""
    published: list[int]
    """The published set if the study should prefer it, and otherwise empty."""
    window_count: int
    """How many windows the selector had counted."""


def draw_sample(sketch: Sketch) -> tuple[WindowSample, Codes] | None:
    """Return full windows from the reservoir and their bins, ordered by group and then by time.

    Returns None if the reservoir cannot support a study.
    """
    reservoir = sketch.reservoir
    if len(reservoir) < MIN_STUDY_WINDOWS or not sketch.can_test_significance:
        return None
    length = _choose_window_length(sketch)
    slots = _draw_usable_slots(sketch, length)
    if len(slots) < MIN_STUDY_WINDOWS or length < 2:
        return None
    entries = reservoir.entries[slots]
    groups = _assign_groups(sketch, entries)
    labels, classes = np.unique(entries["target"], return_inverse=True)
    if len(labels) < 2 or groups[-1] + 1 < MIN_GROUP_COUNT:
        return None
    sample = WindowSample(
        names=sketch.names,
        values=reservoir.values[slots, -length:],
        targets=_winsorize(entries["target"]) if sketch.is_number else classes.astype(np.float64),
        class_count=0 if sketch.is_number else len(labels),
        groups=groups,
        labels=() if sketch.is_number else tuple(labels.tolist()),
    )
    codes = transpose_rows(reservoir.codes.reshape(len(reservoir), -1), slots)
    return sample, codes.reshape(len(sketch.names), -1, len(slots))


def downsample_study_input(study_input: StudyInput, size_fraction: float) -> StudyInput:
    """Return `study_input` with this fraction of its windows, if it has more than a few."""
    sample = study_input.sample
    capacity = max(int(size_fraction * len(sample)), MIN_DOWNSAMPLED_WINDOWS)
    if capacity >= len(sample):
        return study_input
    is_kept = choose_stratified_subset(sample, capacity)
    sample = sample[is_kept]
    _, groups = np.unique(sample.groups, return_inverse=True)
    codes = np.ascontiguousarray(study_input.codes[:, :, is_kept])
    return replace(study_input, sample=replace(sample, groups=groups), codes=codes)


def _choose_window_length(sketch: Sketch) -> int:
    """Return the longest window length, or a shorter one if most units have too few steps."""
    max_length = int(np.quantile(sketch.reservoir.entries["filled"], WINDOW_LENGTH_QUANTILE))
    lengths = [length for length in sketch.features.lengths if length <= max_length]
    return max(lengths, default=max_length)


def _draw_usable_slots(sketch: Sketch, length: int) -> Ints:
    """Draw windows that are full, inside a time block and of a common class, by unit and step.

    If the fleet has applied a selection, they are drawn from the units that still send everything.
    """
    entries = sketch.reservoir.entries
    is_usable = entries["filled"] >= length
    is_usable &= sketch.folds.get_time_blocks(entries["step"]) >= 0
    is_reference = sketch.find_senders().find_reference_windows()
    if np.count_nonzero(is_usable & is_reference) >= MIN_STUDY_WINDOWS:
        is_usable &= is_reference
    is_usable[is_usable] = is_common_class(entries["stratum"][is_usable])
    slots = sketch.reservoir.draw_slots(MAX_STUDY_WINDOWS, among=is_usable)
    return slots[np.lexsort((entries["step"][slots], entries["unit"][slots]))]


def _assign_groups(sketch: Sketch, entries: Entries) -> Ints:
    """Number the runs of sorted `entries` that share a unit and a time block."""
    time_blocks = sketch.folds.get_time_blocks(entries["step"])
    keys = np.column_stack([entries["unit"].view(np.int64), time_blocks])
    starts_group = np.diff(keys, axis=0, prepend=keys[:1]).any(axis=1)
    return np.cumsum(starts_group).astype(np.int64)


def _winsorize(targets: Floats) -> Floats:
    """Clip extreme outliers. One sentinel value would otherwise dominate the squared error."""
    targets = np.clip(targets, -MAX_TARGET_MAGNITUDE, MAX_TARGET_MAGNITUDE)
    low, high = np.quantile(targets, WINSORIZE_QUANTILES)
    if low < high:
        return np.clip(targets, 2 * low - high, 2 * high - low)
    return targets
