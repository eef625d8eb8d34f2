"""The rank correlation, compared with scipy's."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

from sigsift.selectors.numerics.spearman import RankedColumns


def test_correlation_with_ties_matches_scipy():
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((2000, 1)) + rng.standard_normal((2000, 4))).round()
    correlation = RankedColumns(values).compute_correlation()
    assert_allclose(correlation, spearmanr(values).statistic, atol=1e-5)
