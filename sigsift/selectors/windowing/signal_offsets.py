"""Converts readings to float32, less an offset for each signal that float32 cannot resolve.

Each signal has an evenly spaced sample of the readings at which its value changed. Its offset is
revised whenever the count of those readings has doubled, so it follows the majority of them, and
neither a first reading nor a long constant run decides it.
"""

from collections.abc import Iterator

import numpy as np

from sigsift.batches import Floats, Ints, Mask, Offsets, StateDict, Values
from sigsift.selectors.numerics.arrays import resize_array
from sigsift.selectors.numerics.jit import jit_kernel

SAMPLE_SIZE = 32
"""The readings kept for each signal: enough for a median that sentinel values do not move."""
MAX_DISTANCE_SPREADS = 2.0**20
"""At this many spreads from 0, float32 has 8 to 16 values a spread: about one for each bin."""
MIN_RELATIVE_SPREAD = 2.0**-48
"""A spread below this fraction of the median is float64 rounding error, not variation."""
MAX_OFFSET = 2.0**100
"""Subtracting an offset below this cannot make a finite float32 overflow."""


class SignalOffsets:
    """Chooses each signal's offset. It is 0 for nearly all, and does not depend on batching.

    >>> signal_offsets = SignalOffsets()
    >>> readings = np.array([[2e8 + 1, 5.0], [2e8 + 1.5, 6.0]])
    >>> *_, (rows, values) = signal_offsets.subtract_offsets(readings)
    >>> values.tolist(), signal_offsets.get_offsets(("id", "rpm"))
    ([[0.5, 6.0]], {'id': 200000001.0})
    """

    def __init__(self) -> None:
        self._offsets: Floats = np.zeros(0)
        self._last_readings: Floats = np.zeros(0)
        self._samples: Floats = np.zeros((0, SAMPLE_SIZE))
        self._sample_sizes: Ints = np.zeros(0, np.int64)
        self._strides: Ints = np.zeros(0, np.int64)
        """The changes of value from one sampled reading to the next."""
        self._countdowns: Ints = np.zeros(0, np.int64)
        """The changes of value until the next sampled reading."""

    def get_offsets(self, names: tuple[str, ...]) -> Offsets:
        """Return the offsets that are not 0, given the name of each column."""
        columns = np.flatnonzero(self._offsets)
        return {names[column]: float(self._offsets[column]) for column in columns}

    def subtract_offsets(self, readings: Floats) -> Iterator[tuple[slice, Values]]:
        """Yield consecutive ranges of rows, each with its values under one set of offsets.

        `get_offsets` returns that set until the next iteration.
        """
        self._add_columns(readings.shape[1])
        readings = np.ascontiguousarray(readings, np.float64)
        values = np.empty(readings.shape, np.float32)
        start = 0
        next_row = 0
        while start < len(readings):
            revised_offsets = self._offsets.copy()
            end = next_row + _convert_until_revision(
                readings=readings[next_row:],
                values=values[next_row:],
                offsets=revised_offsets,
                last_readings=self._last_readings,
                samples=self._samples,
                sample_sizes=self._sample_sizes,
                strides=self._strides,
                countdowns=self._countdowns,
            )
            if end > start:
                yield slice(start, end), values[start:end]
            self._offsets = revised_offsets
            values[end : end + 1] = readings[end : end + 1] - self._offsets
            start = end
            next_row = end + 1

    def erase_signals(self, is_erased: Mask) -> None:
        """Remove the readings of these signals, of which an offset is one."""
        columns = np.flatnonzero(is_erased[: len(self._offsets)])
        self._offsets[columns] = 0
        self._last_readings[columns] = np.nan
        self._samples[columns] = 0
        self._sample_sizes[columns] = 0
        self._strides[columns] = 1
        self._countdowns[columns] = 1

    def _add_columns(self, signal_count: int) -> None:
        if signal_count <= len(self._offsets):
            return
        self._offsets = resize_array(self._offsets, (signal_count,))
        self._last_readings = resize_array(self._last_readings, (signal_count,), np.nan)
        self._samples = resize_array(self._samples, (signal_count, SAMPLE_SIZE))
        self._sample_sizes = resize_array(self._sample_sizes, (signal_count,))
        self._strides = resize_array(self._strides, (signal_count,), 1)
        self._countdowns = resize_array(self._countdowns, (signal_count,), 1)

    def state_dict(self) -> StateDict:
        return {
            "offsets": self._offsets,
            "last_readings": self._last_readings,
            "samples": self._samples,
            "sample_sizes": self._sample_sizes,
            "strides": self._strides,
            "countdowns": self._countdowns,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._offsets = state["offsets"]
        self._last_readings = state["last_readings"]
        self._samples = state["samples"]
        self._sample_sizes = state["sample_sizes"]
        self._strides = state["strides"]
        self._countdowns = state["countdowns"]


@jit_kernel
def _convert_until_revision(
    readings: Floats,
    values: Values,
    offsets: Floats,
    last_readings: Floats,
    samples: Floats,
    sample_sizes: Ints,
    strides: Ints,
    countdowns: Ints,
) -> int:
    """Fill `values`, and return the index of the first row that changes `offsets`, or the count."""
    for row in range(len(readings)):
        due_count = 0
        for signal in range(readings.shape[1]):
            reading = readings[row, signal]
            values[row, signal] = reading - offsets[signal]
            has_changed = (reading == reading) & (reading != last_readings[signal])
            last_readings[signal] = reading if has_changed else last_readings[signal]
            countdowns[signal] -= has_changed
            due_count += countdowns[signal] == 0
        if not due_count:
            continue

        is_revised = False
        for signal in range(readings.shape[1]):
            if countdowns[signal]:
                continue
            sample = samples[signal]
            size = sample_sizes[signal] + 1
            sample[size - 1] = last_readings[signal]
            if size & (size - 1) == 0:
                offset = _choose_offset(sample[:size], offsets[signal])
                is_revised |= offset != offsets[signal]
                offsets[signal] = offset
            if size == SAMPLE_SIZE:
                size //= 2
                for index in range(size):
                    sample[index] = sample[2 * index]
                strides[signal] *= 2
            sample_sizes[signal] = size
            countdowns[signal] = strides[signal]
        if is_revised:
            return row
    return len(readings)


@jit_kernel
def _choose_offset(sample: Floats, offset: float) -> float:
    """Return `offset` if it resolves `sample`, else 0 if that does, else a typical reading."""
    median = _find_lower_median(sample)
    deviations = np.abs(sample - median)
    spread = _find_lower_median(deviations[deviations > MIN_RELATIVE_SPREAD * abs(median)])
    max_distance = MAX_DISTANCE_SPREADS * spread
    if not spread or abs(median - offset) <= max_distance or abs(median) > MAX_OFFSET:
        return offset
    if abs(median) <= max_distance:
        return 0.0
    # The earliest one, so that a constant run before the first change keeps its exact value.
    return float(sample[np.argmax(deviations <= spread)])


@jit_kernel
def _find_lower_median(values: Floats) -> float:
    """Return the lower median, or 0 for no values. `np.sort` would take seconds to compile."""
    median = np.inf
    for candidate in values:
        rank = 0
        for value in values:
            rank += value <= candidate
        if 2 * rank >= len(values):
            median = min(median, candidate)
    return median if len(values) else 0.0
