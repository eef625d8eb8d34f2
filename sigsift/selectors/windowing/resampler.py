"""Resamples readings that arrive at different rates, and out of order, to one row per step.

A reading belongs to the step nearest to its time, and the latest reading in a step is kept. A step
with a label ends at the label's time: a later reading moves to the next step, so it cannot leak.
A step stays open until its timeline is `MAX_GAP_STEPS` past it. `RingBuffers` forward-fills.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sigsift.batches import Ints, StateDict, Values
from sigsift.selectors.windowing.open_steps import (
    FAST_LOSS_SCORE,
    OPEN_STEP_COUNT,
    OPEN_STEP_FIELDS,
    OUTPUT_ROWS,
    close_timelines,
    insert_rows,
)
from sigsift.selectors.windowing.slot_table import PlaneSpec, SlotTable
from sigsift.selectors.windowing.timeline_batch import TIMELINE_BIT, TimelineBatch

MIN_SWEEP_INTERVAL_ROWS = 65_536
"""A sweep closes the steps of the timelines that have had no row since the previous sweep.

A shorter interval emits a stopped unit's last windows sooner, but cuts off more late readings.
"""
SWEEP_INTERVAL_ROUNDS = 8
"""In a large fleet the interval is this many rows per timeline, so active ones are not swept."""


class Oversampling(NamedTuple):
    """The readings that were lost because a step keeps only the latest of each signal."""

    fast_unit_count: int
    """The units that have lost most of their readings at some time."""
    has_lost_most_readings: bool


class Resampler:
    """Keeps the open steps of each timeline, and emits each step as a row when it closes."""

    def __init__(self) -> None:
        self.slots = SlotTable(
            OPEN_STEP_FIELDS,
            values=PlaneSpec(OPEN_STEP_COUNT, np.float32(np.nan)),
            offsets=PlaneSpec(OPEN_STEP_COUNT, np.float32(-np.inf)),
        )
        self._last_sweep_row = 0
        self._next_sweep_row = MIN_SWEEP_INTERVAL_ROWS

    def add_rows(self, rows: TimelineBatch, step: float) -> Iterator[TimelineBatch]:
        """Yield the steps that `rows` close."""
        while len(rows):
            rows_until_sweep = self._next_sweep_row - self.slots.row_count
            part = rows[:rows_until_sweep]
            rows = rows[rows_until_sweep:]
            for row_range, slots in self.slots.assign_slots(part.keys):
                yield from self._insert_rows(part[row_range], slots, step)
            if self.slots.row_count == self._next_sweep_row:
                yield from self.flush(step, idle_since_row=self._last_sweep_row)
                self._last_sweep_row = self.slots.row_count
                fleet_rows = SWEEP_INTERVAL_ROUNDS * len(self.slots)
                self._next_sweep_row += max(MIN_SWEEP_INTERVAL_ROWS, fleet_rows)

    def flush(self, step: float, idle_since_row: float = np.inf) -> Iterator[TimelineBatch]:
        """Close and yield the open steps of the timelines with no row since `idle_since_row`.

        A reading that arrives later for a closed step moves to the next open one.
        """
        last_rows = self.slots.records["row"][: len(self.slots)]
        idle_slots = np.flatnonzero(last_rows < idle_since_row)
        slots_per_output = OUTPUT_ROWS // OPEN_STEP_COUNT
        for start in range(0, len(idle_slots), slots_per_output):
            output = self._allocate_output()
            output_count = close_timelines(
                timelines=self.slots.records,
                values=self.slots.planes["values"],
                offsets=self.slots.planes["offsets"],
                slots=idle_slots[start : start + slots_per_output],
                step=step,
                output=output.arrays,
            )
            yield output[:output_count]

    def measure_oversampling(self) -> Oversampling:
        """Return what the grid has lost. This reads every timeline's record."""
        timelines = self.slots.records[: len(self.slots)]
        fast_keys = timelines["key"][timelines["loss_score"] >= FAST_LOSS_SCORE]
        return Oversampling(
            fast_unit_count=len(np.unique(fast_keys & ~TIMELINE_BIT)),
            has_lost_most_readings=bool(timelines["net_lost"].sum() > 0),
        )

    def reset_loss_scores(self) -> None:
        """Count no unit as fast until it has lost readings again."""
        self.slots.records["loss_score"] = 0

    def shift_values(self, shifts: Values) -> None:
        """Add `shifts`, one for each signal, to the stored values."""
        self.slots.planes["values"] += shifts

    def _insert_rows(
        self, rows: TimelineBatch, slots: Ints, step: float
    ) -> Iterator[TimelineBatch]:
        while len(rows):
            output = self._allocate_output()
            input_count, output_count = insert_rows(
                timelines=self.slots.records,
                values=self.slots.planes["values"],
                offsets=self.slots.planes["offsets"],
                slots=slots,
                rows=rows.arrays,
                step=step,
                output=output.arrays,
            )
            yield output[:output_count]
            rows = rows[input_count:]
            slots = slots[input_count:]

    def _allocate_output(self) -> TimelineBatch:
        signal_count = self.slots.planes["values"].shape[2]
        return TimelineBatch.allocate_rows(OUTPUT_ROWS, signal_count)

    def state_dict(self) -> StateDict:
        return {
            "slots": self.slots.state_dict(),
            "sweeps": [self._last_sweep_row, self._next_sweep_row],
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.slots.load_state_dict(state["slots"])
        self._last_sweep_row, self._next_sweep_row = state["sweeps"]
