"""Decides at which steps a window is emitted, and how many steps it represents."""

import numpy as np

from sigsift.batches import Floats, Ints
from sigsift.selectors.numerics.arrays import SPLITMIX64_GAMMA, SPLITMIX64_MULTIPLIER_1
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.slot_table import RecordFields, Records

STRIDE_FIELDS: RecordFields = [
    ("step", np.int64),  # The timeline's steps so far.
    ("run", np.int64),  # Its steps since the last gap.
    ("target", np.float64),  # The label of its previous step.
]

WINDOWS_PER_HOP_DOUBLING = 8192
"""The hop starts at 1 and doubles after this many windows, so a small input is used in full."""
MAX_HOP_DOUBLINGS = 16
"""Keeps the shift from overflowing. It is enough to reach any `selection.hop`."""


@jit_kernel
def schedule_windows(
    timelines: Records,
    slots: Ints,
    sibling_slots: Ints,
    gaps: Ints,
    targets: Floats,
    is_categorical: bool,
    max_hop: int,
    lead: int,
    window_count: int,
) -> tuple[Ints, Ints, Floats]:
    """Return each row's step, its steps since a gap, and the weight of its window, or 0 for none.

    A label after an unlabelled step, or a change of class, always gets a window, of weight 1. Other
    labels get one window in each hop, weighted by the hop, so weighted counts match the stream.
    A timeline that restarts continues the step count of its unit's other one, in `sibling_slots`.
    """
    steps = np.zeros(len(slots), np.int64)
    run_lengths = np.zeros(len(slots), np.int64)
    weights = np.zeros(len(slots))
    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        timeline = timelines[slot]
        target = targets[row]
        if sibling_slots[row] >= 0:
            timeline["step"] = max(timeline["step"], timelines[sibling_slots[row]]["step"])
        timeline["step"] += 1
        timeline["run"] = 1 if gaps[row] else timeline["run"] + 1
        steps[row] = timeline["step"]
        run_lengths[row] = timeline["run"]
        if not np.isnan(target) and timeline["run"] > lead:
            doubling_count = min(window_count // WINDOWS_PER_HOP_DOUBLING, MAX_HOP_DOUBLINGS)
            hop = min(max_hop, 1 << doubling_count)
            is_first_label = timeline["run"] == 1 or np.isnan(timeline["target"])
            if is_first_label or (is_categorical and target != timeline["target"]):
                weights[row] = 1
            elif _is_sampled_step(timeline["key"], timeline["step"], hop):
                weights[row] = hop
            if weights[row] > 0:
                window_count += 1
        timeline["target"] = target
    return steps, run_lengths, weights


@jit_kernel
def _is_sampled_step(key: np.uint64, step: int, hop: int) -> bool:
    """Return True once in each hop, at a hashed phase: a fixed one aliases periodic signals."""
    mixed = (key + np.uint64(step // hop)) * SPLITMIX64_GAMMA
    mixed = (mixed ^ (mixed >> np.uint64(32))) * SPLITMIX64_MULTIPLIER_1
    phase = np.int64(mixed >> np.uint64(40)) % hop
    return bool(phase == step % hop)
