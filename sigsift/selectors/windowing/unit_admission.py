"""Decides which units are read when there are more units than slots.

An eviction takes these steps in order, until it has freed enough slots:

1. It evicts the idle units.
2. If most slots hold ids that appeared only once, it evicts those. From then on an id must recur
   to get a slot, so the ids of a faulty producer cannot displace real units.
3. It lowers the fraction of hashes that is admitted, which samples the fleet and avoids thrashing.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Hashes, Mask, StateDict
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.slot_table import RecordFields, Records, SlotTable

IDLE_ROUNDS = 16
"""A unit is idle after the fleet has sent this many rows per unit without it.

A lower value frees slots sooner, but evicts units that only send more slowly than the others.
"""
RECURRENCE_ROWS = 256
"""An id recurs if it appears this many rows after its first row, so one burst does not count.

Candidates store their first row in periods of this length, so they wait one to two periods.
"""
CANDIDATE_ID_CAPACITY = 1 << 20
"""The entries, of 8 bytes each, in a stream's table of ids that are waiting to recur."""

ADMISSION_INCREASE_FACTOR = 1.5
"""Raises the admitted fraction when under half of the slots are active. Under 2, so they fit."""
ADMISSION_DECREASE_FACTOR = 15 / 16
"""Lowers the admitted fraction in small steps, so that few units are evicted needlessly."""

_HASH_RANGE = 2.0**64
_TAG_SHIFT_BITS = np.uint64(24)
"""A candidate's tag is taken from bits of its hash above those that index the table."""

CandidateTable: TypeAlias = NDArray[np.uint32]
"""(entries, 2): the tag of the last id that hashed to the entry, and its first period."""


class UnitAdmission(SlotTable):
    """A slot table of units that admits only some of them when it is too small for all.

    With a `candidate_id_capacity` of 0, ids never have to recur. That suits a file, which may list
    its units one after another.
    """

    def __init__(self, fields: RecordFields, candidate_id_capacity: int) -> None:
        super().__init__(fields)
        self._candidate_id_capacity = candidate_id_capacity
        self.admitted_fraction = 1.0
        """The fraction of all unit hashes that may get a slot."""
        self._candidates: CandidateTable = np.zeros((0, 2), np.uint32)
        self._has_recurred: Mask = np.zeros(0, np.bool_)
        """For the rows of the current batch, cached so that each is recorded only once."""
        self._recorded_row_count = 0
        """The `row_count` at the end of `_has_recurred`."""

    @property
    def requires_recurrence(self) -> bool:
        """Whether a new id must recur before it gets a slot."""
        return len(self._candidates) > 0

    def set_dimensions(self, capacity: int, signal_count: int) -> None:
        growth_factor = max(capacity / self.capacity, 1)
        self.admitted_fraction = min(1.0, self.admitted_fraction * growth_factor)
        super().set_dimensions(capacity, signal_count)

    def _get_admission_mask(self, keys: Hashes) -> Mask:
        if not self.requires_recurrence:
            return self._is_sampled(keys)
        end_row = self.row_count + len(keys)
        if self._recorded_row_count < end_row:
            keys = np.ascontiguousarray(keys)
            self._has_recurred = _record_candidates(self._candidates, keys, self.row_count)
            self._recorded_row_count = end_row
        return self._is_sampled(keys) & self._has_recurred[-len(keys) :]

    def _is_sampled(self, keys: Hashes) -> Mask:
        return keys / _HASH_RANGE <= self.admitted_fraction

    def _choose_retained(self, records: Records, max_count: int) -> Mask:
        max_idle_rows = IDLE_ROUNDS * self.capacity / self.admitted_fraction
        is_retained = self.row_count - records["row"] <= max_idle_rows
        is_transient = is_retained & (records["row"] - records["first_row"] < RECURRENCE_ROWS)
        is_flooded = is_retained.sum() > max_count and 2 * is_transient.sum() > max_count
        if is_retained.sum() < self.capacity / 2:
            self.admitted_fraction = min(1.0, self.admitted_fraction * ADMISSION_INCREASE_FACTOR)
            self._reset_candidates(capacity=0)
        elif is_flooded and self._candidate_id_capacity and not self.requires_recurrence:
            is_retained &= ~is_transient
            self._reset_candidates(self._candidate_id_capacity)
        is_retained &= self._is_sampled(records["key"])
        while is_retained.sum() > max_count:
            self.admitted_fraction *= ADMISSION_DECREASE_FACTOR
            is_retained &= self._is_sampled(records["key"])
        return is_retained

    def _reset_candidates(self, capacity: int) -> None:
        self._candidates = np.zeros((capacity, 2), np.uint32)
        self._recorded_row_count = 0

    def state_dict(self) -> StateDict:
        return {
            **super().state_dict(),
            "admitted": self.admitted_fraction,
            "candidate_ids": self._candidates,
        }

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self.admitted_fraction = state["admitted"]
        self._candidates = state["candidate_ids"]


@jit_kernel
def _record_candidates(candidates: CandidateTable, keys: Hashes, first_row: int) -> Mask:
    """Enter `keys` in the table, and return which rows are of an id that has recurred."""
    has_recurred = np.zeros(len(keys), np.bool_)
    for row, key in enumerate(keys):
        unit_bits = key >> np.uint64(1)  # Without the timeline bit, which is always 0 here.
        entry = candidates[unit_bits % np.uint64(len(candidates))]
        tag = np.uint32(key >> _TAG_SHIFT_BITS)
        period = np.uint32((first_row + row) // RECURRENCE_ROWS)
        if entry[0] != tag:
            entry[0] = tag
            entry[1] = period
        has_recurred[row] = np.uint32(period - entry[1]) >= 2
    return has_recurred
