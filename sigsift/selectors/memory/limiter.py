"""Removes from windows the signals and classes that do not fit in `memory_limit`."""

from collections.abc import Iterator
from dataclasses import replace

from sigsift.batches import StateDict, WindowBatch
from sigsift.errors import InputError
from sigsift.selectors.memory.budget import MemoryBudget
from sigsift.selectors.sketches.sketch import Sketch


class MemoryLimiter:
    """Keeps a sketch within its budget by rejecting the signals and classes that appeared last."""

    def __init__(self, budget: MemoryBudget, sketch: Sketch) -> None:
        self._budget = budget
        self._sketch = sketch
        self.rejected_signals: tuple[str, ...] = ()
        self._rejected_window_count = 0

    def limit_windows(self, windows: WindowBatch) -> WindowBatch:
        """Return `windows` without the signals, and the windows of classes, that do not fit."""
        outcome_count = self._sketch.tables.outcome_count
        if windows.names != self._sketch.names:
            max_signal_count = self._budget.get_max_signal_count(outcome_count)
            self.rejected_signals = windows.names[max_signal_count:]
            windows = replace(
                windows,
                names=windows.names[:max_signal_count],
                values=windows.values[:, :, :max_signal_count],
            )
        if windows.classes is None or windows.classes.max(initial=0) < outcome_count:
            return windows
        is_accepted = windows.classes < self._budget.get_max_class_count(len(windows.names))
        self._rejected_window_count += int((~is_accepted).sum())
        return windows[is_accepted]

    def get_warnings(self) -> Iterator[str]:
        """Yield a warning if signals were rejected, and one if classes were."""
        if self.rejected_signals:
            yield (
                f"{self._format_limit()} holds {len(self._sketch.names):,} signals, so "
                f"{len(self.rejected_signals):,} are not read. Increase memory_limit."
            )
        if self._rejected_window_count:
            yield (
                f"{self._format_limit()} cannot hold every class, so "
                f"{self._rejected_window_count:,} windows were skipped. Increase memory_limit."
            )

    def _format_limit(self) -> str:
        return f"memory_limit={self._budget.limit_bytes >> 20}MiB"

    def state_dict(self) -> StateDict:
        return {
            "rejected_signals": list(self.rejected_signals),
            "rejected_window_count": self._rejected_window_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state, after the sketch has loaded its own.

        Raises `InputError` if the sketch's target tables, which cannot be downsampled, do not fit.
        """
        self.rejected_signals = tuple(state["rejected_signals"])
        self._rejected_window_count = state["rejected_window_count"]
        signal_count = len(self._sketch.names)
        outcome_count = self._sketch.tables.outcome_count
        if not self._budget.can_hold(signal_count, outcome_count):
            raise InputError(
                f"{self._format_limit()} cannot hold the stored tables of {signal_count:,} signals "
                f"and {outcome_count} classes. Increase memory_limit."
            )
