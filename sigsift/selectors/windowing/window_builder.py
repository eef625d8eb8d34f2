"""Builds windows from rows, by passing them through the windowing stages in order.

1. `SignalRegistry` puts the values in fixed columns.
2. `StepEstimator` buffers rows until the step is known (only on a time grid).
3. `TimelineSplitter` drops resent rows and assigns the others to timelines.
4. `SignalOffsets` converts the readings to float32.
5. `Resampler` makes one row per step (only on a time grid).
6. `RingBuffers` has `ReplayFilter` drop replayed rows, forward-fills the rest and emits windows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sigsift.batches import Offsets, RowBatch, StateDict, WindowBatch, compute_offset_shifts
from sigsift.errors import format_option
from sigsift.limits import MAX_CLASSES
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.labels.encoder import LabelEncoder
from sigsift.selectors.memory.budget import FLOAT64_BYTES, MemoryBudget
from sigsift.selectors.numerics.arrays import split_into_blocks
from sigsift.selectors.results import WindowingStats
from sigsift.selectors.windowing.replay_filter import ReplayFilter
from sigsift.selectors.windowing.resampler import Resampler
from sigsift.selectors.windowing.ring_buffers import RingBuffers
from sigsift.selectors.windowing.signal_offsets import SignalOffsets
from sigsift.selectors.windowing.signal_registry import SignalRegistry
from sigsift.selectors.windowing.step_estimator import StepEstimator
from sigsift.selectors.windowing.timeline_batch import (
    INFINITE_GAP_STEPS,
    MAX_GAP_STEPS,
    TIMELINE_BIT,
    TimelineBatch,
)
from sigsift.selectors.windowing.timeline_splitter import TimelineSplitter

DEFAULT_STALENESS_STEPS = 1024
"""The default forward-fill on a grid: long, for signals that are sent only when they change."""
UNITS_PER_TIMELINE_SLOT = 7 / 8
"""There are fewer slots for units than for timelines, because some units have two timelines."""
STEP_ESTIMATOR_MEMORY_FRACTION = 1 / 4
"""The part of the reservoir's cap, unused until the first window, that buffered rows may take."""
HISTORY_MEMORY_FRACTION = 1 / 32
"""The replay filter's part of the smaller cap, which is at most an eighth of the units' memory."""


