"""Drops the steps that have been counted before: those with the same unit, time and values.

It compares steps and not records, because batching decides which readings share a decoded row.
A timeline is replaying while its steps are found in the history, in their original order. A step
that the history would have evicted is then taken to be part of the replay too.
"""

from dataclasses import replace

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, Mask, StateDict
from sigsift.selectors.numerics.jit import jit_inline, jit_kernel
from sigsift.selectors.windowing.row_history import (
    BUCKET_BYTES,
    HAS_DATA_BIT,
    NOT_FOUND,
    History,
    compute_fingerprints,
    create_history,
    find_row,
    insert_row,
    would_retain_row,
)
from sigsift.selectors.windowing.slot_table import Record, RecordFields, Records
from sigsift.selectors.windowing.timeline_batch import (
    INFINITE_GAP_STEPS,
    TIMELINE_BIT,
    TimelineBatch,
)

MAX_HISTORY_BYTES = 8 << 20
"""A million steps. A larger table would miss the CPU's cache more, and enlarge each checkpoint."""
MAX_CHANCE_MATCHES = 32
"""Where cycle numbers restart, discrete values can match by chance, but not this often in a row."""

REPLAY_FIELDS: RecordFields = [
    ("match_count", np.int64),  # The consecutive steps that were found, or dropped between those.
    ("match_index", np.float64),  # The index in the history of the last that was found.
    ("chance_matches", np.int64),  # A replay is a longer run of matches than this.
    ("last_time", np.float64),  # The time of the last step that was kept.
    ("max_time", np.float64),  # The latest time of any step of the unit that was kept.
    ("has_skipped", np.int64),  # Whether a dropped step lies between that step and the next.
]


class ReplayFilter:
    """Keeps the history of all units. The caller keeps `REPLAY_FIELDS` for each timeline."""

    def __init__(self, max_bytes: int) -> None:
        self._bucket_count = max(min(max_bytes, MAX_HISTORY_BYTES) // BUCKET_BYTES, 1)
        self._history = create_history(0)
        self._row_count = 0
        self.dropped_row_count = 0

    @property
    def max_bytes(self) -> int:
        """The size of the history."""
        return self._bucket_count * BUCKET_BYTES

    def find_new_rows(
        self, rows: TimelineBatch, timelines: Records, slots: Ints, sibling_slots: Ints
    ) -> tuple[TimelineBatch, Mask]:
        """Return `rows` with a gap after each run of replayed rows, and which rows are new."""
        if len(self._history) != self._bucket_count:  # At the first row, or a new memory limit.
            self._history = create_history(self._bucket_count)
        units = rows.keys & ~TIMELINE_BIT
        fingerprints = compute_fingerprints(rows.values, units, rows.times, rows.targets)
        gaps = rows.gaps.copy()
        is_new = _find_new_rows(
            history=self._history,
            first_index=self._row_count,
            timelines=timelines,
            slots=slots,
            sibling_slots=sibling_slots,
            fingerprints=fingerprints,
            times=rows.times,
            gaps=gaps,
        )
        self._row_count += int(is_new.sum())
        self.dropped_row_count += int(np.count_nonzero(fingerprints[~is_new] & HAS_DATA_BIT))
        return replace(rows, gaps=gaps), is_new

    def state_dict(self) -> StateDict:
        return {
            "history": self._history,
            "row_count": self._row_count,
            "dropped_row_count": self.dropped_row_count,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._history = state["history"]
        self._row_count = state["row_count"]
        self.dropped_row_count = state["dropped_row_count"]


@jit_kernel
def _find_new_rows(
    history: History,
    first_index: int,
    timelines: Records,
    slots: Ints,
    sibling_slots: Ints,
    fingerprints: Hashes,
    times: Floats,
    gaps: Ints,
) -> Mask:
    """Return which rows are new, add them to `history`, and update their `gaps` in place."""
    is_new = np.zeros(len(slots), np.bool_)
    row_index = first_index
    for row, slot in enumerate(slots):
        timeline = timelines[slot]
        fingerprint = fingerprints[row]
        has_data = bool(fingerprint & HAS_DATA_BIT)
        time = times[row]
        if sibling_slots[row] >= 0:
            _inherit_replay(timeline, timelines[sibling_slots[row]])

        match_index = find_row(history, fingerprint) if has_data else NOT_FOUND
        if match_index != NOT_FOUND:
            if match_index < timeline["match_index"]:
                _end_matches(timeline)
            timeline["match_count"] += 1
            timeline["match_index"] = match_index
            timeline["max_time"] = max(timeline["max_time"], time)
        elif timeline["match_count"] and (
            time > timeline["max_time"]
            or (has_data and would_retain_row(history, fingerprint, timeline["match_index"]))
        ):
            _end_matches(timeline)

        if timeline["match_count"] > timeline["chance_matches"]:
            timeline["match_count"] += has_data and match_index == NOT_FOUND
            timeline["has_skipped"] |= gaps[row] > 0 or time > timeline["last_time"]
            continue
        if has_data and match_index == NOT_FOUND:
            insert_row(history, fingerprint, row_index)
        if timeline["has_skipped"]:
            gaps[row] = INFINITE_GAP_STEPS
        timeline["has_skipped"] = 0
        timeline["last_time"] = time
        timeline["max_time"] = max(timeline["max_time"], time)
        is_new[row] = True
        row_index += 1
    return is_new


@jit_inline
def _inherit_replay(timeline: Record, sibling: Record) -> None:
    """Take over from the unit's other timeline, since a replay changes timeline at each gap."""
    timeline["max_time"] = max(timeline["max_time"], sibling["max_time"])
    timeline["chance_matches"] = max(timeline["chance_matches"], sibling["chance_matches"])
    if sibling["match_count"] > timeline["match_count"]:
        timeline["match_count"] = sibling["match_count"]
        timeline["match_index"] = sibling["match_index"]
        sibling["match_count"] = 0


@jit_inline
def _end_matches(timeline: Record) -> None:
    """End a run of matches. A short one was chance, so the next must be over twice as long."""
    if timeline["match_count"] <= MAX_CHANCE_MATCHES:
        chance_matches = max(timeline["chance_matches"], 2 * timeline["match_count"])
        timeline["chance_matches"] = min(chance_matches, MAX_CHANCE_MATCHES)
    timeline["match_count"] = 0
