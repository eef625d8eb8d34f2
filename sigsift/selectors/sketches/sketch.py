"""Bins the features of each window, counts them in tables, and refits the bins from a reservoir."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sigsift.batches import (
    MAX_TEXT_LABEL_CODE,
    Codes,
    Floats,
    Hashes,
    Ints,
    Mask,
    Offsets,
    StateDict,
    Values,
    WindowBatch,
    compute_offset_shifts,
)
from sigsift.selectors.config import MemoryCaps, SelectionConfig
from sigsift.selectors.numerics.arrays import resize_array, split_into_blocks
from sigsift.selectors.sketches.contingency_tables import BinnedWindows, ReservoirView
from sigsift.selectors.sketches.discretizer import (
    BIN_COUNT,
    EDGE_COUNT,
    SKIPPED_BIN,
    encode_features,
    refit_edges,
)
from sigsift.selectors.sketches.folds import FOLD_COUNT, FoldScheme
from sigsift.selectors.sketches.reservoir import WindowReservoir
from sigsift.selectors.sketches.senders import Senders
from sigsift.selectors.sketches.table_store import ContingencyTableStore
from sigsift.selectors.sketches.transform import WindowTransform
from sigsift.selectors.sketches.window_features import WindowFeatures

NUMERIC_OUTCOME_COUNT = BIN_COUNT // 2
"""A numeric target is cut at every second edge, which halves the size of every table."""
MAX_FIT_WINDOWS = 2048
"""The sample to which bins are fitted: 128 windows a bin. A refit sorts it for every feature."""


class Sketch:
    """Counts windows. The caller decides when to refit, decay or drop them.

    A feature's index is `signal * len(features) + feature`. An outcome is a class, or the bin of a
    numeric target.
    """

    def __init__(
        self, config: SelectionConfig, memory: MemoryCaps, transform: WindowTransform
    ) -> None:
        self.transform = transform
        self.features = WindowFeatures(config.windows)
        self.reservoir = WindowReservoir(
            step_count=config.windows[-1],
            features_per_signal=len(self.features),
            max_bytes=memory.reservoir_bytes,
            seed=config.seed,
        )
        self.tables = ContingencyTableStore(memory.pair_table_bytes)
        self.names: tuple[str, ...] = ()
        self.offsets: Offsets = {}
        """What has been subtracted from the stored values."""
        self.window_count = 0
        self.is_number = False
        """Whether the target is numeric. It can change once, from False to True."""
        self.folds = FoldScheme()
        self._first_window_indices: Ints = np.zeros(0, np.int64)
        """The window count at which each signal was added."""
        self._edges: Values = np.zeros((EDGE_COUNT, len(self.features), 0), np.float32)
        """(edges, features, signals)."""
        self._target_edges: Values = np.zeros((EDGE_COUNT, 1), np.float32)

    @property
    def can_test_significance(self) -> bool:
        """Whether two outcomes each occur in two folds, so that a held-out fold is predictable."""
        occurs_in_fold = self.tables.target_tables.counts[0, :FOLD_COUNT].sum(axis=1) > 0
        fold_counts = occurs_in_fold.sum(axis=0)
        return bool(np.count_nonzero(fold_counts >= 2) >= 2)

    def get_signal_indices(self, names: Iterable[str]) -> list[int]:
        """Return the indices of `names`, skipping any that is not in the sketch."""
        return [self.names.index(name) for name in names if name in self.names]

    def update(self, windows: WindowBatch) -> tuple[BinnedWindows, Values]:
        """Count `windows`. Returns them binned, and each signal's standard deviation in each."""
        if windows.names != self.names:
            self._add_signals(windows.names)
        if windows.classes is None and not self.is_number:
            self._switch_to_numeric_target()
        folds = self.folds.assign_folds(windows.units, windows.steps)
        values = self.transform.transform_values(windows.values)
        classes = np.zeros(len(windows), np.int64) if windows.classes is None else windows.classes
        weights = windows.weights * self.reservoir.unit_scales.get_scales(windows.units, classes)
        windows = replace(windows, targets=self.transform.compute_targets(values, windows.targets))
        features = self.features.compute_features(values)
        codes = self._encode_features(features, self._edges, windows.filled_steps)
        binned = BinnedWindows(
            codes=codes.reshape(len(windows), -1),
            outcomes=self._encode_targets(windows.targets, windows.classes),
            weights=weights,
            folds=folds,
        )
        self.tables.update(binned)
        self.reservoir.update(windows, codes, self.window_count)
        self.window_count += len(windows)
        return binned, features[:, self.features.get_longest_window_index("std")]

    def create_reservoir_view(self) -> ReservoirView:
        """Return the reservoir, weighted so that its counts estimate those of all windows."""
        slots = self.reservoir.get_slots_by_age()
        entries = self.reservoir.entries[slots]
        return ReservoirView(
            codes=self.reservoir.codes.reshape(len(slots), -1),
            outcomes=self._encode_targets(entries["target"], entries["stratum"]),
            weights=self.reservoir.compute_weights()[slots],
            folds=self.folds.assign_folds(entries["unit"], entries["step"]),
            slots=slots,
        )

    def find_senders(self) -> Senders:
        """Return which units and windows of the reservoir have each signal, in slot order."""
        return Senders.from_windows(self.reservoir.entries["unit"], self.reservoir.values)

    def apply_decay(self, factor: float) -> None:
        """Multiply the weight of every window counted so far by `factor`."""
        self.tables.apply_decay(factor)
        self.reservoir.apply_decay(factor)

    def convert_offsets(self, offsets: Offsets) -> None:
        """Shift the stored values to `offsets`. The caller must then refit the bins."""
        shifts = compute_offset_shifts(self.names, self.offsets, offsets)
        signals = np.flatnonzero(shifts).tolist()
        self.reservoir.values[:, :, signals] += shifts[signals]
        self.transform.erase_signals(signals)
        self.offsets = offsets

    def get_stored_readings(self, name: str) -> tuple[Hashes, Floats]:
        """Return the unit and the value of `name` at each step of each sampled window."""
        if name not in self.names:
            return np.zeros(0, np.uint64), np.zeros(0)
        slots = self.reservoir.get_slots_by_age()
        values = self.reservoir.values[slots, :, self.names.index(name)]
        units = np.repeat(self.reservoir.entries["unit"][slots], values.shape[1])
        return units, values.ravel().astype(np.float64) + self.offsets.get(name, 0.0)

    def erase_signals(self, signals: list[int]) -> None:
        """Remove every stored value of `signals`."""
        self.reservoir.values[:, :, signals] = np.nan
        self.reservoir.codes[:, signals] = SKIPPED_BIN
        self._edges[:, :, signals] = 0
        erased_names = {self.names[signal] for signal in signals}
        self.offsets = {
            name: self.offsets[name] for name in self.offsets if name not in erased_names
        }
        self.transform.erase_signals(signals)

    def drop_windows(self, is_dropped: Mask) -> None:
        """Remove these windows from the reservoir, and recount every table from the rest."""
        self.reservoir.drop_windows(is_dropped)
        self.refit_bins(force=True)

    def refit_bins(self, force: bool = False) -> None:
        """Fit the bins and folds to the reservoir, and recount the tables that they invalidate.

        A recount replaces exact counts by estimates, so without `force`, bins and folds are kept
        unless they have changed materially.
        """
        entries = self.reservoir.entries
        if not len(entries):
            return
        force |= self.reservoir.refit_unit_scales()
        self.reservoir.refit_signal_rarities()
        slots = self.reservoir.draw_slots(MAX_FIT_WINDOWS)
        force |= self.reservoir.is_complete  # A recount then loses nothing.
        folds = FoldScheme.from_windows(
            entries["unit"], entries["step"], entries["stratum"], self.features.lengths[-1]
        )
        has_new_folds = force or not folds.is_similar_to(self.folds)
        if has_new_folds:
            self.folds = folds
        force |= self._refit_transform()
        force |= self._refit_target_edges(entries["target"][slots], force)
        has_new_edges = self._refit_feature_edges(slots, force)
        if has_new_edges.any():
            self._encode_reservoir(np.unique(np.flatnonzero(has_new_edges) // len(self.features)))
            self.tables.within_signal.untrack_features(has_new_edges)
            self.tables.between_signals.untrack_features(has_new_edges)
        if has_new_edges.any() or has_new_folds:
            outdated_features = np.flatnonzero(has_new_edges | has_new_folds)
            self.tables.target_tables.recount_features(
                self.create_reservoir_view(), outdated_features
            )

    def _refit_transform(self) -> bool:
        """Return whether the transform changed. If so, the reservoir's targets are recomputed."""
        has_changed = self.transform.refit_from_reservoir(self.reservoir, self.names)
        if has_changed:
            targets = self.reservoir.entries["target"]
            for block, values in self._iterate_transformed_windows():
                targets[block] = self.transform.compute_targets(values, targets[block])
        return has_changed

    def _refit_target_edges(self, targets: Floats, force: bool) -> bool:
        """Return whether the edges of a numeric target changed."""
        if not self.is_number:
            return False
        return bool(refit_edges(self._target_edges, _to_float32(targets)[:, None], force).any())

    def _refit_feature_edges(self, slots: Ints, force: bool) -> Mask:
        """Return, by feature index, whose edges changed."""
        features = np.empty((len(slots), *self._edges.shape[1:]), np.float32)
        for block, values in self._iterate_transformed_windows(slots):
            features[block] = self.features.compute_features(values)
        filled_steps = self.reservoir.entries["filled"][slots, None]
        features[self.features.required_steps > filled_steps] = np.nan
        edges = self._edges.reshape(EDGE_COUNT, -1)
        has_new_edges = refit_edges(edges, features.reshape(len(slots), -1), force)
        return has_new_edges.reshape(len(self.features), -1).T.ravel()

    def _iterate_transformed_windows(
        self, slots: Ints | None = None
    ) -> Iterator[tuple[slice, Values]]:
        """Yield the windows in `slots`, or all, in blocks that are small enough to copy."""
        values = self.reservoir.values
        window_count = len(values) if slots is None else len(slots)
        for block in split_into_blocks(window_count, values[:1].nbytes):
            block_values = values[block] if slots is None else values[slots[block]]
            yield block, self.transform.transform_values(block_values)

    def _encode_reservoir(self, signals: Ints) -> None:
        """Recompute the reservoir's codes of `signals`."""
        entries = self.reservoir.entries
        codes = self.reservoir.codes
        # Encoding all signals is faster than copying out more than half of them.
        columns = slice(None) if 2 * len(signals) > len(self.names) else signals
        edges = np.ascontiguousarray(self._edges[:, :, columns])
        for block, values in self._iterate_transformed_windows():
            features = self.features.compute_features(values[:, :, columns])
            codes[block, columns] = self._encode_features(features, edges, entries["filled"][block])
        codes[entries["index"][:, None] < self._first_window_indices] = SKIPPED_BIN

    def _encode_features(self, features: Values, edges: Values, filled_steps: Ints) -> Codes:
        # The copy is contiguous, so numba compiles the kernel for one array layout only.
        return encode_features(features, edges, self.features.required_steps, filled_steps.copy())

    def _encode_targets(self, targets: Floats, classes: Ints | None) -> Ints:
        """Return each window's outcome."""
        if classes is not None and not self.is_number:
            return np.ascontiguousarray(classes)
        return np.searchsorted(self._target_edges[1::2, 0], _to_float32(targets))

    def _add_signals(self, names: tuple[str, ...]) -> None:
        """Append the new `names`. Earlier windows count as skipped for them, not as missing."""
        self.names = names
        self._first_window_indices = resize_array(
            self._first_window_indices, (len(names),), self.window_count
        )
        self._edges = resize_array(self._edges, (*self._edges.shape[:2], len(names)))
        self.reservoir.add_signals(len(names), SKIPPED_BIN)
        self.tables.resize_tables(len(names) * len(self.features), self.tables.outcome_count)

    def _switch_to_numeric_target(self) -> None:
        """Drop the windows with text labels, and recount the others by the bin of their target."""
        self.is_number = True
        self.reservoir.merge_classes(
            is_dropped=self.reservoir.entries["target"] <= MAX_TEXT_LABEL_CODE
        )
        self.tables.target_tables.counts[:] = 0
        self.tables.resize_tables(len(self.names) * len(self.features), NUMERIC_OUTCOME_COUNT)
        self.refit_bins(force=True)

    def state_dict(self) -> StateDict:
        return {
            "reservoir": self.reservoir.state_dict(),
            "transform": self.transform.state_dict(),
            **self.tables.state_dict(),
            "names": list(self.names),
            "offsets": [list(item) for item in self.offsets.items()],
            "window_count": self.window_count,
            "is_number": self.is_number,
            "folds": [self.folds.block_steps, self.folds.gap_steps],
            "first_windows": self._first_window_indices,
            "edges": self._edges,
            "target_edges": self._target_edges,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.reservoir.load_state_dict(state["reservoir"])
        self.transform.load_state_dict(state["transform"])
        self.tables.load_state_dict(state)
        self.names = tuple(state["names"])
        self.offsets = dict(state["offsets"])
        self.window_count = state["window_count"]
        self.is_number = state["is_number"]
        block_steps, gap_steps = state["folds"]
        self.folds = FoldScheme(block_steps, gap_steps)
        self._first_window_indices = state["first_windows"]
        self._edges = state["edges"]
        self._target_edges = state["target_edges"]


def _to_float32(targets: Floats) -> Values:
    """Convert to float32, saturating instead of overflowing to infinity."""
    max_value = np.finfo(np.float32).max
    return np.clip(targets, -max_value, max_value).astype(np.float32)
