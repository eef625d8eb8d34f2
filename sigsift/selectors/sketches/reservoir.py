"""Keeps a bounded, weighted sample of raw windows, stratified by class.

This is priority sampling: a window's priority is its weight divided by a uniform draw, and each
class keeps its highest priorities. Decay raises the weight of later windows instead of lowering
that of earlier ones, so a priority never changes and the sample does not depend on batching.
Classes share the capacity equally, and what a rare class does not use goes to the others.

Two adjustments make the sample represent the fleet. A window with rarely sent signals is sampled
more often, and weighs less to match. The weight of an over-represented unit is scaled down.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Codes, Floats, Ints, Mask, StateDict, Values, WindowBatch
from sigsift.limits import MAX_CLASSES
from sigsift.selectors.numerics.arrays import (
    compact_arrays,
    compute_stratum_quota,
    hash_splitmix64,
    indices_to_mask,
    resize_array,
    select_top_per_stratum,
)
from sigsift.selectors.sketches.unit_weights import UnitScales

MIN_RESERVOIR_WINDOWS = 2 * MAX_CLASSES
"""Two windows for every possible class, whatever the memory limit."""
MAX_RESERVOIR_WINDOWS = 16_384
"""Twice a study's sample. A larger reservoir would slow every refit and every recount."""
MIN_LOG_WEIGHT = -200
"""Keeps the weights of a class that has long been absent from underflowing to a sum of 0."""
MAX_SIGNAL_RARITY = 64
"""Bounds the extra sampling of windows with rare signals. It suits a fleet in which only 2% of the
units send everything."""
THINNING_SEED_OFFSET = 1
"""Makes the draws that thin an over-represented unit independent of the priorities."""

ENTRY_DTYPE = np.dtype(
    [
        ("index", np.int64),  # the position in the stream of windows
        ("filled", np.int64),  # the number of real steps
        ("unit", np.uint64),
        ("step", np.int64),
        ("target", np.float64),
        ("stratum", np.int64),  # the class, or 0 for a numeric target
        ("log_weight", np.float64),
        ("priority", np.float64),  # also a logarithm
        ("log_rarity", np.float64),  # how much more often such a window is sampled
    ]
)
Entries = NDArray[Any]
"""An array of `ENTRY_DTYPE`."""


