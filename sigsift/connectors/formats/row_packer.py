"""Pack the numbers of wide rows into bytes, and unpack a batch of them as one array.

A row is packed as soon as it is parsed. Its Python floats are then freed while they are still in
the CPU cache, and the next row reuses their memory. `struct` is several times faster than numpy
at this.
"""

import math
import struct
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from sigsift.batches import Floats

RowTuple: TypeAlias = tuple[Any, ...]
"""A row's cells, followed by its plain numbers. In a packed row the numbers are one `bytes`."""


class RowPacker:
    """Packs rows of `cell_count` cells followed by `number_count` numbers.

    >>> packer = RowPacker(cell_count=1, number_count=2)
    >>> packed_rows = packer.pack_rows([("v1", 1.5, 2), ("v2", None, 4)])
    >>> [row[0] for row in packed_rows], packer.unpack_numbers(packed_rows).tolist()
    (['v1', 'v2'], [[1.5, 2.0], [nan, 4.0]])
    """

    def __init__(self, cell_count: int, number_count: int) -> None:
        self._cell_count = cell_count
        self._number_count = number_count
        # "?" accepts any object, so a row is packed without slicing. "0d" aligns the numbers.
        self._struct = struct.Struct(f"{cell_count}?0d{number_count}d")

    def pack_rows(self, rows: Iterable[RowTuple]) -> list[RowTuple]:
        """Return each row with its numbers packed. A None among the numbers becomes NaN."""
        pack = self._struct.pack
        cell_count = self._cell_count
        packed_rows = []
        for row in rows:
            try:
                numbers = pack(*row)
            except struct.error:
                numbers = pack(*[math.nan if cell is None else cell for cell in row])
            packed_rows.append((*row[:cell_count], numbers))
        return packed_rows

    def unpack_numbers(self, packed_rows: Sequence[RowTuple]) -> Floats:
        """Return the numbers as a read-only array of shape (rows, `number_count`)."""
        width = self._struct.size // struct.calcsize("d")
        buffer = b"".join(map(itemgetter(-1), packed_rows))
        table = np.frombuffer(buffer).reshape(len(packed_rows), width)
        return table[:, width - self._number_count :]
