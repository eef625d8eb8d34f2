"""Extends the online selector for streams: decay, drift handling, liveness and a memory limit."""

import numpy as np

from sigsift.batches import Ints, StateDict, WindowBatch
from sigsift.message import Reason
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.drift.detector import MIN_DRIFT_UNITS, DriftDetector
from sigsift.selectors.drift.naive_bayes import NaiveBayes
from sigsift.selectors.filters.liveness import LivenessTracker
from sigsift.selectors.memory.budget import MemoryBudget
from sigsift.selectors.memory.limiter import MemoryLimiter
from sigsift.selectors.objectives.base import Objective
from sigsift.selectors.online_selector import MAINTENANCE_INTERVAL_WINDOWS, OnlineSelector
from sigsift.selectors.ranking.search_trace import SearchTrace
from sigsift.selectors.sketches.folds import is_common_class

DECAY_STEPS_PER_HALF_LIFE = 8
"""Each step is a pass over all tables. With 8, a step lowers the counts by only 8%."""
MIN_CLASS_WEIGHT_FOR_DECAY = 100
"""Decay pauses while a class that still occurs has fewer windows than this: about 6 a bin."""
MIN_CLASS_WINDOWS_AFTER_DRIFT = 30
"""After a drift, a class keeps its old windows unless it has this many new ones to learn from."""


class AdaptiveSelector(OnlineSelector):
    """Follows a stream that changes: old evidence decays, and a drift discards it."""

    def __init__(self, config: PipelineConfig, objective: Objective) -> None:
        super().__init__(config, objective)
        self._memory_limiter = MemoryLimiter(MemoryBudget(config), self.sketch)
        self._liveness = LivenessTracker()
        self._drift_detector = DriftDetector()
        self._drift_features: Ints = np.zeros(0, np.int64)
        """The features from which the drift detector predicts the target."""

    @property
    def rejected_signals(self) -> tuple[str, ...]:
        return self._memory_limiter.rejected_signals

    def update(self, windows: WindowBatch) -> None:
        super().update(self._memory_limiter.limit_windows(windows))

    def get_inactive_signals(self) -> dict[int, Reason]:
        inactive = self._liveness.get_inactive_signals(self.window_count)
        return {
            signal: reason
            for signal, (reason, last_active_window) in inactive.items()
            if self._has_enough_units_since(last_active_window)
        }

    def get_warnings(self) -> list[str]:
        return list(self._memory_limiter.get_warnings())

    def _count_windows(self, windows: WindowBatch) -> None:
        first_index = self.window_count
        binned, spreads = self.sketch.update(windows)
        self._liveness.update(spreads, first_index)
        self._drift_detector.update(binned, windows.units, self.sketch.is_number)

    def _run_maintenance(self) -> None:
        self._apply_decay()
        self._handle_drift()
        super()._run_maintenance()
        if self._objective.has_labels:
            counts = self.sketch.tables.target_tables.get_joint_counts(self._drift_features)
            self._drift_detector.model = NaiveBayes(self._drift_features, counts)

    def _needs_pair_tables(self) -> bool:
        return self._objective.uses_pair_tables

    def _track_pairs(self, trace: SearchTrace) -> None:
        super()._track_pairs(trace)
        self._drift_features = trace.top_features

    def _start_epoch(self, next_fit_window: int) -> None:
        super()._start_epoch(next_fit_window)
        self._drift_detector = DriftDetector(self.drift_count > 0)

    def _apply_decay(self) -> None:
        """Decay all counts if a step is due and no class that still occurs is too rare."""
        half_life = self._config.half_life
        interval = half_life // DECAY_STEPS_PER_HALF_LIFE
        interval -= interval % MAINTENANCE_INTERVAL_WINDOWS
        if self.window_count % interval:
            return
        reservoir = self.sketch.reservoir
        classes = reservoir.entries["stratum"]
        is_recent = reservoir.entries["index"] >= self.window_count - half_life
        current_classes = classes[is_recent & is_common_class(classes)]
        if reservoir.totals[current_classes].min(initial=np.inf) >= MIN_CLASS_WEIGHT_FOR_DECAY:
            self.sketch.apply_decay(0.5 ** (interval / half_life))

    def _handle_drift(self) -> None:
        """If a drift is detected, drop the windows from before it and start a new epoch."""
        entries = self.sketch.reservoir.entries
        drift_age = self._drift_detector.find_drift_age(entries["unit"])
        if drift_age is None:
            return
        is_outdated = entries["index"] < self.window_count - drift_age
        classes = entries["stratum"]
        new_counts = np.bincount(classes[~is_outdated], minlength=classes.max() + 1)
        can_relearn = new_counts[classes] >= MIN_CLASS_WINDOWS_AFTER_DRIFT
        self.sketch.drop_windows(is_outdated & can_relearn)
        self.drift_count += 1
        self._start_epoch(next_fit_window=self.window_count)

    def _has_enough_units_since(self, window_index: int) -> bool:
        """Return whether `MIN_DRIFT_UNITS` units, or all, have sent a window after this one.

        One unit that sends a long backlog without a signal must not mark the signal as inactive.
        """
        entries = self.sketch.reservoir.entries
        recent_units = np.unique(entries["unit"][entries["index"] > window_index])
        return len(recent_units) >= min(len(np.unique(entries["unit"])), MIN_DRIFT_UNITS)

    def state_dict(self) -> StateDict:
        return {
            **super().state_dict(),
            "memory_limiter": self._memory_limiter.state_dict(),
            "liveness": self._liveness.state_dict(),
            "drift": self._drift_detector.state_dict(),
            "drift_features": self._drift_features,
            "drift_count": self.drift_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._memory_limiter.load_state_dict(state["memory_limiter"])
        self._liveness.load_state_dict(state["liveness"])
        self._drift_detector.load_state_dict(state["drift"])
        self._drift_features = state["drift_features"]
        self.drift_count = state["drift_count"]
