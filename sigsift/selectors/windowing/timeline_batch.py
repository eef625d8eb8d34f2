"""The batch of rows that passes between the stages of the window builder."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Hashes, Ints, Mask, StateDict, Values
from sigsift.selectors.numerics.arrays import resize_array

MAX_GAP_STEPS = 32
"""A longer pause is a gap, which restarts a timeline's windows. A reading may be this late, too.

A larger value tolerates more disorder, but delays every window on a grid and needs more memory.
"""
INFINITE_GAP_STEPS = 1 << 30
"""The gap before a timeline's first row: longer than any forward-fill, and within an int32."""
TIMELINE_BIT = np.uint64(1)
"""The bit of a timeline's key that distinguishes the two timelines of a unit."""

TimelineArrays: TypeAlias = tuple[Values, Hashes, Floats, Floats, Ints]
"""The fields of a `TimelineBatch` in order, which is how a kernel receives one."""


@dataclass(frozen=True)
class TimelineBatch:
    """Rows in the signal registry's columns, each assigned to a timeline."""

    values: NDArray[Any]
    """(rows, signals): float64 readings before `SignalOffsets`, and float32 values after it."""
    keys: Hashes
    """Each row's timeline: its unit's hash, except for `TIMELINE_BIT`."""
    times: Floats
    targets: Floats
    gaps: Ints
    """The number of steps skipped before each row if that is a gap, and otherwise 0."""

    @classmethod
    def allocate_rows(cls, row_count: int, signal_count: int) -> "TimelineBatch":
        """Create a batch with uninitialised contents."""
        return cls(
            values=np.empty((row_count, signal_count), np.float32),
            keys=np.empty(row_count, np.uint64),
            times=np.empty(row_count),
            targets=np.empty(row_count),
            gaps=np.empty(row_count, np.int64),
        )

    @property
    def arrays(self) -> TimelineArrays:
        return self.values, self.keys, self.times, self.targets, self.gaps

    @property
    def signal_count(self) -> int:
        return int(self.values.shape[1])

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Mask) -> "TimelineBatch":
        return TimelineBatch(
            values=self.values[index],
            keys=self.keys[index],
            times=self.times[index],
            targets=self.targets[index],
            gaps=self.gaps[index],
        )

    def concatenate_with(self, later: "TimelineBatch") -> "TimelineBatch":
        """Return these rows followed by `later`, whose additional signals are NaN in these."""
        padded_values = resize_array(self.values, (len(self), later.signal_count), np.nan)
        return TimelineBatch(
            values=np.concatenate([padded_values, later.values]),
            keys=np.concatenate([self.keys, later.keys]),
            times=np.concatenate([self.times, later.times]),
            targets=np.concatenate([self.targets, later.targets]),
            gaps=np.concatenate([self.gaps, later.gaps]),
        )

    def state_dict(self) -> StateDict:
        return {
            "values": self.values,
            "keys": self.keys,
            "times": self.times,
            "targets": self.targets,
            "gaps": self.gaps,
        }

    @classmethod
    def from_state_dict(cls, state: StateDict) -> "TimelineBatch":
        return cls(
            values=state["values"],
            keys=state["keys"],
            times=state["times"],
            targets=state["targets"],
            gaps=state["gaps"],
        )
