"""Finds signals that are not measurements: rolling counters, checksums and accumulators."""

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Ints, Offsets, Values
from sigsift.message import Reason
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.position_names import split_name_words

CHECKSUM_WORDS = {"checksum", "chksum", "chksm", "cksum", "crc"}
"""One of these in a name is sufficient."""
COUNTER_WORDS = {"counter", "count", "cnt", "ctr", "alive"}
"""These, and "sum" for a checksum, only support other evidence, because sensors use them too."""
CHECKSUM_BIT_WIDTHS = (4, 8, 16)

# A false positive hides a sensor, so each threshold is close to what the ideal signal would give.
MIN_CHANGE_COUNT = 24
"""With fewer changes of value, a sensor could show any of these patterns by chance."""
MIN_RISES_PER_FALL = 2000
"""An accumulator only rises, apart from a rare reset."""
MIN_CONSTANT_INCREMENT_FRACTION = 0.9
"""A counter has the same increment at over this fraction of steps. The rest are lost frames."""
MIN_FORWARD_FRACTION = 0.99
"""A counter sampled irregularly advances by under half of its period at nearly every change."""
MIN_FORWARD_TEST_BITS = 3
"""With a period under 8, an advance cannot be distinguished from a step back."""
MIN_BIT_RANGE_FRACTION = 0.98
"""A counter or checksum of n bits spans nearly all of its 2^n values."""
UNIFORMITY_BIN_COUNT = 8
"""Values are uniform if each of this many bins has over half of the mean count."""
MIN_CHECKSUM_WRAP_FRACTION = 0.05
"""A quarter of a random value's changes span half of its range, and almost none of a sensor's."""


def find_non_sensor_signals(
    names: tuple[str, ...], windows: Values, slots: Ints, offsets: Offsets | None = None
) -> dict[int, Reason]:
    """Return the kind of each non-sensor signal, by index.

    `windows` is (windows, steps, signals). Only those at the indices in `slots` are examined.
    `offsets` have been subtracted from them.
    """
    rise_counts, fall_counts, non_integer_counts = _count_step_kinds(windows, slots)
    reasons: dict[int, Reason] = {}
    for signal, name in enumerate(names):
        name_words = split_name_words(name)
        if name_words & CHECKSUM_WORDS:
            reasons[signal] = "checksum"
            continue
        if rise_counts[signal] + fall_counts[signal] < MIN_CHANGE_COUNT:
            continue
        reason = None
        offset = offsets.get(name, 0.0) if offsets else 0.0
        if non_integer_counts[signal] == 0 and offset.is_integer():
            signal_windows = windows[slots, :, signal].astype(np.float64) + offset
            reason = _classify_integer_signal(signal_windows, name_words)
        if reason:
            reasons[signal] = reason
        elif fall_counts[signal] <= rise_counts[signal] / MIN_RISES_PER_FALL:
            reasons[signal] = "accumulator"
    return reasons


def _classify_integer_signal(windows: Floats, name_words: set[str]) -> Reason | None:
    """Return "counter" or "checksum" if the integers in (windows, steps) wrap around like one."""
    values = windows[~np.isnan(windows)]
    differences = np.diff(windows, axis=1)
    differences = differences[~np.isnan(differences)]
    period = np.ptp(values) + 1
    wrap_count = np.count_nonzero(np.abs(differences) >= period / 2)
    if not wrap_count:
        return None

    increments = differences % period
    usual_increment = np.median(increments)
    constant_fraction = np.mean(increments == usual_increment)
    if usual_increment > 0 and constant_fraction > MIN_CONSTANT_INCREMENT_FRACTION:
        return "counter"

    bit_count = round(float(np.log2(period)))
    fits_unsigned_field = values.min() >= 0 and period <= 2**bit_count - values.min()
    if not fits_unsigned_field or period <= MIN_BIT_RANGE_FRACTION * 2**bit_count:
        return None
    histogram, _ = np.histogram(values, min(int(period), UNIFORMITY_BIN_COUNT))
    is_uniform = histogram.min() > histogram.mean() / 2
    is_advancing = (
        bit_count >= MIN_FORWARD_TEST_BITS
        and np.mean(increments[increments > 0] < period / 2) > MIN_FORWARD_FRACTION
    )
    if is_uniform and (is_advancing or name_words & COUNTER_WORDS):
        return "counter"

    wraps_often = wrap_count > MIN_CHECKSUM_WRAP_FRACTION * np.count_nonzero(differences)
    is_random = is_uniform and wraps_often
    if bit_count in CHECKSUM_BIT_WIDTHS and (is_random or "sum" in name_words):
        return "checksum"
    return None


@jit_kernel
def _count_step_kinds(windows: Values, slots: Ints) -> tuple[NDArray[np.int32], ...]:
    """Return how many of each signal's steps rise, how many fall, and how many are not integers."""
    _, step_count, signal_count = windows.shape
    rise_counts = np.zeros(signal_count, np.int32)
    fall_counts = np.zeros(signal_count, np.int32)
    non_integer_counts = np.zeros(signal_count, np.int32)
    for slot in slots:
        for step in range(1, step_count):
            for signal in range(signal_count):
                value = windows[slot, step, signal]
                previous = windows[slot, step - 1, signal]
                rise_counts[signal] += np.int32(value > previous)
                fall_counts[signal] += np.int32(value < previous)
                non_integer_counts[signal] += np.int32(value > np.floor(value))
    return rise_counts, fall_counts, non_integer_counts
