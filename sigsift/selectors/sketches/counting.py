"""The kernels that add windows to contingency tables.

Indices are unsigned, so that numba omits its check for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Codes, Floats, Ints
from sigsift.selectors.numerics.jit import jit_inline, jit_kernel
from sigsift.selectors.sketches.discretizer import SKIPPED_BIN

CellIndices = NDArray[np.uint16]
"""Indices into one flattened table. The largest has 6 folds x 18 bins x 64 classes: 6,912 cells."""
BinLayout = tuple[int, bool]
"""The stride between bins in a flattened table, and whether neighbouring bins are merged."""

# These are uint64, because numba gives a signed or float result for operands of mixed signedness.
ONE = np.uint64(1)
CELL_BITS = np.uint64(16)
CELL_MASK = np.uint64(0xFFFF)


@jit_kernel
def count_windows(
    tables: Floats,
    table_indices: Ints,
    columns: Codes,
    features: Ints,
    layout: BinLayout,
    base_cells: CellIndices,
    weights: Floats,
) -> None:
    """Count `columns[features[j]]` in the flattened table `tables[table_indices[j]]`, for each j.

    A window adds its weight to the cell at its base cell plus the offset of its bin.

    Four tables are filled at a time, from one 64-bit word that holds a window's four cell indices.
    The word is loaded an iteration early, because a load stalls until the addresses of all earlier
    stores are known.
    """
    last = len(table_indices) - 1
    unused_table = np.zeros(tables.shape[1])  # Pads the last group of four.
    words = np.zeros(len(weights) + 1, np.uint64)
    for first in range(0, len(table_indices), 4):
        table_0 = tables[table_indices[first]]
        table_1 = tables[table_indices[first + 1]] if first + 1 <= last else unused_table
        table_2 = tables[table_indices[first + 2]] if first + 2 <= last else unused_table
        table_3 = tables[table_indices[first + 3]] if first + 3 <= last else unused_table
        _interleave_cells(
            columns[features[first]],
            columns[features[min(first + 1, last)]],
            columns[features[min(first + 2, last)]],
            columns[features[min(first + 3, last)]],
            layout,
            base_cells,
            words.view(np.uint16),
        )
        next_word = words[0]
        for window in range(np.uint64(len(weights))):
            word = next_word
            next_word = words[window + ONE]
            weight = weights[window]
            table_0[word & CELL_MASK] += weight
            word >>= CELL_BITS
            table_1[word & CELL_MASK] += weight
            word >>= CELL_BITS
            table_2[word & CELL_MASK] += weight
            word >>= CELL_BITS
            table_3[word] += weight


@jit_kernel
def count_pairs(
    tables: Floats, pairs: Ints, columns: Codes, merge_bins: bool, outcomes: Ints, weights: Floats
) -> None:
    """Count the windows in `tables`, (pairs, bins, bins, outcomes).

    A run of pairs with the same second feature shares its base cells, and is counted in one call.
    """
    pair_count, bin_count, _, outcome_count = tables.shape
    flat_tables = tables.reshape(pair_count, -1)
    first_layout = (bin_count * outcome_count, merge_bins)
    second_layout = (outcome_count, merge_bins)
    base_cells = np.empty(len(weights), np.uint16)
    start = 0
    for end in range(1, pair_count + 1):
        if end < pair_count and pairs[end, 1] == pairs[start, 1]:
            continue
        second_codes = columns[pairs[start, 1]]
        for window in range(len(base_cells)):
            offset = _get_bin_offset(second_codes[window], second_layout)
            base_cells[window] = offset + outcomes[window]
        indices = np.arange(start, end)
        features = pairs[start:end, 0].copy()
        count_windows(flat_tables, indices, columns, features, first_layout, base_cells, weights)
        start = end


@jit_kernel
def _interleave_cells(
    codes_0: Codes,
    codes_1: Codes,
    codes_2: Codes,
    codes_3: Codes,
    layout: BinLayout,
    base_cells: CellIndices,
    cells: CellIndices,
) -> None:
    """Write each window's cell index in four tables to four consecutive `cells`."""
    for window in range(len(base_cells)):
        cells[4 * window] = base_cells[window] + _get_bin_offset(codes_0[window], layout)
        cells[4 * window + 1] = base_cells[window] + _get_bin_offset(codes_1[window], layout)
        cells[4 * window + 2] = base_cells[window] + _get_bin_offset(codes_2[window], layout)
        cells[4 * window + 3] = base_cells[window] + _get_bin_offset(codes_3[window], layout)


@jit_inline
def _get_bin_offset(code: np.uint8, layout: BinLayout) -> np.uint16:
    """Return the offset of a bin in a flattened table. The casts keep the SIMD lanes narrow."""
    stride, merge_bins = layout
    # Halving alone would merge the skipped bin, 17, with the missing bin, 16.
    adjusted_code = np.uint8(code + np.uint8(code == SKIPPED_BIN))
    merged_code = np.uint8(adjusted_code >> np.uint8(1))
    return np.uint16(np.uint16(stride) * (merged_code if merge_bins else code))
