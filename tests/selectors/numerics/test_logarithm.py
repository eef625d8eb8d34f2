"""The vectorisable logarithm, compared with the C library's."""

import math

import numpy as np
from numpy.testing import assert_allclose

from sigsift.selectors.numerics.logarithm import log


def test_log_matches_math_log_to_13_digits():
    rng = np.random.default_rng(0)
    values = np.exp(np.concatenate([rng.uniform(-700, 700, 500), rng.normal(0, 0.3, 500)]))
    assert_allclose([log(x) for x in values], [math.log(x) for x in values], rtol=1e-13)


def test_log_is_exactly_zero_at_one_and_finite_at_zero():
    assert log(1.0) == 0
    assert math.isfinite(log(0.0))
