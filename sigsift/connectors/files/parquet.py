"""Read Parquet files, and reduce their column types to numbers, booleans and text."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from sigsift.connectors.files.source import (
    SAMPLE_ROW_COUNT,
    ProgressCallback,
    check_column_limits,
    create_no_rows_error,
)
from sigsift.connectors.files.table import TableSource
from sigsift.errors import InputError

CELLS_PER_FRAME = 1 << 20
"""8 MiB of float64. It trades memory against the fixed cost of each polars call."""


class ParquetTable(TableSource):
    """A Parquet file as a table."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._scan_file() as scan:
            check_column_limits(path, scan.collect_schema().names())
            self._row_count: int = scan.select(pl.len()).collect().item()
            first_rows = scan.head(SAMPLE_ROW_COUNT).collect()
            self.sample = simplify_types(first_rows).to_dict(as_series=False)
        if not self._row_count or not self.sample:
            raise create_no_rows_error(path)

    def read_frames(
        self, id_columns: Collection[str | None], progress: ProgressCallback
    ) -> Iterator[pl.DataFrame]:
        """Yield the file in frames of about `CELLS_PER_FRAME` cells."""
        read_count = 0
        with self._scan_file() as scan:
            for frame in scan.collect_batches(chunk_size=CELLS_PER_FRAME // len(self.sample)):
                yield simplify_types(frame)
                read_count += len(frame)
                progress(read_count / self._row_count)

    @contextmanager
    def _scan_file(self) -> Iterator[pl.LazyFrame]:
        """Open the file lazily, and translate the read errors of the block to InputError."""
        try:
            yield pl.scan_parquet(self.path.absolute(), glob=False, hive_partitioning=False)
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.path}: corrupt or truncated ({cause}). Copy the file again."
            ) from error


def simplify_types(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with only numbers, booleans and stripped text.

    A struct becomes one column per field, under dotted names. A list is dropped.
    """
    return pl.DataFrame([simple for column in frame for simple in _simplify_column(column)])


def _simplify_column(column: pl.Series) -> Iterator[pl.Series]:
    dtype = column.dtype
    if dtype == pl.Struct:
        for field in column.struct.unnest():
            yield from _simplify_column(field.alias(f"{column.name}.{field.name}"))
    elif dtype.is_integer() or dtype == pl.Boolean:
        yield column
    elif dtype.is_numeric():
        yield column.cast(pl.Float64)
    elif dtype == pl.Duration:
        yield column.dt.total_seconds(fractional=True)
    elif dtype.is_temporal():
        yield column.dt.to_string("iso")
    elif dtype == pl.Binary:
        yield column.bin.encode("hex")
    elif not dtype.is_nested():
        yield column.cast(pl.String).str.strip_chars()
