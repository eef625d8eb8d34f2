"""Stores the most recent steps of every timeline, and copies windows out of them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Ints, Mask, StateDict, Values, WindowBatch
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.labels.encoder import LabelEncoder
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.replay_filter import REPLAY_FIELDS, ReplayFilter
from sigsift.selectors.windowing.slot_table import NO_SLOT, PlaneSpec, SlotTable
from sigsift.selectors.windowing.stride import STRIDE_FIELDS, schedule_windows
from sigsift.selectors.windowing.timeline_batch import TIMELINE_BIT, TimelineBatch

MAX_BATCH_BYTES = 16 << 20
"""Windows overlap, so they are many times larger than their rows. They are yielded in parts."""


class RingBuffers:
    """Turns rows, each of which is one step, into windows. No window spans a gap."""

    def __init__(
        self, config: PipelineConfig, label_encoder: LabelEncoder, replay_filter: ReplayFilter
    ) -> None:
        self._window_steps = config.selection.windows[-1]
        self._max_hop = config.selection.hop
        self._lead = config.target.lead
        self._label_encoder = label_encoder
        self._replay_filter = replay_filter
        self.slots = SlotTable(
            [*STRIDE_FIELDS, *REPLAY_FIELDS],
            rings=PlaneSpec(self._window_steps + self._lead, np.float32(np.nan)),
            held=PlaneSpec(1, np.float32(np.nan)),  # Each signal's last reading.
            freshness=PlaneSpec(1, np.int32(0)),  # The steps for which that reading remains valid.
        )
        self._window_count = 0

    def add_rows(
        self, rows: TimelineBatch, names: tuple[str, ...], fill_steps: int
    ) -> Iterator[WindowBatch]:
        """Yield the windows that end at `rows`, except at those that have been counted before.

        A reading is forward-filled for `fill_steps` steps, including its own. A label never is.
        """
        first_numeric_row = self._label_encoder.find_first_numeric_row(rows.targets)
        for start, end in pairwise(sorted({0, first_numeric_row or 0, len(rows)})):
            if start == first_numeric_row:
                self._label_encoder.is_number = True
            part = rows[start:end]
            for row_range, slots in self.slots.assign_slots(part.keys):
                yield from self._build_windows(part[row_range], slots, names, fill_steps)

    def shift_values(self, shifts: Values) -> None:
        """Add `shifts`, one for each signal, to the stored values."""
        self.slots.planes["rings"] += shifts
        self.slots.planes["held"] += shifts

    def _build_windows(
        self, rows: TimelineBatch, slots: Ints, names: tuple[str, ...], fill_steps: int
    ) -> Iterator[WindowBatch]:
        rows, is_new = self._replay_filter.find_new_rows(
            rows, self.slots.records, slots, self._find_sibling_slots(rows)
        )
        if not is_new.all():
            rows = rows[is_new]
            slots = slots[is_new]
        targets, classes = self._label_encoder.encode(rows.targets)
        steps, run_lengths, weights = schedule_windows(
            timelines=self.slots.records,
            slots=slots,
            sibling_slots=self._find_sibling_slots(rows),
            gaps=rows.gaps,
            targets=targets,
            is_categorical=classes is not None,
            max_hop=self._max_hop,
            lead=self._lead,
            window_count=self._window_count,
        )
        has_window = weights > 0 if names else np.zeros(len(rows), np.bool_)
        self._window_count += int(has_window.sum())
        for part in self._split_by_output_size(has_window, len(names)):
            window_rows = part.start + np.flatnonzero(has_window[part])
            values = np.empty((len(window_rows), self._window_steps, len(names)), np.float32)
            _append_steps(
                rings=self.slots.planes["rings"],
                last_readings=self.slots.planes["held"],
                valid_steps=self.slots.planes["freshness"],
                values=rows.values[part],
                gaps=rows.gaps[part],
                slots=slots[part],
                run_lengths=run_lengths[part],
                has_window=has_window[part],
                fill_steps=fill_steps,
                windows=values,
            )
            if len(window_rows):
                yield WindowBatch(
                    names=names,
                    values=values,
                    filled_steps=np.minimum(
                        run_lengths[window_rows] - self._lead, self._window_steps
                    ),
                    units=rows.keys[window_rows] & ~TIMELINE_BIT,
                    steps=steps[window_rows],
                    weights=weights[window_rows],
                    targets=targets[window_rows],
                    classes=None if classes is None else classes[window_rows],
                )

    def _find_sibling_slots(self, rows: TimelineBatch) -> Ints:
        """Return, for each row that follows a gap, the slot of its unit's other timeline."""
        follows_gap = rows.gaps > 0
        sibling_slots = np.full(len(rows), NO_SLOT)
        if follows_gap.any():
            sibling_keys = rows.keys[follows_gap] ^ TIMELINE_BIT
            sibling_slots[follows_gap] = self.slots.find_slots(sibling_keys)
        return sibling_slots

    def _split_by_output_size(self, has_window: Mask, signal_count: int) -> Iterator[slice]:
        """Yield ranges of rows whose windows fit in `MAX_BATCH_BYTES`."""
        window_bytes = np.float32().itemsize * self._window_steps * max(signal_count, 1)
        max_window_count = max(MAX_BATCH_BYTES // window_bytes, 1)
        boundaries = np.flatnonzero(has_window)[max_window_count::max_window_count]
        for start, end in pairwise([0, *boundaries, len(has_window)]):
            yield slice(start, end)

    def state_dict(self) -> StateDict:
        return {
            "label_encoder": self._label_encoder.state_dict(),
            "slots": self.slots.state_dict(),
            "window_count": self._window_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._label_encoder.load_state_dict(state["label_encoder"])
        self.slots.load_state_dict(state["slots"])
        self._window_count = state["window_count"]


@jit_kernel
def _append_steps(
    rings: Values,
    last_readings: Values,
    valid_steps: NDArray[np.int32],
    values: Values,
    gaps: Ints,
    slots: Ints,
    run_lengths: Ints,
    has_window: Mask,
    fill_steps: int,
    windows: Values,
) -> None:
    """Write each row, forward-filled, to its ring, and copy the due windows to `windows`."""
    ring_steps = rings.shape[1]
    window_count = 0
    for row, slot in enumerate(slots):
        if slot < 0:
            continue
        ring = rings[slot]
        slot_readings = last_readings[slot, 0]
        slot_valid_steps = valid_steps[slot, 0]
        if gaps[row]:
            ring[:] = np.nan
        newest_step = ring[run_lengths[row] % ring_steps]
        readings = values[row]
        elapsed_steps = np.int32(1 + gaps[row])
        for signal in range(len(newest_step)):
            reading = readings[signal]
            last_reading = slot_readings[signal]
            remaining_steps = max(slot_valid_steps[signal] - elapsed_steps, 0)
            is_present = not np.isnan(reading)
            slot_valid_steps[signal] = fill_steps if is_present else remaining_steps
            filled_reading = reading if is_present or remaining_steps == 0 else last_reading
            newest_step[signal] = filled_reading
            slot_readings[signal] = filled_reading
        if has_window[row]:
            # The window is the oldest part of the ring, so it ends `lead` steps before this row.
            for step in range(windows.shape[1]):
                source = ring[(run_lengths[row] + 1 + step) % ring_steps]
                destination = windows[window_count, step]
                for signal in range(len(destination)):
                    destination[signal] = source[signal]
            window_count += 1
