"""Detects signals that have stopped arriving, or stopped changing, in all units of a stream."""

import numpy as np

from sigsift.batches import Ints, Mask, StateDict, Values
from sigsift.message import Reason
from sigsift.selectors.numerics.arrays import resize_array
from sigsift.selectors.numerics.jit import jit_kernel

MIN_INACTIVE_WINDOWS = 512
"""The shortest gap that makes a signal inactive: one maintenance interval. A lower value would
replace a failed sensor sooner, and mistake more pauses for failures."""
LONGEST_GAP_FACTOR = 4
"""The gap must also be this many times the signal's longest so far, to allow for rare signals."""

REASONS: tuple[Reason, ...] = ("stuck", "missing")
"""The rows of the tracker's arrays. If both apply, the later one is reported."""
NEVER_ACTIVE = -1


class LivenessTracker:
    """Records, for each signal, when it last changed and when it last had a reading."""

    def __init__(self) -> None:
        self._last_active_windows: Ints = np.zeros((len(REASONS), 0), np.int64)
        self._longest_gaps: Ints = np.zeros((len(REASONS), 0), np.int64)

    def update(self, deviations: Values, first_index: int) -> None:
        """Record the windows from index `first_index` on.

        `deviations` is (windows, signals): the standard deviations, or NaN with no readings.
        """
        shape = (len(REASONS), deviations.shape[1])
        self._last_active_windows = resize_array(self._last_active_windows, shape, NEVER_ACTIVE)
        self._longest_gaps = resize_array(self._longest_gaps, shape)
        has_changed = deviations > 0
        has_readings = deviations >= 0
        for row, is_active in enumerate([has_changed, has_readings]):
            _record_activity(
                is_active, first_index, self._last_active_windows[row], self._longest_gaps[row]
            )

    def get_inactive_signals(self, window_count: int) -> dict[int, tuple[Reason, int]]:
        """Return each inactive signal's reason, and the index of its last active window.

        If most signals stop together, the fleet is parked, and none is reported.
        """
        was_active = self._last_active_windows != NEVER_ACTIVE
        gaps = window_count - self._last_active_windows
        max_gaps = np.maximum(MIN_INACTIVE_WINDOWS, LONGEST_GAP_FACTOR * self._longest_gaps)
        is_inactive = was_active & (gaps > max_gaps)
        is_fleet_parked = 2 * is_inactive.sum(axis=1) > was_active.sum(axis=1)
        is_inactive[is_fleet_parked] = False
        return {
            int(signal): (REASONS[row], int(self._last_active_windows[row, signal]))
            for row, signal in np.argwhere(is_inactive)
        }

    def state_dict(self) -> StateDict:
        return {"last": self._last_active_windows, "longest": self._longest_gaps}

    def load_state_dict(self, state: StateDict) -> None:
        self._last_active_windows = state["last"]
        self._longest_gaps = state["longest"]


@jit_kernel
def _record_activity(
    is_active: Mask, first_index: int, last_active_windows: Ints, longest_gaps: Ints
) -> None:
    """Update both arrays in place from `is_active`, (windows, signals)."""
    for offset, row in enumerate(is_active):
        window = first_index + offset
        for signal in range(len(row)):
            if row[signal]:
                last_window = last_active_windows[signal]
                gap = 0 if last_window == NEVER_ACTIVE else window - last_window
                longest_gaps[signal] = max(longest_gaps[signal], gap)
                last_active_windows[signal] = window
