"""Computes how `memory_limit` is divided among the components, for a given number of signals.

The reservoir and the pair tables have fixed shares. The target tables and the moments cannot be
downsampled, so they take what the signals need, and classes and units share the remainder. All
state is counted twice, because a checkpoint may hold a copy of it while it is written.
"""

from bisect import bisect_left

from sigsift.errors import InputError
from sigsift.limits import MAX_CLASSES, MAX_SIGNALS
from sigsift.selectors.config import RUNTIME_BYTES, PipelineConfig
from sigsift.selectors.objectives.health.conditions import MAX_CONDITIONS
from sigsift.selectors.sketches.discretizer import SKIPPED_BIN
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.reservoir import MIN_RESERVOIR_WINDOWS
from sigsift.selectors.sketches.sketch import NUMERIC_OUTCOME_COUNT
from sigsift.selectors.sketches.window_features import WindowFeatures

FLOAT32_BYTES = 4
FLOAT64_BYTES = 8

TARGET_TABLE_BYTES = FLOAT64_BYTES * (FOLD_COUNT + 1) * (SKIPPED_BIN + 1)
"""The counts of one feature for one outcome, in every fold and bin."""
TARGET_TABLE_COPIES = 3
"""The tables themselves, a checkpoint's copy, and a temporary copy during a ranking."""
TEMPORARY_RESERVOIR_COPIES = 3
"""An allowance for what a refit, a study's input or a resize copies from the reservoir."""

MOMENT_BYTES_PER_SIGNAL_PAIR = {
    "coverage": 3 * FLOAT64_BYTES * FOLD_COUNT,
    "health": 3 * FLOAT64_BYTES * MAX_CONDITIONS,
}
"""By target kind: three matrices for each fold or operating condition, held during a fit."""
SOLVER_BYTES_PER_SIGNAL_PAIR = {"coverage": 250, "health": 32 * MAX_CONDITIONS}
"""By target kind: an allowance for the temporary matrices of the regression or the index fit."""
CORRELATION_BYTES_PER_SIGNAL_PAIR = 40
"""An allowance for the temporary matrices of the search for duplicate signals."""
SCORE_BYTES_PER_FEATURE_PAIR = 256
"""An allowance for each pair of features whose score a ranking has cached."""

MIN_UNIT_STATE_DIVISOR = 4
"""The units always get the reservoir's cap divided by this. `can_hold` reserves enough for it."""


class MemoryBudget:
    """The size, in bytes, to which each component can grow under one config."""

    def __init__(self, config: PipelineConfig) -> None:
        self.limit_bytes = config.memory_limit
        self._caps = config.memory
        self._selection = config.selection
        self._features_per_signal = len(WindowFeatures(config.selection.windows))
        self._target_kind = config.target.resolved_kind

    def check_minimum(self) -> None:
        """Raise `InputError` if `memory_limit` cannot hold even one signal."""
        if not self.can_hold(signal_count=1, class_count=1):
            raise InputError(
                f"memory_limit={self.limit_bytes >> 20}MiB cannot hold one signal with "
                f"selection.windows={list(self._selection.windows)}. "
                "Increase memory_limit or reduce selection.windows."
            )

    def can_hold(self, signal_count: int, class_count: int) -> bool:
        """Return whether this many signals and classes fit, with one share left for the units."""
        if self._get_spare_bytes(signal_count) < self._caps.reservoir_bytes:
            return False
        return class_count <= self.get_max_class_count(signal_count)

    def get_max_signal_count(self, class_count: int) -> int:
        """Return how many signals fit with `class_count` classes."""
        signal_counts = range(1, MAX_SIGNALS + 1)
        return bisect_left(signal_counts, True, key=lambda n: not self.can_hold(n, class_count))

    def get_max_class_count(self, signal_count: int) -> int:
        """Return how many classes fit. Those past the first few may use half the spare bytes."""
        if self._target_kind not in ("auto", "class"):
            return NUMERIC_OUTCOME_COUNT
        available_bytes = max(self._get_spare_bytes(signal_count), 0) // 2
        table_bytes = self._get_target_table_bytes(max(signal_count, 1), class_count=1)
        extra_class_count = available_bytes // (TARGET_TABLE_COPIES * table_bytes)
        return min(NUMERIC_OUTCOME_COUNT + extra_class_count, MAX_CLASSES)

    def get_unit_state_bytes(self, signal_count: int) -> int:
        """Return the bytes for all units: half of what the classes leave, as a copy is counted."""
        spare_bytes = self._get_spare_bytes(signal_count, self.get_max_class_count(signal_count))
        min_bytes = self._caps.reservoir_bytes // MIN_UNIT_STATE_DIVISOR
        return min(max(spare_bytes // 2, min_bytes), self._caps.unit_bytes)

    def get_bytes_by_component(self, signal_count: int) -> dict[str, int]:
        """Return the maximum size of each component. Together they are the whole process."""
        class_count = self.get_max_class_count(signal_count)
        unit_bytes = self.get_unit_state_bytes(signal_count)
        return self._compute_components(signal_count, class_count, unit_bytes)

    def _get_spare_bytes(self, signal_count: int, class_count: int = NUMERIC_OUTCOME_COUNT) -> int:
        """Return the bytes that are left before the units get any."""
        components = self._compute_components(signal_count, class_count, unit_bytes=0)
        return self.limit_bytes - sum(components.values())

    def _compute_components(
        self, signal_count: int, class_count: int, unit_bytes: int
    ) -> dict[str, int]:
        state = {
            "units": unit_bytes,
            "buffer": self._get_reservoir_bytes(signal_count),
            "pair tables": 0 if self._target_kind == "coverage" else self._caps.pair_table_bytes,
            "target tables": self._get_target_table_bytes(signal_count, class_count),
            "moments": MOMENT_BYTES_PER_SIGNAL_PAIR.get(self._target_kind, 0) * signal_count**2,
        }
        return {
            **state,
            "checkpoint": sum(state.values()),
            "work": self._get_temporary_bytes(signal_count, class_count),
            "runtime": RUNTIME_BYTES,
        }

    def _get_reservoir_bytes(self, signal_count: int) -> int:
        value_bytes = FLOAT32_BYTES * self._selection.windows[-1]
        window_bytes = signal_count * (value_bytes + self._features_per_signal)  # A bin is a byte.
        return max(self._caps.reservoir_bytes, MIN_RESERVOIR_WINDOWS * window_bytes)

    def _get_target_table_bytes(self, signal_count: int, class_count: int) -> int:
        return TARGET_TABLE_BYTES * self._features_per_signal * signal_count * class_count

    def _get_temporary_bytes(self, signal_count: int, class_count: int) -> int:
        """Return the peak allocation of a refit, a ranking, a study's input or a resize."""
        stage_two_features = min(self._selection.per_signal, self._features_per_signal)
        signal_pair_count = signal_count * 2 * self._selection.max_signal_count
        ranking_bytes = (
            self._get_target_table_bytes(signal_count, class_count)
            + CORRELATION_BYTES_PER_SIGNAL_PAIR * signal_count**2
            + SCORE_BYTES_PER_FEATURE_PAIR * signal_pair_count * stage_two_features**2
        )
        solver_bytes = SOLVER_BYTES_PER_SIGNAL_PAIR.get(self._target_kind, 0) * signal_count**2
        reservoir_bytes = self._get_reservoir_bytes(signal_count)
        return max(
            TEMPORARY_RESERVOIR_COPIES * reservoir_bytes + ranking_bytes,
            reservoir_bytes + solver_bytes,
        )
