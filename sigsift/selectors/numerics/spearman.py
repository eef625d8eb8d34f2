"""Computes Spearman's rank correlation between many columns that may have missing values."""

import numpy as np

from sigsift.batches import Floats, Ints, Values
from sigsift.selectors.numerics.jit import jit_kernel

MIN_CORRELATION_WINDOWS = 24
"""With fewer windows in common, two unrelated columns too often correlate by chance."""


class RankedColumns:
    """The ranks within each column of a (windows, columns) array. Ties get their mean rank.

    >>> columns = np.arange(30.0)[:, None] ** [1, 3] * [1, -1]
    >>> RankedColumns(columns).compute_correlation().round(3).tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """

    def __init__(self, columns: Values | Floats) -> None:
        transposed = np.ascontiguousarray(columns.T, np.float64)
        self._ranks = _compute_centred_ranks(transposed, np.argsort(transposed, axis=1))
        self._presence = (~np.isnan(transposed)).astype(np.float32)
        self._is_complete = bool(self._presence.all())

    def get_ranks(self) -> Values:
        """Return (columns, rows) of ranks, scaled from -1 to 1, with NaN for a missing value."""
        return np.where(self._presence, self._ranks, np.float32(np.nan))

    def compute_correlation(self, other: "RankedColumns | None" = None) -> Values:
        """Return the correlation of each column with each column of `other`, or of this array.

        Each pair uses the windows in which both are present. The result is 0 if those are fewer
        than `MIN_CORRELATION_WINDOWS`, or than half of the sparser column's windows.
        """
        other = other or self
        norms = np.sqrt(other._sum_where_present(self._ranks**2))
        other_norms = norms if other is self else np.sqrt(self._sum_where_present(other._ranks**2))
        norm_products = norms * other_norms.T

        sparser_counts = np.minimum.outer(self._presence.sum(axis=1), other._presence.sum(axis=1))
        min_counts = np.maximum(sparser_counts / 2, MIN_CORRELATION_WINDOWS)
        is_defined = (other._sum_where_present(self._presence) >= min_counts) & (norm_products > 0)

        products: Values = self._ranks @ other._ranks.T
        return np.divide(products, np.where(is_defined, norm_products, np.inf), out=products)

    def _sum_where_present(self, rows: Values) -> Values:
        """Return the sum of each row over the windows in which each column is present."""
        if self._is_complete:
            return rows.sum(axis=1, keepdims=True)
        return rows @ self._presence.T


@jit_kernel
def _compute_centred_ranks(rows: Floats, sort_orders: Ints) -> Values:
    """Return ranks scaled to (-1, 1). A missing value gets 0, so it adds nothing to a product."""
    ranks = np.zeros(rows.shape, np.float32)
    for row_index, row in enumerate(rows):
        order = sort_orders[row_index]
        present_count = np.sum(~np.isnan(row))
        tie_start = 0
        for tie_end in range(1, present_count + 1):
            if tie_end == present_count or row[order[tie_end]] != row[order[tie_start]]:
                for position in range(tie_start, tie_end):
                    ranks[row_index, order[position]] = (tie_start + tie_end) / present_count - 1
                tie_start = tie_end
    return ranks
