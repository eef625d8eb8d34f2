"""Computes the features of each signal in a window, such as its mean, spread and slope.

Missing steps are left out of each statistic. Values are summed relative to the window's minimum, so
a constant has a standard deviation and a slope of exactly 0, and an offset costs no precision.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sigsift.batches import Ints, Values
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.numerics.simd import (
    LANE_COUNT,
    Float32x16,
    load_lanes,
    max_lanes,
    min_lanes,
    sqrt,
    store_lanes,
    where,
)

LAST_STEP_FEATURES = ("value", "diff", "diff2")
WINDOW_STATISTICS = ("mean", "std", "min", "max", "slope", "roughness")
"""Roughness is the mean squared difference divided by the variance. It rises with frequency."""


@dataclass(frozen=True)
class WindowFeatures:
    """The features of one signal: `LAST_STEP_FEATURES`, then `WINDOW_STATISTICS` for each length.

    >>> features = WindowFeatures((4,))
    >>> ramp = np.float32([1, 3, 5, 7]).reshape(1, 4, 1)
    >>> float(features.compute_features(ramp)[0, features.names.index("slope_4"), 0])
    2.0
    """

    lengths: tuple[int, ...]
    """The window lengths in steps, ascending."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        statistics = [f"{name}_{length}" for length in self.lengths for name in WINDOW_STATISTICS]
        return (*LAST_STEP_FEATURES, *statistics)

    @cached_property
    def required_steps(self) -> Ints:
        """How many filled steps each feature requires."""
        last_step_features = [1, 2, min(3, self.lengths[-1])]
        return np.array([*last_step_features, *np.repeat(self.lengths, len(WINDOW_STATISTICS))])

    def __len__(self) -> int:
        return len(self.names)

    def limit_to_steps(self, step_count: int) -> "WindowFeatures":
        """Return the features that can be computed from windows of `step_count` steps."""
        lengths = tuple(length for length in self.lengths if length <= step_count)
        return WindowFeatures(lengths or (step_count,))

    def get_longest_window_index(self, statistic: str) -> int:
        """Return the index in `names` of `statistic` over the longest window."""
        return self.names.index(f"{statistic}_{self.lengths[-1]}")

    def compute_features(self, windows: Values) -> Values:
        """Return (windows, features, signals), given (windows, steps, signals)."""
        features = np.empty((len(windows), len(self), windows.shape[2]), np.float32)
        _fill_features(np.ascontiguousarray(windows, np.float32), np.array(self.lengths), features)
        return features


@jit_kernel
def _fill_features(windows: Values, lengths: Ints, features: Values) -> None:
    """Write the features of `LANE_COUNT` signals at a time."""
    window_count, step_count, signal_count = windows.shape
    for window in range(window_count):
        for signal in range(0, signal_count, LANE_COUNT):
            last = load_lanes(windows, (window, step_count - 1, signal))
            second_last = load_lanes(windows, (window, max(step_count - 2, 0), signal))
            third_last = load_lanes(windows, (window, max(step_count - 3, 0), signal))
            difference = last - second_last
            second_difference = difference - (second_last - third_last)
            for feature, values in enumerate((last, difference, second_difference)):
                store_lanes(features, (window, feature, signal), values)

            for length_index in range(len(lengths)):
                first_step = max(step_count - lengths[length_index], 0)
                first_feature = len(LAST_STEP_FEATURES) + length_index * len(WINDOW_STATISTICS)
                statistics = _compute_statistics(windows, window, first_step, signal)
                for offset, values in enumerate(statistics):
                    store_lanes(features, (window, first_feature + offset, signal), values)


@jit_kernel
def _compute_statistics(
    windows: Values, window: int, first_step: int, signal: int
) -> tuple[Float32x16, ...]:
    """Return `WINDOW_STATISTICS` from `first_step` on. With no readings, all are NaN.

    `x == x` is 1 in a lane that has a reading, and 0 in one with NaN. There are three loops because
    one would need more accumulators than AVX2 has registers.
    """
    step_count = windows.shape[1]

    low = np.inf
    high = -np.inf
    count = sum_t = sum_tt = 0.0
    for step in range(first_step, step_count):
        x = load_lanes(windows, (window, step, signal))
        t = np.float32(step - first_step)
        low = min_lanes(low, x)
        high = max_lanes(high, x)
        count = count + (x == x)
        sum_t = sum_t + where(x == x, t, 0)
        sum_tt = sum_tt + where(x == x, t * t, 0)
    low = where(count, low, np.nan)
    high = where(count, high, np.nan)

    sum_x = sum_xx = sum_tx = 0.0
    for step in range(first_step, step_count):
        x = load_lanes(windows, (window, step, signal)) - low
        x = where(x == x, x, 0)
        t = np.float32(step - first_step)
        sum_x = sum_x + x
        sum_xx = sum_xx + x * x
        sum_tx = sum_tx + x * t

    difference_count = sum_dd = 0.0
    for step in range(first_step + 1, step_count):
        x = load_lanes(windows, (window, step, signal))
        d = x - load_lanes(windows, (window, step - 1, signal))
        difference_count = difference_count + (d == d)
        sum_dd = sum_dd + where(d == d, d * d, 0)

    mean_x = sum_x / count
    mean_t = sum_t / count
    variance = sum_xx / count - mean_x * mean_x
    variance = max_lanes(variance, 0 - variance)  # Rounding can make it negative.
    slope = (sum_tx - mean_t * sum_x) / (sum_tt - mean_t * sum_t)
    roughness = where(variance == 0, 0, sum_dd / (difference_count * variance))
    return low + mean_x, sqrt(variance), low, high, slope, roughness
