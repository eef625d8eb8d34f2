"""Holds a sketch's contingency tables, and batches their updates."""

from sigsift.batches import StateDict
from sigsift.selectors.sketches.contingency_tables import BinnedWindows, PairTables, TargetTables

MAX_PENDING_WINDOWS = 1024
"""The tables are larger than the CPU's cache, so each pass over them should count many windows."""


class ContingencyTableStore:
    """Buffers windows until there are `MAX_PENDING_WINDOWS`, or until a table is read."""

    def __init__(self, max_pair_bytes: int) -> None:
        self._target_tables = TargetTables()
        # Stage two reads more pairs than stage one, and its tables have an axis for the outcome.
        self._within_signal = PairTables(merge_bins=False, max_bytes=max_pair_bytes // 4)
        self._between_signals = PairTables(merge_bins=True, max_bytes=max_pair_bytes * 3 // 4)
        self._pending: list[BinnedWindows] = []

    @property
    def target_tables(self) -> TargetTables:
        """The tables of each feature with the target."""
        self._flush()
        return self._target_tables

    @property
    def within_signal(self) -> PairTables:
        """The tables of two features of one signal."""
        self._flush()
        return self._within_signal

    @property
    def between_signals(self) -> PairTables:
        """The tables of features of two signals, with the target."""
        self._flush()
        return self._between_signals

    @property
    def outcome_count(self) -> int:
        return int(self._target_tables.counts.shape[-1])

    def resize_tables(self, feature_count: int, outcome_count: int) -> None:
        """Resize the tables for this many features and outcomes, keeping their counts."""
        self.target_tables.resize_tables(feature_count, outcome_count)
        self.between_signals.resize_tables(outcome_count)

    def update(self, binned: BinnedWindows) -> None:
        """Add `binned` to the tables, resizing them for any new class."""
        outcome_count = int(binned.outcomes.max()) + 1
        if outcome_count > self.outcome_count:
            self.resize_tables(binned.codes.shape[1], outcome_count)
        self._pending.append(binned)
        if sum(map(len, self._pending)) >= MAX_PENDING_WINDOWS:
            self._flush()

    def apply_decay(self, factor: float) -> None:
        """Multiply every count by `factor`."""
        self.target_tables.counts *= factor
        self.within_signal.counts *= factor
        self.between_signals.counts *= factor

    def _flush(self) -> None:
        if not self._pending:
            return
        binned = BinnedWindows.concatenate(self._pending)
        self._pending = []
        self._target_tables.update(binned)
        self._within_signal.update(binned)
        self._between_signals.update(binned)

    def state_dict(self) -> StateDict:
        return {
            "target_tables": self.target_tables.counts,
            "within_signal": self.within_signal.state_dict(),
            "between_signals": self.between_signals.state_dict(),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.target_tables.counts = state["target_tables"]
        self.within_signal.load_state_dict(state["within_signal"])
        self.between_signals.load_state_dict(state["between_signals"])
