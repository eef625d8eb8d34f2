"""Computes weighted means and covariances over pairwise complete rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from sigsift.batches import Floats, Values
from sigsift.selectors.numerics.arrays import split_into_blocks

MIN_WEIGHT = 1e-300
"""Avoids a division by zero for a pair of columns that were never present together."""
MIN_RELATIVE_SPREAD = 1e-6
"""A standard deviation below this fraction of the mean is float32 rounding error."""


@dataclass(frozen=True)
class CovarianceSummary:
    """The moments of one group of rows, or of several pooled."""

    weights: Floats
    """(columns, columns): the total weight of the rows in which both columns are present."""
    means: Floats
    covariance: Floats

    @cached_property
    def standard_deviations(self) -> Floats:
        """The standard deviations. A constant's is exactly 0, despite rounding."""
        deviations = np.sqrt(np.maximum(np.diag(self.covariance), 0))
        return np.where(deviations > MIN_RELATIVE_SPREAD * np.abs(self.means), deviations, 0)

    @cached_property
    def correlation(self) -> Floats:
        """Pearson's correlations. A constant's are all 0."""
        scales = np.where(self.standard_deviations > 0, self.standard_deviations, np.inf)
        return np.clip(self.covariance / np.outer(scales, scales), -1, 1)


def summarize_rows(rows: Values | Floats, weights: Floats) -> CovarianceSummary:
    """Return the moments of `rows`, in which NaN is a missing value.

    >>> summary = summarize_rows(np.array([[1.0, 2], [3, 6], [5, np.nan]]), np.ones(3))
    >>> summary.means.tolist(), float(summary.covariance[0, 1])
    ([3.0, 4.0], 2.0)
    """
    column_count = rows.shape[1]
    # Each column's minimum is subtracted, so that an offset costs no precision.
    origin = np.nan_to_num(np.fmin.reduce(rows, axis=0, initial=np.nan)).astype(np.float64)
    weight_sums, value_sums, product_sums = np.zeros((3, column_count, column_count))
    for block in split_into_blocks(len(rows), origin.nbytes):
        block_weights = weights[block, None]
        is_present = ~np.isnan(rows[block])
        shifted = np.where(is_present, rows[block] - origin, 0)
        if is_present.all():
            weight_sums += block_weights.sum()
            value_sums += shifted.T @ block_weights
        else:
            present_weights = is_present * block_weights
            weight_sums += is_present.T @ present_weights
            value_sums += shifted.T @ present_weights
        product_sums += shifted.T @ (shifted * block_weights)
    divisors = np.maximum(weight_sums, MIN_WEIGHT)
    pairwise_means = value_sums / divisors
    return CovarianceSummary(
        weights=weight_sums.copy(),
        means=origin + np.diag(pairwise_means),
        covariance=product_sums / divisors - pairwise_means * pairwise_means.T,
    )


def pool_summaries(summaries: list[CovarianceSummary]) -> CovarianceSummary:
    """Return the moments of the union of the groups that `summaries` describe."""
    weights = sum_arrays(group.weights for group in summaries)
    divisors = np.maximum(weights, MIN_WEIGHT)
    value_sums = sum_arrays(np.diag(group.weights) * group.means for group in summaries)
    means = value_sums / np.diag(divisors)
    scatter = sum_arrays(group.weights * compute_moments_about(group, means) for group in summaries)
    return CovarianceSummary(weights, means, scatter / divisors)


def sum_arrays(arrays: Iterable[Floats]) -> Floats:
    """Return the elementwise sum. Unlike `np.sum`, this does not hold all arrays in memory."""
    return reduce(np.add, arrays)


def compute_moments_about(summary: CovarianceSummary, centre: Floats) -> Floats:
    """Return the mean products of the columns' deviations from `centre`."""
    offsets = summary.means - centre
    return summary.covariance + np.outer(offsets, offsets)