class WindowBuilder:
    """Turns one input's rows into windows, using one of `builder_count` shares of the memory.

    `add_rows` and `flush` are generators: they process rows only as far as they are iterated.
    """

    def __init__(
        self,
        config: PipelineConfig,
        label_encoder: LabelEncoder,
        timeline_splitter: TimelineSplitter,
        is_stream: bool,
        builder_count: int = 1,
    ) -> None:
        self._config = config
        self._budget = MemoryBudget(config)
        self._builder_count = builder_count
        self._uses_grid = config.input.step is not None
        self.label_encoder = label_encoder
        self.signal_registry = SignalRegistry(config.selection)
        estimator_bytes = int(config.memory.reservoir_bytes * STEP_ESTIMATOR_MEMORY_FRACTION)
        self._step_estimator = StepEstimator(
            config.input.step, estimator_bytes // builder_count, is_stream
        )
        self._timeline_splitter = timeline_splitter
        self.signal_offsets = SignalOffsets()
        self._stored_offsets: Offsets = {}
        """The offsets of the values in the resampler and the ring buffers."""
        self._has_new_step = False
        self._create_grid_stages()

    def add_rows(self, rows: RowBatch) -> Iterator[WindowBatch]:
        """Yield the windows that `rows` complete."""
        self.label_encoder.register_names(rows.label_names)
        if rows.is_sparse and not self._uses_grid:
            self._uses_grid = True
            self._resize_slot_tables()
        rows = self.signal_registry.screen_rows(rows)
        new_signals = self.signal_registry.discover_signals(rows)
        signal_count = len(self.signal_registry.names) + sum(map(len, new_signals.values()))
        blocks = split_into_blocks(len(rows), FLOAT64_BYTES * signal_count)
        # A signal gets its column at the row of its first reading, wherever the batch starts.
        boundaries = {block.start for block in blocks} | new_signals.keys() | {len(rows)}
        for start, end in pairwise(sorted(boundaries)):
            if start in new_signals:
                self.register_signals(new_signals[start])
            part = self._create_timeline_batch(rows[start:end])
            if self._uses_grid:
                yield from self._add_grid_rows(part)
            else:
                yield from self._process_rows(part)

    def flush(self, final: bool) -> Iterator[WindowBatch]:
        """Yield the windows that wait for late readings, as the input is idle or (`final`) over."""
        previous_step = self._step_estimator.step
        rows = self._step_estimator.flush(final)
        self._restart_if_revised(previous_step)
        yield from self._process_rows(rows)
        step = self._step_estimator.step
        if step:
            yield from self._build_windows(self._resampler.flush(step))

    def consume_step_change(self) -> bool:
        """Return True once after each revision of the step, which outdates all earlier windows."""
        has_new_step = self._has_new_step
        self._has_new_step = False
        return has_new_step

    def register_signals(self, names: list[str]) -> None:
        """Add columns for `names`. Wider slots may reduce the number of units that fit."""
        self.signal_registry.add_columns(names)
        self._resize_slot_tables()

    def get_stats(self) -> WindowingStats:
        """Return the current counters."""
        units = self._timeline_splitter.slots
        return WindowingStats(
            signals=self.signal_registry.block_reasons,
            unit_count=max(len(units), self._step_estimator.count_buffered_units()),
            unit_capacity=units.capacity,
            step=self._step_estimator.step,
            resent_row_count=(
                self._timeline_splitter.resent_row_count + self._replay_filter.dropped_row_count
            ),
        )

    def get_warnings(self) -> Iterator[str]:
        """Yield warnings about an estimated step, units that are not read, and ignored labels."""
        step = self._step_estimator.step
        if step and self._config.input.step is None:
            duration = f"{step * 1000:g}ms" if step < 1 else f"{step:g}s"
            yield (
                f"Readings are aligned to a step of {duration}. "
                f"Set input.step ({format_option('step')}) to change it."
            )

        units = self._timeline_splitter.slots
        if units.admitted_fraction < 1:
            yield (
                f"Only {100 * units.admitted_fraction:.2g}% of the units are read, chosen by hash. "
                "Increase memory_limit to read more."
            )
        elif units.requires_recurrence:
            yield (
                f"There are more unit ids than the {units.capacity:,} that memory_limit holds, so "
                "a new id is read only once it recurs. Check the unit ids or increase memory_limit."
            )

        ignored_count = self.label_encoder.ignored_count
        if ignored_count and self.label_encoder.is_number:
            yield "The target is a number, so labels that are text were taken as missing."
        elif ignored_count:
            yield (
                f"{ignored_count:,} labels were taken as missing: they did not recur, "
                f"or the target has more than {MAX_CLASSES} classes."
            )

    def _create_grid_stages(self) -> None:
        """Create the stages whose state is valid for one step only."""
        config = self._config
        self._resampler = Resampler()
        smaller_cap_bytes = min(config.memory.reservoir_bytes, config.memory.unit_bytes)
        history_bytes = int(smaller_cap_bytes * HISTORY_MEMORY_FRACTION)
        self._replay_filter = ReplayFilter(history_bytes // self._builder_count)
        self._ring_buffers = RingBuffers(config, self.label_encoder, self._replay_filter)
        self._resize_slot_tables()

    def _create_timeline_batch(self, rows: RowBatch) -> TimelineBatch:
        return TimelineBatch(
            values=self.signal_registry.gather_values(rows),
            keys=rows.units & ~TIMELINE_BIT,
            times=rows.times.copy(),
            targets=rows.targets.copy(),
            gaps=np.zeros(len(rows), np.int64),
        )

    def _add_grid_rows(self, rows: TimelineBatch) -> Iterator[WindowBatch]:
        """Pass `rows` through the step estimator, and check the step at its scheduled rows."""
        estimator = self._step_estimator
        while len(rows):
            part = rows[: estimator.count_rows_until_check()]
            rows = rows[len(part) :]
            previous_step = estimator.step
            part = estimator.add_rows(part)
            self._restart_if_revised(previous_step)
            yield from self._process_rows(part)
            if estimator.is_check_due:
                oversampling = self._resampler.measure_oversampling()
                if estimator.check_step(oversampling, len(self._timeline_splitter.slots)):
                    self._resampler.reset_loss_scores()

    def _restart_if_revised(self, previous_step: float | None) -> None:
        """Discard the steps of the previous grid if the estimator has replaced it."""
        if previous_step in (None, self._step_estimator.step):
            return
        self._has_new_step = True
        self._timeline_splitter.restart_timelines()
        self._timeline_splitter.resent_row_count += self._replay_filter.dropped_row_count
        self._create_grid_stages()

    def _process_rows(self, rows: TimelineBatch) -> Iterator[WindowBatch]:
        """Run the stages that follow the step estimator."""
        step = self._step_estimator.step
        max_ahead_steps = max(self._get_fill_steps(), MAX_GAP_STEPS) if step else MAX_GAP_STEPS
        for part in self._timeline_splitter.split_rows(rows, step, max_ahead_steps):
            for converted in self._subtract_offsets(part):
                batches = self._resampler.add_rows(converted, step) if step else [converted]
                yield from self._build_windows(batches)

    def _subtract_offsets(self, rows: TimelineBatch) -> Iterator[TimelineBatch]:
        """Yield `rows` as float32. Before a part with new offsets, shift the stored values."""
        names = self.signal_registry.names
        for row_range, values in self.signal_offsets.subtract_offsets(rows.values):
            offsets = self.signal_offsets.get_offsets(names)
            if offsets != self._stored_offsets:
                shifts = compute_offset_shifts(names, self._stored_offsets, offsets)
                self._ring_buffers.shift_values(shifts)
                if self._uses_grid:
                    self._resampler.shift_values(shifts)
                self._stored_offsets = offsets
            yield replace(rows[row_range], values=values)

    def _build_windows(self, batches: Iterable[TimelineBatch]) -> Iterator[WindowBatch]:
        for rows in batches:
            names = self.signal_registry.names
            for windows in self._ring_buffers.add_rows(rows, names, self._get_fill_steps()):
                yield replace(windows, offsets=self._stored_offsets)

    def _get_fill_steps(self) -> int:
        """Return for how many steps a reading is valid, including its own."""
        step = self._step_estimator.step
        if step is None:
            if self._config.target.kind == "health":
                return 1  # A value from another operating condition would be an outlier.
            return self._config.selection.windows[-1]
        staleness = self._config.input.staleness
        if not staleness:
            return DEFAULT_STALENESS_STEPS
        return min(1 + round(staleness / step), INFINITE_GAP_STEPS)

    def _resize_slot_tables(self) -> None:
        """Set the capacity of every slot table, so that together they fit the units' budget."""
        signal_count = len(self.signal_registry.names)
        unit_table = self._timeline_splitter.slots
        timeline_tables = [self._ring_buffers.slots]
        if self._uses_grid:
            timeline_tables.append(self._resampler.slots)
        tables = [unit_table, *timeline_tables]
        slot_bytes = sum(table.get_slot_bytes(signal_count) for table in tables)
        available_bytes = self._budget.get_unit_state_bytes(signal_count) // self._builder_count
        capacity = (available_bytes - self._replay_filter.max_bytes) // slot_bytes
        unit_table.set_dimensions(int(capacity * UNITS_PER_TIMELINE_SLOT), signal_count)
        for table in timeline_tables:
            table.set_dimensions(capacity, signal_count)

    def state_dict(self) -> StateDict:
        return {
            "signal_registry": self.signal_registry.state_dict(),
            "uses_grid": self._uses_grid,
            "step_estimator": self._step_estimator.state_dict(),
            "timelines": self._timeline_splitter.slots.state_dict(),
            "resent": self._timeline_splitter.resent_row_count,
            "signal_offsets": self.signal_offsets.state_dict(),
            "resampler": self._resampler.state_dict(),
            "replay_filter": self._replay_filter.state_dict(),
            "ring_buffers": self._ring_buffers.state_dict(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state, fit it to the current memory limit, and erase newly blocked signals."""
        self.signal_registry.load_state_dict(state["signal_registry"])
        self._uses_grid = state["uses_grid"]
        self._step_estimator.load_state_dict(state["step_estimator"])
        self._timeline_splitter.slots.load_state_dict(state["timelines"])
        self._timeline_splitter.resent_row_count = state["resent"]
        self.signal_offsets.load_state_dict(state["signal_offsets"])
        self._resampler.load_state_dict(state["resampler"])
        self._replay_filter.load_state_dict(state["replay_filter"])
        self._ring_buffers.load_state_dict(state["ring_buffers"])
        self._resize_slot_tables()
        self.erase_blocked_signals()

    def erase_blocked_signals(self) -> None:
        """Remove the stored values of the signals that were blocked after they got a column."""
        is_blocked = self.signal_registry.get_blocked_mask()
        self._step_estimator.erase_signals(is_blocked)
        self.signal_offsets.erase_signals(is_blocked)
        self._stored_offsets = self.signal_offsets.get_offsets(self.signal_registry.names)
        self._resampler.slots.erase_signals(is_blocked)
        self._ring_buffers.slots.erase_signals(is_blocked)
