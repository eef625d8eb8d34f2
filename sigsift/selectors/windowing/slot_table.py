"""A bounded table that gives each unit or timeline a slot in arrays, with LRU eviction."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sigsift.batches import Hashes, Ints, Mask, StateDict
from sigsift.selectors.numerics.arrays import compact_arrays, indices_to_mask, resize_array

Records: TypeAlias = NDArray[Any]
"""A structured array with one record for each slot."""
Record: TypeAlias = Any
"""One element of `Records`."""
RecordFields: TypeAlias = list[tuple[str, DTypeLike]]

NO_SLOT = -1
INDEX_ENTRY_BYTES = 160
"""An allowance for a key's entry in the dict, with its two Python integers."""
MIN_CAPACITY = 16
"""The slots that a table gets however low the memory limit is, so that eviction leaves some."""
RETAINED_FRACTION = 15 / 16
"""Eviction leaves this fraction of the slots in use. It rebuilds the index, so it frees many."""

_COMMON_FIELDS: RecordFields = [
    ("key", np.uint64),
    ("first_row", np.int64),  # The row at which the key got its slot.
    ("row", np.int64),  # The key's most recent row.
]


class PlaneSpec(NamedTuple):
    """Describes a plane: a (slots, depth, signals) array."""

    depth: int
    fill_value: np.generic
    """The initial value of every element, which also sets the dtype."""


class SlotTable:
    """Maps keys to slots. A slot has one record, initially 0, and one block in each plane."""

    def __init__(self, fields: RecordFields, **planes: PlaneSpec) -> None:
        self._fill_values = {name: spec.fill_value for name, spec in planes.items()}
        self._slot_by_key: dict[int, int] = {}
        self.records: Records = np.zeros(0, [*_COMMON_FIELDS, *fields])
        self.planes = {
            name: np.full((0, spec.depth, 0), spec.fill_value) for name, spec in planes.items()
        }
        self.row_count = 0
        """The number of rows that `assign_slots` has yielded. It is the table's clock."""
        self.capacity = MIN_CAPACITY

    def __len__(self) -> int:
        return len(self._slot_by_key)

    def get_slot_bytes(self, signal_count: int) -> int:
        """Return the memory that one slot needs."""
        bytes_per_signal = sum(plane.itemsize * plane.shape[1] for plane in self.planes.values())
        return int(INDEX_ENTRY_BYTES + self.records.itemsize + bytes_per_signal * signal_count)

    def set_dimensions(self, capacity: int, signal_count: int) -> None:
        """Resize the table. It evicts before it widens the planes, to stay within its memory."""
        self.capacity = max(capacity, MIN_CAPACITY)
        if len(self) > self.capacity:
            self._evict_slots()
        self._resize_arrays(min(len(self.records), self.capacity), signal_count)

    def erase_signals(self, is_erased: Mask) -> None:
        """Reset these signals to the fill value in every plane."""
        for name, plane in self.planes.items():
            plane[:, :, is_erased[: plane.shape[2]]] = self._fill_values[name]

    def assign_slots(self, keys: Hashes) -> Iterator[tuple[slice, Ints]]:
        """Yield consecutive ranges of rows with their slots, or `NO_SLOT` for a rejected key.

        Eviction happens between ranges, so the slots are valid only until the next iteration.
        """
        start = 0
        while start < len(keys):
            slots = self._assign_until_full(keys[start:])
            admitted_rows = np.flatnonzero(slots >= 0)
            np.maximum.at(self.records["row"], slots[admitted_rows], self.row_count + admitted_rows)
            self.row_count += len(slots)
            yield slice(start, start + len(slots)), slots
            start += len(slots)

    def find_slots(self, keys: Hashes) -> Ints:
        """Return the slot of each key, or `NO_SLOT`."""
        slots = map(self._slot_by_key.get, keys.tolist(), repeat(NO_SLOT))
        return np.fromiter(slots, np.int64, len(keys))

    def _get_admission_mask(self, keys: Hashes) -> Mask:
        """Return which of the batch's remaining rows may get a new slot. A hook for subclasses."""
        return np.ones(len(keys), np.bool_)

    def _choose_retained(self, records: Records, max_count: int) -> Mask:
        """Return at most `max_count` slots to keep in an eviction. A hook for subclasses."""
        return indices_to_mask(len(records), np.argsort(records["row"])[-max_count:])

    def _assign_until_full(self, keys: Hashes) -> Ints:
        """Return the slots of the rows up to the first that needs an eviction: at least one row."""
        slots = self.find_slots(keys)
        new_rows = np.flatnonzero((slots < 0) & self._get_admission_mask(keys))
        if not len(new_rows):
            return slots
        _, first_indices = np.unique(keys[new_rows], return_index=True)
        first_rows = np.sort(new_rows[first_indices])
        free_count = self.capacity - len(self)
        if free_count == 0 and first_rows[0] == 0:
            self._evict_slots()
            return self._assign_until_full(keys)
        added_rows = first_rows[:free_count]
        self._add_keys(keys[added_rows], self.row_count + added_rows)
        end = first_rows[free_count] if len(first_rows) > free_count else len(keys)
        slots = self.find_slots(keys[:end])
        is_before_admission = self.records["first_row"][slots] > self.row_count + np.arange(end)
        return np.where(is_before_admission, NO_SLOT, slots)

    def _add_keys(self, keys: Hashes, rows: Ints) -> None:
        start = len(self)
        end = start + len(keys)
        if end > len(self.records):
            self._resize_arrays(min(2 * end, self.capacity))
        self.records[start:end] = 0
        self.records["key"][start:end] = keys
        self.records["first_row"][start:end] = rows
        for name, plane in self.planes.items():
            plane[start:end] = self._fill_values[name]
        self._slot_by_key.update(zip(keys.tolist(), range(start, end), strict=True))

    def _resize_arrays(self, slot_count: int, signal_count: int | None = None) -> None:
        self.records = resize_array(self.records, (slot_count,))
        for name, plane in self.planes.items():
            shape = (slot_count, plane.shape[1], signal_count or plane.shape[2])
            self.planes[name] = resize_array(plane, shape, self._fill_values[name])

    def _evict_slots(self) -> None:
        max_count = int(self.capacity * RETAINED_FRACTION)
        is_retained = self._choose_retained(self.records[: len(self)], max_count)
        retained_count = compact_arrays(is_retained, self.records, *self.planes.values())
        self._rebuild_index(retained_count)

    def _rebuild_index(self, slot_count: int) -> None:
        keys = self.records["key"][:slot_count].tolist()
        self._slot_by_key.clear()
        self._slot_by_key.update(zip(keys, range(slot_count), strict=True))

    def state_dict(self) -> StateDict:
        return {
            "records": self.records[: len(self)],
            "planes": {name: plane[: len(self)] for name, plane in self.planes.items()},
            "rows": self.row_count,
            "capacity": self.capacity,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.records = state["records"]
        self.planes = dict(state["planes"])
        self.row_count = state["rows"]
        self.capacity = state["capacity"]
        self._rebuild_index(len(self.records))
