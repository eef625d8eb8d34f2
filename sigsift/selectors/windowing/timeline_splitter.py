"""Drops resent rows, and assigns each other row to one of its unit's two timelines.

A row joins the nearer of the timelines that its time fits. If it fits neither, it restarts the
less recently used one. So rows from a clock that jumped, or from a backlog that is uploaded among
live data, form a second timeline and never make the live rows look late.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigsift.batches import Floats, Hashes, Ints
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.row_history import compute_fingerprints
from sigsift.selectors.windowing.slot_table import Record, RecordFields, Records
from sigsift.selectors.windowing.timeline_batch import (
    INFINITE_GAP_STEPS,
    MAX_GAP_STEPS,
    TIMELINE_BIT,
    TimelineBatch,
)
from sigsift.selectors.windowing.unit_admission import UnitAdmission

FINGERPRINT_COUNT = 32
"""A row is resent if it equals one of its unit's last this many. `ReplayFilter` finds older ones.

Every row is compared with all of them, and each takes 8 bytes for each unit.
"""
INTERVAL_AVERAGE_ROWS = 16
"""The span of the moving average of a unit's row interval: it smooths jitter, yet adapts."""

_NO_TIMELINE = -1

_UNIT_FIELDS: RecordFields = [
    ("count", np.int64),  # The unit's rows, not counting resent ones.
    ("latest_times", (np.float64, 2)),  # The latest time of each timeline.
    ("used", (np.int64, 2)),  # The `count` at each timeline's last row, or 0 if it has had none.
    ("mean_interval", np.float64),  # The average interval between rows, or 0 until it is known.
    ("fingerprints", (np.uint64, FINGERPRINT_COUNT)),  # A ring buffer of row fingerprints.
]


class TimelineSplitter:
    """Tracks the clock of each unit. It also decides which units are read at all."""

    def __init__(self, candidate_id_capacity: int) -> None:
        self.slots = UnitAdmission(_UNIT_FIELDS, candidate_id_capacity)
        self.resent_row_count = 0

    def restart_timelines(self) -> None:
        """Put a gap before the next row of every timeline."""
        self.slots.records["used"] = 0

    def split_rows(
        self, rows: TimelineBatch, step: float | None, max_ahead_steps: int
    ) -> Iterator[TimelineBatch]:
        """Yield the admitted rows that are not resent, with their timeline keys and gaps.

        A row fits a timeline from `MAX_GAP_STEPS` steps before its latest time to `max_ahead_steps`
        after it. Without a `step`, each unit's average row interval is used.
        """
        fingerprints = compute_fingerprints(rows.values, rows.keys, rows.times, rows.targets)
        for row_range, slots in self.slots.assign_slots(rows.keys):
            part = rows[row_range]
            timelines, gaps = _assign_timelines(
                units=self.slots.records,
                slots=slots,
                times=part.times,
                fingerprints=fingerprints[row_range],
                step=step or 0.0,
                max_ahead_steps=max_ahead_steps,
            )
            is_dropped = timelines == _NO_TIMELINE
            self.resent_row_count += int((is_dropped & (slots >= 0)).sum())
            keys = np.where(timelines == 1, part.keys | TIMELINE_BIT, part.keys)
            part = replace(part, keys=keys, gaps=gaps)
            yield part[~is_dropped] if is_dropped.any() else part


@jit_kernel
def _assign_timelines(
    units: Records,
    slots: Ints,
    times: Floats,
    fingerprints: Hashes,
    step: float,
    max_ahead_steps: int,
) -> tuple[Ints, Ints]:
    """Return each row's timeline (0, 1 or `_NO_TIMELINE`) and the gap before it."""
    timelines = np.full(len(slots), _NO_TIMELINE)
    gaps = np.zeros(len(slots), np.int64)
    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        unit = units[slot]
        is_resent = False
        for earlier in unit["fingerprints"]:
            is_resent |= earlier == fingerprints[row]
        if is_resent:
            continue
        unit["fingerprints"][unit["count"] % FINGERPRINT_COUNT] = fingerprints[row]
        unit["count"] += 1
        time = times[row]
        timeline = _find_nearest_timeline(
            unit, time, step or unit["mean_interval"], max_ahead_steps
        )
        if timeline == _NO_TIMELINE:
            timeline = 1 if unit["used"][1] < unit["used"][0] else 0
            gaps[row] = INFINITE_GAP_STEPS
            unit["latest_times"][timeline] = time
            unit["mean_interval"] *= (
                2  # The interval of a unit that sends in bursts was underestimated.
            )
        elif time > unit["latest_times"][timeline]:
            interval = time - unit["latest_times"][timeline]
            unit["latest_times"][timeline] = time
            averaged_count = min(unit["count"] - 1, INTERVAL_AVERAGE_ROWS)
            unit["mean_interval"] += (interval - unit["mean_interval"]) / averaged_count
        timelines[row] = timeline
        unit["used"][timeline] = unit["count"]
    return timelines, gaps


@jit_kernel
def _find_nearest_timeline(unit: Record, time: float, step: float, max_ahead_steps: int) -> int:
    """Return the nearest timeline that `time` fits. With a `step` of 0, it fits any.

    A replay that catches up with the other timeline stays on its own, or its last rows would be
    taken for late readings.
    """
    recent = 1 if unit["used"][1] > unit["used"][0] else 0
    recent_offset = time - unit["latest_times"][recent]
    if time <= unit["latest_times"][1 - recent] and 0 <= recent_offset <= MAX_GAP_STEPS * step:
        return recent if unit["used"][recent] else _NO_TIMELINE
    nearest = _NO_TIMELINE
    min_distance = np.inf
    for timeline in range(2):
        offset = time - unit["latest_times"][timeline]
        is_in_range = step == 0 or -MAX_GAP_STEPS * step <= offset <= max_ahead_steps * step
        if unit["used"][timeline] and is_in_range and abs(offset) < min_distance:
            nearest = timeline
            min_distance = abs(offset)
    return nearest