class WindowReservoir:
    """Stores each sampled window's entry, values and codes at the same index: its slot.

    The order of slots depends on batching. Use `get_slots_by_age` wherever order affects a result.
    """

    def __init__(
        self, step_count: int, features_per_signal: int, max_bytes: int, seed: int
    ) -> None:
        self._max_bytes = max_bytes
        self._seed = seed
        self._values: Values = np.empty((0, step_count, 0), np.float32)
        self._codes: Codes = np.empty((0, 0, features_per_signal), np.uint8)
        self.entries: Entries = np.empty(0, ENTRY_DTYPE)
        self.totals: Floats = np.zeros(MAX_CLASSES)
        """The decayed weight of all of each class's windows, sampled or not."""
        self._priority_cutoffs: Floats = np.full(MAX_CLASSES, -np.inf)
        """The highest priority that each class has evicted."""
        self._class_quota = MAX_RESERVOIR_WINDOWS
        self._log_weight_offset = 0.0
        """Added to the log weight of new windows: minus the logarithm of all decay so far."""
        self.unit_scales = UnitScales()
        """The scales with which every table has been counted."""
        self._signal_rarities: Ints = np.zeros(0, np.int64)
        """For each signal, one window in this many has it."""

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def values(self) -> Values:
        """The raw windows, as (slots, steps, signals)."""
        return self._values[: len(self)]

    @property
    def codes(self) -> Codes:
        """The windows' bins, as (slots, signals, features). The sketch keeps them current."""
        return self._codes[: len(self)]

    @property
    def is_complete(self) -> bool:
        """Whether no window has been evicted, so that a recount from the reservoir is exact."""
        return bool(np.isinf(self._priority_cutoffs).all())

    def get_window_bytes(self, signal_count: int) -> int:
        """Return the memory that one window of `signal_count` signals takes."""
        signal_bytes = self._values.itemsize * self._values.shape[1] + self._codes.shape[2]
        return int(signal_count * signal_bytes + ENTRY_DTYPE.itemsize)

    def get_capacity(self, signal_count: int) -> int:
        """Return how many windows of `signal_count` signals the reservoir can hold."""
        window_count = self._max_bytes // self.get_window_bytes(signal_count)
        return int(np.clip(window_count, MIN_RESERVOIR_WINDOWS, MAX_RESERVOIR_WINDOWS))

    def add_signals(self, signal_count: int, fill_code: int) -> None:
        """Grow to `signal_count` signals, evicting the windows that no longer fit.

        In stored windows, a new signal has NaN values and `fill_code` as every bin.
        """
        self._evict_to_capacity(signal_count)
        values_shape = (len(self), self._values.shape[1], signal_count)
        codes_shape = (len(self), signal_count, self._codes.shape[2])
        self._values = resize_array(self._values, values_shape, np.nan)
        self._codes = resize_array(self._codes, codes_shape, fill_code)

    def update(self, windows: WindowBatch, codes: Codes, first_index: int) -> None:
        """Offer `windows` to the sample. `first_index` is the first one's index in the stream."""
        new_entries = self._create_entries(windows, first_index)
        np.add.at(self.totals, new_entries["stratum"], windows.weights)

        # 1. Choose among the stored windows and the new ones that are above their class's cutoff.
        old_count = len(self)
        signal_count = len(windows.names)
        cutoffs = self._priority_cutoffs[new_entries["stratum"]]
        candidates = np.flatnonzero(new_entries["priority"] > cutoffs)
        strata = np.concatenate([self.entries["stratum"], new_entries["stratum"][candidates]])
        priorities = np.concatenate([self.entries["priority"], new_entries["priority"][candidates]])
        is_kept = self._apply_quota(strata, priorities, signal_count)
        admitted = candidates[is_kept[old_count:]]

        # 2. Store the admitted windows in the slots of evicted ones, and then at the end.
        evicted_slots = np.flatnonzero(~is_kept[:old_count])
        free_slots = np.concatenate([evicted_slots, np.arange(old_count, len(is_kept))])
        slots = free_slots[: len(admitted)]
        slot_count = max(old_count, slots.max(initial=-1) + 1)
        self._resize_slots(slot_count, signal_count)
        self.entries[slots] = new_entries[admitted]
        self._values[slots] = windows.values[admitted]
        self._codes[slots] = codes[admitted]

        # 3. Remove the evicted windows that were not overwritten.
        unused_slots = evicted_slots[len(admitted) :]
        if len(unused_slots):
            self._retain_slots(~indices_to_mask(slot_count, unused_slots))

    def apply_decay(self, factor: float) -> None:
        """Multiply the weight of every window so far by `factor`."""
        self.totals *= factor
        self._log_weight_offset -= np.log(factor)

    def drop_windows(self, is_dropped: Mask) -> None:
        """Remove these windows and the weight that they represent. Their classes then refill."""
        weights = self._compute_unscaled_weights()
        strata = self.entries["stratum"]
        kept_slots = self._get_masked_slots_by_age(~is_dropped)
        totals = np.bincount(strata[kept_slots], weights[kept_slots], minlength=MAX_CLASSES)
        self.totals = totals.astype(np.float64)
        self.entries["log_weight"] = np.log(weights) + self._log_weight_offset
        self._priority_cutoffs[strata[is_dropped]] = -np.inf
        self._class_quota = MAX_RESERVOIR_WINDOWS
        self._retain_slots(~is_dropped)

    def merge_classes(self, is_dropped: Mask) -> None:
        """Drop these windows and put the rest in one stratum, because the target is numeric."""
        self.drop_windows(is_dropped)
        self.entries["stratum"] = 0
        self.totals = resize_array(self.totals.sum(keepdims=True), (MAX_CLASSES,))
        self._priority_cutoffs[:] = -np.inf
        self.unit_scales = UnitScales()

    def compute_weights(self) -> Floats:
        """Return the decayed weight that each window represents, with each unit's bounded."""
        return self._compute_unscaled_weights() * self._get_entry_scales()

    def refit_unit_scales(self) -> bool:
        """Fit the scales to the sample. Returns whether they changed, which outdates all tables."""
        slots = self.get_slots_by_age()
        entries = self.entries[slots]
        windows = (entries["unit"], entries["stratum"], self._compute_unscaled_weights()[slots])
        scales = UnitScales.from_windows(*windows, entries["target"])
        has_changed = scales.differs_from(self.unit_scales, *windows)
        if has_changed:
            self.unit_scales = scales
        return has_changed

    def refit_signal_rarities(self) -> None:
        """Measure how rarely each signal is sent, for the sampling of later windows."""
        slots = self.get_slots_by_age()
        is_present = ~np.isnan(self.values[slots, -1])
        weights = self.compute_weights()[slots]
        shares = np.einsum("w,ws->s", weights, is_present) / weights.sum()
        rarities = 1 / np.maximum(shares, 1 / MAX_SIGNAL_RARITY)
        self._signal_rarities = np.rint(rarities).astype(np.int64)

    def _get_entry_scales(self) -> Floats:
        return self.unit_scales.get_scales(self.entries["unit"], self.entries["stratum"])

    def _compute_unscaled_weights(self) -> Floats:
        """Return the decayed weight that each window represents. A class's add up to its total."""
        strata = self.entries["stratum"]
        cutoffs = self._priority_cutoffs[strata] - self.entries["log_rarity"]
        log_weights = np.maximum(self.entries["log_weight"], cutoffs)
        weights = np.exp(np.maximum(log_weights - self._log_weight_offset, MIN_LOG_WEIGHT))
        slots = self.get_slots_by_age()
        class_sums = np.bincount(strata[slots], weights[slots], minlength=MAX_CLASSES)
        return weights * self.totals[strata] / class_sums[strata]

    def get_slots_by_age(self) -> Ints:
        """Return all slots, oldest window first."""
        return np.argsort(self.entries["index"])

    def draw_slots(self, max_count: int, among: Mask | None = None) -> Ints:
        """Return the slots that a reservoir of `max_count` windows would keep, oldest first.

        The windows of an over-represented unit are first thinned to its scale.
        """
        is_included = (
            self._draw_uniform(self.entries["index"], THINNING_SEED_OFFSET)
            <= self._get_entry_scales()
        )
        if among is not None:
            is_included &= among
        slots = self._get_masked_slots_by_age(is_included)
        strata = self.entries["stratum"][slots]
        priorities = self.entries["priority"][slots]
        quota = _compute_class_quota(strata, max_count)
        return slots[select_top_per_stratum(strata, priorities, quota)]

    def _get_masked_slots_by_age(self, is_included: Mask) -> Ints:
        slots = self.get_slots_by_age()
        return slots[is_included[slots]]

    def _create_entries(self, windows: WindowBatch, first_index: int) -> Entries:
        entries = np.empty(len(windows), ENTRY_DTYPE)
        entries["index"] = first_index + np.arange(len(windows))
        entries["filled"] = windows.filled_steps
        entries["unit"] = windows.units
        entries["step"] = windows.steps
        entries["target"] = windows.targets
        entries["stratum"] = 0 if windows.classes is None else windows.classes
        entries["log_weight"] = np.log(windows.weights) + self._log_weight_offset
        entries["log_rarity"] = np.log(self._compute_rarities(windows))
        log_draws = np.log(self._draw_uniform(entries["index"]))
        entries["priority"] = entries["log_weight"] + entries["log_rarity"] - log_draws
        return entries

    def _compute_rarities(self, windows: WindowBatch) -> Floats:
        """Return, for each window, the rarities of the signals that it has, per signal in all."""
        if (self._signal_rarities <= 1).all():
            return np.ones(len(windows))
        is_present = ~np.isnan(windows.values[:, -1, : len(self._signal_rarities)])
        return np.maximum(is_present @ self._signal_rarities / len(self._signal_rarities), 1)

    def _draw_uniform(self, indices: Ints, seed_offset: int = 0) -> Floats:
        """Return a number in (0, 1] that depends only on each index and the seed."""
        return (hash_splitmix64(indices + 1, self._seed ^ seed_offset) + 1.0) / 2.0**64

    def _apply_quota(self, strata: Ints, priorities: Floats, signal_count: int) -> Mask:
        """Return which windows fit, and raise each class's cutoff to those that do not."""
        quota = _compute_class_quota(strata, self.get_capacity(signal_count))
        self._class_quota = min(self._class_quota, quota)
        is_kept = select_top_per_stratum(strata, priorities, self._class_quota)
        np.maximum.at(self._priority_cutoffs, strata[~is_kept], priorities[~is_kept])
        return is_kept

    def _evict_to_capacity(self, signal_count: int) -> None:
        is_kept = self._apply_quota(self.entries["stratum"], self.entries["priority"], signal_count)
        self._retain_slots(is_kept)

    def _resize_slots(self, slot_count: int, signal_count: int) -> None:
        if slot_count > len(self._values):
            # Allocate the full capacity at once: zero pages take no memory until they are written.
            capacity = max(slot_count, self.get_capacity(signal_count))
            self._values = resize_array(self._values, (capacity, *self._values.shape[1:]))
            self._codes = resize_array(self._codes, (capacity, *self._codes.shape[1:]))
        self.entries = resize_array(self.entries, (slot_count,))

    def _retain_slots(self, is_kept: Mask) -> None:
        kept_count = compact_arrays(is_kept, self.entries, self._values, self._codes)
        self.entries = self.entries[:kept_count]

    def state_dict(self) -> StateDict:
        return {
            "values": self.values,
            "codes": self.codes,
            "entries": self.entries,
            "totals": self.totals,
            "cutoffs": self._priority_cutoffs,
            "quota": self._class_quota,
            "max_bytes": self._max_bytes,
            "age": float(self._log_weight_offset),
            "unit_scales": self.unit_scales.state_dict(),
            "signal_rarities": self._signal_rarities,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state, which may have been stored under another memory limit."""
        self._values = state["values"]
        self._codes = state["codes"]
        self.entries = state["entries"]
        self.totals = state["totals"]
        self._priority_cutoffs = state["cutoffs"]
        self._log_weight_offset = state["age"]
        self._class_quota = state["quota"]
        self.unit_scales = UnitScales(**state["unit_scales"])
        self._signal_rarities = state["signal_rarities"]
        if self._max_bytes > state["max_bytes"]:
            self._class_quota = MAX_RESERVOIR_WINDOWS
        elif self._max_bytes < state["max_bytes"]:
            # This adds no signal. It evicts windows and frees their memory.
            self.add_signals(self._values.shape[2], fill_code=0)


def _compute_class_quota(strata: Ints, capacity: int) -> int:
    """Return the most windows that each class may keep for all to fit in `capacity`."""
    if len(strata) <= capacity:
        return MAX_RESERVOIR_WINDOWS
    return compute_stratum_quota(strata, capacity)
