"""Measures the dependence of two variables from raw values, as the health-index paper does."""

import numpy as np

from sigsift.batches import Floats
from sigsift.selectors.numerics.jit import jit_kernel

_MAX_R2 = 1 - 1e-12
"""Keeps the F statistic of a perfect fit finite."""
_COVARIANCE_JITTER = 1e-9
"""Added to the variances, as a fraction, so that collinear points have a Cholesky factor."""


def compute_kde_mutual_information(x: Floats, y: Floats) -> float:
    """Estimate mutual information with Gaussian kernels and Silverman's bandwidth, in O(n^2)."""
    pairs = _extract_complete_pairs(x, y)
    if pairs is None:
        return 0.0
    marginal = _compute_mean_log_density(pairs[:, :1]) + _compute_mean_log_density(pairs[:, 1:])
    return max(_compute_mean_log_density(pairs) - marginal, 0.0)


def compute_f_statistic(x: Floats, y: Floats) -> float:
    """Return the F statistic of the linear regression of `y` on `x`."""
    pairs = _extract_complete_pairs(x, y)
    if pairs is None:
        return 0.0
    correlation = float(np.min(np.abs(np.corrcoef(pairs.T))))
    r2 = min(correlation**2, _MAX_R2)
    return r2 / (1 - r2) * (len(pairs) - 2)


ESTIMATORS = {"kde": compute_kde_mutual_information, "f_test": compute_f_statistic}
"""By the value of `selection.estimator`."""


def _extract_complete_pairs(x: Floats, y: Floats) -> Floats | None:
    """Return the (n, 2) pairs with no NaN, or None if n < 3 or either variable is constant."""
    pairs = np.column_stack([x, y])[~np.isnan(x + y)].astype(np.float64)
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return None
    return pairs


def _compute_mean_log_density(points: Floats) -> float:
    """Return the mean log density at `points`, with a kernel shaped like their covariance."""
    point_count, dimension_count = points.shape
    bandwidth = (4 / (dimension_count + 2) / point_count) ** (1 / (dimension_count + 4))
    covariance = np.atleast_2d(np.cov(points.T))
    jitter = _COVARIANCE_JITTER * np.diag(np.diag(covariance))
    kernel_factor = bandwidth * np.linalg.cholesky(covariance + jitter)
    whitened = np.linalg.solve(kernel_factor, points.T).T
    kernel_sums = _sum_gaussian_kernels(np.ascontiguousarray(whitened))
    determinant = np.prod(np.diag(kernel_factor))
    normaliser = point_count * (2 * np.pi) ** (dimension_count / 2) * determinant
    return float(np.log(kernel_sums / normaliser).mean())


@jit_kernel
def _sum_gaussian_kernels(points: Floats) -> Floats:
    """Return, at each point, the sum of exp(-distance^2 / 2) over all points, itself included."""
    sums = np.ones(len(points))
    for first in range(len(points)):
        for second in range(first):
            squared_distance = 0.0
            for dimension in range(points.shape[1]):
                squared_distance += (points[first, dimension] - points[second, dimension]) ** 2
            kernel_value = np.exp(-squared_distance / 2)
            sums[first] += kernel_value
            sums[second] += kernel_value
    return sums
