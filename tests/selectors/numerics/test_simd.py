"""The SIMD vector type, compared with numpy."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal

from sigsift.selectors.numerics import simd

SENTINEL = -5


@njit
def apply_all_operations(left, right, output):
    for start in range(0, left.shape[1], simd.LANE_COUNT):
        a = simd.load_lanes(left, (0, start))
        b = simd.load_lanes(right, (0, start))
        arithmetic = (a + b, a - 1, 2 * b, a / b, simd.sqrt(a))
        extremes = (simd.min_lanes(a, b), simd.max_lanes(a, b))
        conditionals = (a < b, a <= b, a == b, a > b, simd.where(b > 0, a, 7))
        for row, result in enumerate(arithmetic + extremes + conditionals):
            simd.store_lanes(output, (row, start), result)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 40])
def test_operations_equal_numpy_float32_and_write_nothing_past_a_row(width):
    rng = np.random.default_rng(width)
    a, b = rng.integers(-2, 9, (2, 1, width)).astype(np.float32) / 3
    b[:, 2::5] = np.nan
    output = np.full((13, width), SENTINEL, np.float32)
    apply_all_operations(a, b, output)
    with np.errstate(all="ignore"):
        arithmetic = [a + b, a - 1, 2 * b, a / b, np.sqrt(a)]
    extremes = [np.fmin(a, b), np.fmax(a, b)]
    conditionals = [a < b, a <= b, a == b, a > b, np.where(b > 0, a, 7)]
    untouched_row = [SENTINEL] * width
    assert_array_equal(output, np.vstack([*arithmetic, *extremes, *conditionals, untouched_row]))
