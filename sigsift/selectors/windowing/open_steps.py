"""The resampler's kernels, which write readings into open steps and close steps into rows.

Each timeline has a ring of `OPEN_STEP_COUNT` cells, and the step with index i uses cell
i % `OPEN_STEP_COUNT`. For each cell and signal, `values` holds the latest reading and `offsets`
that reading's time, in steps from the centre of the step.
"""

import numpy as np

from sigsift.batches import Ints, Values
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.slot_table import Record, RecordFields, Records
from sigsift.selectors.windowing.timeline_batch import (
    INFINITE_GAP_STEPS,
    MAX_GAP_STEPS,
    TimelineArrays,
)

OPEN_STEP_COUNT = MAX_GAP_STEPS + 3
"""The steps that a reading may be late, the newest step, one after it, and one for rounding."""
OUTPUT_ROWS = 4096
"""The rows in one output batch: enough to amortise a kernel call, few enough for a wide stream."""
MAX_STEP_INDEX = 1e18
"""Times are clamped to this many steps from 0, so that index arithmetic stays within an int64."""
KEPT_READING_PENALTY = 4
"""The loss score rises while more than this many readings are lost for each that is kept."""
FAST_LOSS_SCORE = 256
"""A timeline that reaches this score has been too fast for the grid for more than a burst."""

OPEN_STEP_FIELDS: RecordFields = [
    ("first", np.int64),  # The index of the oldest open step.
    ("end", np.int64),  # One past the index of the newest.
    ("gap", np.int64),  # The gap to report with the next step that closes.
    ("labels", (np.float64, OPEN_STEP_COUNT)),
    ("cutoffs", (np.float32, OPEN_STEP_COUNT)),  # The offset of each cell's label.
    ("labelled", (np.uint8, OPEN_STEP_COUNT)),  # Whether each cell has a label.
    ("net_lost", np.int64),  # The readings that a later one replaced, less those that none did.
    ("loss_score", np.int64),  # A cumulative sum that stays at `FAST_LOSS_SCORE` once it is there.
]


@jit_kernel
def insert_rows(
    timelines: Records,
    values: Values,
    offsets: Values,
    slots: Ints,
    rows: TimelineArrays,
    step: float,
    output: TimelineArrays,
) -> tuple[int, int]:
    """Insert rows until `output` is nearly full. Return the counts of rows read and written."""
    readings, _, times, targets, gaps = rows
    output_count = 0
    for row, slot in enumerate(slots):
        if output_count > OUTPUT_ROWS - OPEN_STEP_COUNT:
            return row, output_count
        if slot < 0:
            continue
        timeline = timelines[slot]
        position = min(max(times[row] / step, -MAX_STEP_INDEX), MAX_STEP_INDEX)
        index = int(np.floor(position + 0.5))

        # After a gap, close every step and restart the timeline at this one.
        if gaps[row] or index > timeline["end"] + MAX_GAP_STEPS:
            output_count = _close_steps(
                timeline, values[slot], offsets[slot], timeline["end"], step, output, output_count
            )
            timeline["gap"] = gaps[row] or min(index - timeline["end"], INFINITE_GAP_STEPS)
            timeline["first"] = index
            timeline["end"] = index

        # Free the cells of this step and of the next, to which a reading may move.
        oldest_open_index = index + 2 - OPEN_STEP_COUNT
        output_count = _close_steps(
            timeline, values[slot], offsets[slot], oldest_open_index, step, output, output_count
        )

        # Until a step has closed, a late reading can still extend the timeline backwards.
        if timeline["gap"] and index > timeline["end"] - OPEN_STEP_COUNT:
            timeline["first"] = min(timeline["first"], index)
        index = max(index, timeline["first"])
        timeline["end"] = max(timeline["end"], index + 1)

        offset = np.float32(position - index)
        if not np.isnan(targets[row]) and not timeline["labelled"][index % OPEN_STEP_COUNT]:
            _store_label(timeline, values[slot], offsets[slot], index, offset, targets[row])
        lost_count = 0
        kept_count = 0
        for signal, value in enumerate(readings[row]):
            if not np.isnan(value):
                time_difference = _store_reading(
                    timeline, values[slot], offsets[slot], index, offset, signal, value
                )
                kept_count += time_difference == -np.inf
                lost_count += time_difference != -np.inf and time_difference != 0
        timeline["net_lost"] += lost_count - kept_count
        if timeline["loss_score"] < FAST_LOSS_SCORE:
            score = timeline["loss_score"] + lost_count - KEPT_READING_PENALTY * kept_count
            timeline["loss_score"] = max(score, 0)
    return len(slots), output_count


@jit_kernel
def close_timelines(
    timelines: Records,
    values: Values,
    offsets: Values,
    slots: Ints,
    step: float,
    output: TimelineArrays,
) -> int:
    """Close all open steps of the timelines in `slots`. Return the count of rows written."""
    output_count = 0
    for slot in slots:
        timeline = timelines[slot]
        output_count = _close_steps(
            timeline, values[slot], offsets[slot], timeline["end"], step, output, output_count
        )
    return output_count


@jit_kernel
def _store_label(
    timeline: Record, values: Values, offsets: Values, index: int, offset: np.float32, label: float
) -> None:
    """Label a step, and move its readings from after the label to the next step."""
    cell = index % OPEN_STEP_COUNT
    timeline["labelled"][cell] = True
    timeline["labels"][cell] = label
    timeline["cutoffs"][cell] = offset
    for signal, reading_offset in enumerate(offsets[cell]):
        if reading_offset > offset:
            value = values[cell, signal]
            _store_reading(timeline, values, offsets, index, reading_offset, signal, value)
            values[cell, signal] = np.nan
            offsets[cell, signal] = -np.inf


@jit_kernel
def _store_reading(
    timeline: Record,
    values: Values,
    offsets: Values,
    index: int,
    offset: np.float32,
    signal: int,
    value: np.float32,
) -> float:
    """Store a reading unless its step has a later one. After a label, it goes to the next step.

    Return the time of the step's previous reading relative to this one, or -inf if it had none.
    """
    cell = index % OPEN_STEP_COUNT
    if timeline["labelled"][cell] and offset > timeline["cutoffs"][cell]:
        index += 1
        offset -= np.float32(1)
        cell = index % OPEN_STEP_COUNT
        timeline["end"] = max(timeline["end"], index + 1)
    time_difference = float(offsets[cell, signal] - offset)
    if time_difference <= 0:
        values[cell, signal] = value
        offsets[cell, signal] = offset
    return time_difference


@jit_kernel
def _close_steps(
    timeline: Record,
    values: Values,
    offsets: Values,
    end_index: int,
    step: float,
    output: TimelineArrays,
    output_count: int,
) -> int:
    """Move the open steps before `end_index` to `output`. Return the new `output_count`."""
    output_values, keys, times, targets, gaps = output
    while timeline["first"] < end_index:
        cell = timeline["first"] % OPEN_STEP_COUNT
        for signal in range(values.shape[1]):
            output_values[output_count, signal] = values[cell, signal]
            values[cell, signal] = np.nan
            offsets[cell, signal] = -np.inf
        keys[output_count] = timeline["key"]
        times[output_count] = timeline["first"] * step
        gaps[output_count] = timeline["gap"]
        targets[output_count] = timeline["labels"][cell] if timeline["labelled"][cell] else np.nan
        timeline["labelled"][cell] = False
        timeline["gap"] = 0
        timeline["first"] += 1
        output_count += 1
    return output_count
