"""Maps feature values to up to 16 bins of about equal frequency, plus one for missing values."""

import numpy as np

from sigsift.batches import Codes, Floats, Ints, Mask, Values
from sigsift.selectors.numerics.arrays import split_into_blocks
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.numerics.transpose import transpose_rows
from sigsift.selectors.sketches.information import compute_entropy

BIN_COUNT = 16
"""More bins resolve more detail, but a pair table grows with their square and needs more data."""
EDGE_COUNT = BIN_COUNT - 1
MISSING_BIN = BIN_COUNT
SKIPPED_BIN = BIN_COUNT + 1
"""The code of a feature whose window is not full. It is counted separately and never read, because
treating it as missing would leak the unit's age."""

MAX_ENTROPY_LOSS_NATS = 0.1
"""Edges are replaced once their bins have this much less entropy than new ones would, or this
fraction less below 1 nat. A lower value would discard exact counts more often."""
MIN_DISCRETE_LEVELS = 3
"""With 3 to 16 distinct values, the edges are spread evenly over the values, not the samples."""


class Quantiles:
    """Sorts the columns of (samples, columns) once, to fit and to assess bin edges.

    >>> edges = Quantiles(np.float32([[0]] * 999 + [[1]])).compute_edges()
    >>> (np.float32([[-1], [0], [1]]) > edges.T).sum(axis=1)
    array([ 0,  7, 15])
    """

    def __init__(self, values: Values) -> None:
        self._sorted_columns = transpose_rows(values)
        self._sorted_columns.sort(axis=1)

    def compute_edges(self) -> Values:
        """Return (`EDGE_COUNT`, columns). A value's bin is the number of edges below it.

        A very frequent value, or each of a few values, gets its own bin. Those bins are far enough
        apart to stay distinct when neighbouring bins are merged.
        """
        return _compute_edges(self._sorted_columns)

    def compute_bin_entropy(self, edges: Values) -> Floats:
        """Return the entropy of each column under `edges`: the information that its bins keep."""
        bin_sizes = _count_bin_sizes(self._sorted_columns, np.ascontiguousarray(edges.T))
        return compute_entropy(bin_sizes)


def refit_edges(edges: Values, values: Values, force: bool) -> Mask:
    """Replace, in place, the edges that no longer suit `values`, or with `force` all of them.

    `values` is (samples, columns). Returns which columns have new edges.
    """
    is_replaced = np.zeros(values.shape[1], np.bool_)
    for block in split_into_blocks(len(is_replaced), values[:, 0].nbytes):
        quantiles = Quantiles(values[:, block])
        new_edges = quantiles.compute_edges()
        new_entropy = quantiles.compute_bin_entropy(new_edges)
        old_entropy = quantiles.compute_bin_entropy(edges[:, block])
        min_entropy = new_entropy - MAX_ENTROPY_LOSS_NATS * np.minimum(new_entropy, 1)
        is_replaced[block] = force | (old_entropy < min_entropy)
        edges[:, block] = np.where(is_replaced[block], new_edges, edges[:, block])
    return is_replaced


@jit_kernel
def _count_at_most(sorted_values: Values, limit: float) -> int:
    """Return how many values are at or below `limit`. NaN sorts last, and is never counted."""
    low = 0
    high = len(sorted_values)
    while low < high:
        middle = (low + high) // 2
        if sorted_values[middle] <= limit:
            low = middle + 1
        else:
            high = middle
    return low


@jit_kernel
def _count_bin_sizes(sorted_columns: Values, edges: Values) -> Floats:
    """Return (columns, bins), given `edges` as (columns, edges)."""
    sizes = np.zeros((len(sorted_columns), BIN_COUNT))
    for column, values in enumerate(sorted_columns):
        start = 0
        for code in range(BIN_COUNT):
            upper_edge = edges[column, code] if code < EDGE_COUNT else np.inf
            end = _count_at_most(values, upper_edge)
            sizes[column, code] = end - start
            start = end
    return sizes


@jit_kernel
def _compute_edges(sorted_columns: Values) -> Values:
    edges = np.zeros((EDGE_COUNT, len(sorted_columns)), np.float32)
    levels = np.empty(BIN_COUNT, np.float32)
    quantiles = np.empty(EDGE_COUNT, np.float32)
    for column, all_values in enumerate(sorted_columns):
        values = all_values[: _count_at_most(all_values, np.inf)]
        if len(values) == 0:
            continue
        level_count = _find_lowest_levels(values, levels)
        has_all_levels = levels[level_count - 1] == values[-1]
        if has_all_levels and level_count >= MIN_DISCRETE_LEVELS:
            for edge in range(EDGE_COUNT):
                # The level at (edge + 1/2) / EDGE_COUNT of the way from the first to the last.
                level = (2 * edge + 1) * (level_count - 1) // (2 * EDGE_COUNT)
                edges[edge, column] = levels[level]
        else:
            for edge in range(EDGE_COUNT):
                quantiles[edge] = values[(edge + 1) * (len(values) - 1) // BIN_COUNT]
            for edge in range(EDGE_COUNT):
                edges[edge, column] = _separate_tied_quantile(quantiles, edge)
    return edges


@jit_kernel
def _find_lowest_levels(sorted_values: Values, levels: Values) -> int:
    """Fill `levels` with the lowest distinct values, and return how many were found."""
    levels[0] = sorted_values[0]
    level_count = 1
    while level_count < len(levels) and levels[level_count - 1] < sorted_values[-1]:
        levels[level_count] = sorted_values[_count_at_most(sorted_values, levels[level_count - 1])]
        level_count += 1
    return level_count


@jit_kernel
def _separate_tied_quantile(quantiles: Values, index: int) -> np.float32:
    """Return the edge for `quantiles[index]`: the quantile, or the float just below it.

    The first half of a run of equal quantiles moves down, which gives that value the middle bin of
    the run to itself.
    """
    quantile = quantiles[index]
    tied_up_to_count = 0
    tied_after_count = 0
    for other in range(EDGE_COUNT):
        if quantiles[other] != quantile:
            continue
        if other <= index:
            tied_up_to_count += 1
        else:
            tied_after_count += 1
    if tied_up_to_count > tied_after_count:
        return quantile
    return np.nextafter(quantile, np.float32(-np.inf))


@jit_kernel
def encode_features(
    features: Values, edges: Values, required_steps: Ints, filled_steps: Ints
) -> Codes:
    """Return the bins of `features`, (windows, features, signals).

    `edges` is (edges, features, signals). The result is (windows, signals, features), so that a new
    signal only appends to a row. A feature that requires more steps than a window has is skipped.
    """
    window_count, feature_count, signal_count = features.shape
    codes = np.empty((window_count, signal_count, feature_count), np.uint8)
    flat_features = features.reshape(window_count, -1)
    flat_edges = edges.reshape(EDGE_COUNT, -1)
    bins = np.empty(flat_features.shape[1], np.int32)
    for window in range(window_count):
        row = flat_features[window]
        for column in range(len(row)):
            edges_below = np.int32(0)
            for edge in range(EDGE_COUNT):
                edges_below += np.int32(row[column] > flat_edges[edge, column])
            bins[column] = MISSING_BIN if np.isnan(row[column]) else edges_below
        for feature in range(feature_count):
            is_skipped = required_steps[feature] > filled_steps[window]
            for signal in range(signal_count):
                column = feature * signal_count + signal
                codes[window, signal, feature] = SKIPPED_BIN if is_skipped else bins[column]
    return codes
