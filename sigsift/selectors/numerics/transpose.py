"""Transposes arrays in cache-sized tiles, for loops that read one column at a time."""

from typing import Generic

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Ints
from sigsift.selectors.numerics.arrays import T
from sigsift.selectors.numerics.jit import jit_kernel

TILE_ROWS = 64
"""One cache line of each of these rows stays in the L1 cache until all its columns are copied."""


class LazyTranspose(Generic[T]):
    """The transpose of `array[rows]`, or of all rows. A column is copied when first requested.

    >>> LazyTranspose(np.uint8([[1, 2], [3, 4]])).load_columns(np.array([1]))[1].tolist()
    [2, 4]
    """

    def __init__(self, array: NDArray[T], rows: Ints | None = None) -> None:
        self._array = np.ascontiguousarray(array)
        self._rows = np.arange(len(array)) if rows is None else rows
        self._transposed = np.empty((array.shape[1], len(self._rows)), array.dtype)
        self._is_loaded = np.zeros(array.shape[1], np.bool_)

    def load_columns(self, columns: Ints | slice) -> NDArray[T]:
        """Return the whole transpose, in which only the columns requested so far are valid."""
        was_loaded = self._is_loaded.copy()
        self._is_loaded[columns] = True
        new_columns = np.flatnonzero(self._is_loaded & ~was_loaded)
        _copy_columns(self._array, self._rows, new_columns, self._transposed)
        return self._transposed


def transpose_rows(array: NDArray[T], rows: Ints | None = None) -> NDArray[T]:
    """Return the transpose of `array[rows]`, or of all rows, in C order."""
    return LazyTranspose(array, rows).load_columns(slice(None))


@jit_kernel
def _copy_columns(array: NDArray[T], rows: Ints, columns: Ints, transposed: NDArray[T]) -> None:
    """Copy one tile of rows at a time. numpy's copy would miss the cache for every element."""
    for start in range(0, len(rows), TILE_ROWS):
        # numba does not check unsigned indices for negative values.
        tile_rows = rows[start : start + TILE_ROWS].view(np.uint64)
        for column in columns:
            destination = transposed[column, start : start + TILE_ROWS]
            source_column = np.uint64(column)
            for index in range(len(destination)):
                destination[index] = array[tile_rows[index], source_column]
