"""Apply the cell parsers of `sigsift.connectors.cells` to whole polars columns.

polars parses the plain numbers. A cell parser is called once for each distinct cell that remains.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from sigsift.batches import Floats
from sigsift.connectors.cells import (
    TIME_PARTS_PATTERN,
    Cell,
    convert_epoch_to_seconds,
    parse_timestamp,
    parse_unit_id,
)
from sigsift.connectors.formats.row_builder import DictionaryColumn


def parse_numbers(column: pl.Series, parse_cell: Callable[[Cell], float | None]) -> pl.Series:
    """Return `column` as floats, with null where a cell is null or `parse_cell` returns None."""
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count():
        return numbers
    texts = column.filter(numbers.is_null()).drop_nulls().unique()
    text_values = pl.Series(list(map(parse_cell, texts)), dtype=pl.Float64)
    return numbers.fill_null(column.replace_strict(texts, text_values, default=None))


def parse_times(column: pl.Series) -> Floats:
    """Return `column` in seconds, with NaN for a cell that is not a time."""
    if column.dtype == pl.String:
        # The date and the zone are parsed once per distinct minute, not once per row.
        parts = column.str.extract_groups(TIME_PARTS_PATTERN.pattern)
        minutes, seconds, zones = parts.struct.unnest()
        minute_starts = parse_numbers((minutes + zones).fill_null(column), parse_timestamp)
        times = minute_starts + seconds.str.replace(",", ".").cast(pl.Float64).fill_null(0)
    else:
        times = parse_numbers(column, parse_timestamp)
    values = times.to_numpy()
    return convert_epoch_to_seconds(np.where(np.isfinite(values), values, np.nan))


def parse_unit_ids(column: pl.Series) -> pl.Series:
    """Return the normalized unit ids, with null for a cell that holds none."""
    encoded = encode_as_dictionary(column)
    unit_ids = pl.Series(list(map(parse_unit_id, encoded.distinct_cells)), dtype=pl.String)
    return unit_ids.gather(encoded.indices)


def encode_as_dictionary(column: pl.Series) -> DictionaryColumn:
    """Return the distinct cells of `column`, followed by None, and each row's index into them."""
    distinct = column.drop_nulls().unique(maintain_order=True)
    null_index = len(distinct)
    indices = column.replace_strict(
        distinct, pl.int_range(null_index, eager=True), default=null_index, return_dtype=pl.Int64
    )
    return DictionaryColumn([*distinct.to_list(), None], indices.to_numpy())
