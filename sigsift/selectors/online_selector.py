"""Counts windows in a sketch, and refits the sketch on a schedule.

All maintenance is scheduled by window count, so neither batch sizes nor queries change a result.
"""

import numpy as np

from sigsift.batches import StateDict, WindowBatch
from sigsift.message import Reason
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.objectives.base import Objective
from sigsift.selectors.ranking.search_trace import SearchTrace, trace_search
from sigsift.selectors.sketches.sketch import Sketch

MIN_FIT_WINDOWS = 32
"""The window count at the first fit of the bins: two windows for each of the 16 bins."""
MAINTENANCE_INTERVAL_WINDOWS = 512
"""How often maintenance can run. Batches are split here, so a smaller value slows ingest."""
PAIR_REFRESH_INTERVAL_WINDOWS = 32_768
"""The longest interval between searches for the pair tables to track: twice the reservoir."""
REWEIGHT_INTERVAL_WINDOWS = 4096
"""How often the units' weights are checked between refits. A check sorts the reservoir's units."""


class OnlineSelector:
    """Accumulates evidence from every window with no decay, as finite input requires."""

    def __init__(self, config: PipelineConfig, objective: Objective) -> None:
        self._config = config.selection
        self._objective = objective
        self.sketch = Sketch(config.selection, config.memory, objective.transform)
        self.drift_count = 0
        self.epoch_start = 0
        """The window count at the last drift, or when the target proved to be a number."""
        self._discarded_window_count = 0
        self._next_fit_window = MIN_FIT_WINDOWS
        self._fit_interval = MIN_FIT_WINDOWS
        self._fitted_signal_count = 0

    @property
    def window_count(self) -> int:
        return self.sketch.window_count

    @property
    def is_fitted(self) -> bool:
        return self.window_count - self._discarded_window_count >= MIN_FIT_WINDOWS

    @property
    def rejected_signals(self) -> tuple[str, ...]:
        """The signals for which `memory_limit` has no capacity."""
        return ()

    def update(self, windows: WindowBatch) -> None:
        """Count `windows`, pausing for maintenance at each scheduled window count."""
        became_numeric = windows.classes is None and not self.sketch.is_number
        if became_numeric and self.window_count:
            self._start_epoch(next_fit_window=self.window_count + MIN_FIT_WINDOWS)
        if windows.offsets != self.sketch.offsets:
            self.sketch.convert_offsets(windows.offsets)
            if self.is_fitted:
                self.sketch.refit_bins(force=True)
        while len(windows):
            remaining = self._count_windows_until_maintenance()
            self._count_windows(windows[:remaining])
            if len(windows) >= remaining and self.is_fitted:
                self._run_maintenance()
            windows = windows[remaining:]

    def discard_windows(self) -> None:
        """Discard all evidence. The next fit recounts every table from the windows that follow."""
        self.sketch.drop_windows(np.ones(len(self.sketch.reservoir), np.bool_))
        self._discarded_window_count = self.window_count
        self._start_epoch(next_fit_window=self.window_count + MIN_FIT_WINDOWS)

    def get_inactive_signals(self) -> dict[int, Reason]:
        """Return, by index, the signals that have stopped arriving or changing."""
        return {}

    def get_warnings(self) -> list[str]:
        """Return warnings about input that was not counted."""
        return []

    def _count_windows_until_maintenance(self) -> int:
        since_last = self.window_count % MAINTENANCE_INTERVAL_WINDOWS
        until_fit = self._next_fit_window - self.window_count
        return min(until_fit, MAINTENANCE_INTERVAL_WINDOWS - since_last)

    def _count_windows(self, windows: WindowBatch) -> None:
        self.sketch.update(windows)

    def _run_maintenance(self) -> None:
        has_new_signals = len(self.sketch.names) > self._fitted_signal_count
        if self.window_count >= self._next_fit_window or has_new_signals:
            self._refit_bins()
        elif self._reweight_units():
            self.sketch.refit_bins(force=True)
        elif self.window_count % PAIR_REFRESH_INTERVAL_WINDOWS:
            return
        if self._needs_pair_tables():
            self._track_pairs(trace_search(self.sketch, self._config, self.get_inactive_signals()))

    def _reweight_units(self) -> bool:
        """If a check is due, bound the units' weights anew. Returns whether they changed."""
        if self.window_count % REWEIGHT_INTERVAL_WINDOWS:
            return False
        self.sketch.reservoir.refit_signal_rarities()
        return self.sketch.reservoir.refit_unit_scales()

    def _refit_bins(self) -> None:
        """Refit now, and double the interval to the next refit, up to one half-life."""
        self.sketch.refit_bins()
        self._fitted_signal_count = len(self.sketch.names)
        if self.window_count >= self._next_fit_window:
            self._next_fit_window = self.window_count + self._fit_interval
            self._fit_interval = min(2 * self._fit_interval, self._config.half_life)

    def _needs_pair_tables(self) -> bool:
        # While the reservoir holds every window, any table can be counted from it exactly.
        return self._objective.uses_pair_tables and not self.sketch.reservoir.is_complete

    def _track_pairs(self, trace: SearchTrace) -> None:
        """Update incrementally, from now on, the pair tables that a search has read."""
        tables = self.sketch.tables
        if trace.within_signal:
            tables.within_signal.track_pairs(*trace.within_signal)
        if trace.between_signals:
            tables.between_signals.track_pairs(*trace.between_signals)

    def _start_epoch(self, next_fit_window: int) -> None:
        """Mark earlier studies as outdated, and restart the refit schedule."""
        self.epoch_start = self.window_count
        self._next_fit_window = next_fit_window
        self._fit_interval = MAINTENANCE_INTERVAL_WINDOWS

    def state_dict(self) -> StateDict:
        return {
            "sketch": self.sketch.state_dict(),
            "schedule": [self._next_fit_window, self._fit_interval, self._fitted_signal_count],
            "epoch_start": self.epoch_start,
            "discarded_window_count": self._discarded_window_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.sketch.load_state_dict(state["sketch"])
        self._next_fit_window, self._fit_interval, self._fitted_signal_count = state["schedule"]
        self.epoch_start = state["epoch_start"]
        self._discarded_window_count = state["discarded_window_count"]
