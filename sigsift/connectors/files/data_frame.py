"""Read a data frame in memory exactly as its Parquet file would be read."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from sigsift.connectors.files.parquet import CELLS_PER_FRAME, simplify_types
from sigsift.connectors.files.source import SAMPLE_ROW_COUNT, ProgressCallback, check_column_limits
from sigsift.connectors.files.table import TableSource
from sigsift.errors import InputError


class DataFrameSource(TableSource):
    """A polars frame as a table."""

    path = Path("frame")
    """The name of the frame in error messages."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        check_column_limits(self.path, frame.columns)
        self.sample = simplify_types(frame.head(SAMPLE_ROW_COUNT)).to_dict(as_series=False)
        check_column_limits(self.path, list(self.sample))  # Structs have added columns.
        if frame.is_empty() or not self.sample:
            raise InputError(f"{self.path}: no rows of numbers or text. Check how it was created.")

    def read_frames(
        self, id_columns: Collection[str | None], progress: ProgressCallback
    ) -> Iterator[pl.DataFrame]:
        """Return the frame in slices of about `CELLS_PER_FRAME` cells."""
        return map(simplify_types, self._frame.iter_slices(CELLS_PER_FRAME // len(self.sample)))
