"""Convert a pandas or polars frame to a polars frame, without importing pandas or pyarrow."""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from sigsift.api.arguments import format_column_name
from sigsift.connectors.files.data_frame import DataFrameSource
from sigsift.connectors.files.source import check_column_limits
from sigsift.errors import InputError

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped]

AnyFrame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame"

_TEMPORAL_KINDS = "mM"
"""numpy's `dtype.kind` codes for timedelta and datetime."""


def convert_to_polars_frame(
    frame: AnyFrame, key_columns: Collection[str | None], index: bool = True
) -> pl.DataFrame:
    """Return `frame` as an eager polars frame without object columns.

    A level of a pandas index becomes a column if `key_columns` names it. With `index`, so does
    every level that has a name or holds times.
    """
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        columns = [
            _convert_objects(column).alias(column.name) if column.dtype == pl.Object else column
            for column in frame.lazy().collect()
        ]
        return pl.DataFrame(columns)
    # A pandas frame can exist only if the caller has imported pandas.
    pandas_frame_type = getattr(sys.modules.get("pandas"), "DataFrame", ())
    if not isinstance(frame, pandas_frame_type):
        raise TypeError(f"expected a pandas or polars frame, not {type(frame).__name__}")
    return _convert_pandas_frame(frame, key_columns, index)


def _convert_pandas_frame(
    frame: Any, key_columns: Collection[str | None], include_index: bool
) -> pl.DataFrame:
    names = list(map(format_column_name, frame.columns))
    check_column_limits(DataFrameSource.path, names)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'frame: two columns are named "{name}". Rename or drop one.')
    levels = _iter_index_levels(frame.index, key_columns, include_index)
    columns = {name: level for name, level in levels if name not in names}
    columns |= {format_column_name(label): column for label, column in frame.items()}
    return pl.DataFrame(
        [_convert_pandas_series(column).alias(name) for name, column in columns.items()]
    )


def _iter_index_levels(
    index: Any, key_columns: Collection[str | None], include_index: bool
) -> Iterator[tuple[str, Any]]:
    """Yield the levels that become columns. An unnamed one is named as by `reset_index`."""
    for position, label in enumerate(index.names):
        level = index.get_level_values(position)
        default_name = "index" if index.nlevels == 1 else f"level_{position}"
        name = default_name if label is None else format_column_name(label)
        is_meaningful = label is not None or level.dtype.kind in _TEMPORAL_KINDS
        if name in key_columns or (include_index and is_meaningful):
            yield name, level.to_series()


def _convert_pandas_series(series: Any) -> pl.Series:
    dtype = series.dtype
    if dtype == "category":
        codes = pl.Series(series.cat.codes.to_numpy()).replace(-1, None)
        return _convert_pandas_series(series.cat.categories.to_series()).gather(codes)
    if dtype.name.startswith("period"):
        return _convert_pandas_series(series.dt.to_timestamp())
    if dtype.kind in _TEMPORAL_KINDS:
        return pl.Series(series.to_numpy(f"{dtype.kind}8[us]"))
    if dtype.kind == "f":
        float_type = np.float32 if dtype == np.float32 else np.float64
        return pl.Series(series.to_numpy(float_type, na_value=np.nan), nan_to_null=True)
    is_missing = np.asarray(series.isna())
    if dtype.kind in "biu":  # These have no NaN, so missing values are filled and then set to null.
        fill_value = np.zeros((), "?" if dtype.kind == "b" else f"{dtype.kind}8")
        values = series.to_numpy(fill_value.dtype, na_value=fill_value.item())
        return pl.Series(values).scatter(np.flatnonzero(is_missing), None)
    return _convert_objects(np.where(is_missing, None, series.to_numpy(object)))


def _convert_objects(objects: Iterable[Any]) -> pl.Series:
    """Return the text that a CSV file would hold, except for types that text would distort."""
    cells = list(objects)
    cell_types = set(map(type, cells)) - {type(None)}
    if any(issubclass(cell_type, list | tuple | set | np.ndarray) for cell_type in cell_types):
        return pl.repeat([], len(cells), dtype=pl.List(pl.Null), eager=True)
    if len(cell_types) == 1 and issubclass(cell_types.pop(), str | bytes | dict | timedelta):
        return pl.Series(cells, strict=False)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
