"""Test the conversion of Parquet's column types."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

from sigsift.connectors.cells import KeyFields
from testing.tables import assert_same_rows, make_fleet_table, read_files


def test_parquet_gives_the_rows_of_plain_csv(fleet_rows, tmp_path, small_batches):
    path = tmp_path / "fleet [1].parquet"  # The brackets must not be read as a glob.
    frame = pl.DataFrame(make_fleet_table()).cast({"mode": pl.Categorical, "speed": pl.UInt8})
    frame.write_parquet(path)
    assert_same_rows(read_files(path), fleet_rows)


def test_temporal_decimal_and_struct_columns_become_numbers(tmp_path):
    start = datetime(2024, 1, 31, 8, 0, 0, 250000, UTC)
    frame = pl.DataFrame(
        {
            "at": [start, start + timedelta(seconds=1)],
            "gps": [{"speed": 1.5}, {"speed": float("inf")}],
            "price": [Decimal("1.25"), None],
            "idle": [timedelta(seconds=2.5), None],
            "codes": [[1], [2]],
            "y": [0, 1],
        }
    )
    frame = frame.with_columns(pl.col("at").dt.convert_time_zone("Asia/Kolkata"))
    frame.write_parquet(tmp_path / "a")
    rows = read_files(tmp_path / "a", fields=KeyFields(None, "at", "y"))
    assert rows.times.tolist() == [start.timestamp(), start.timestamp() + 1]
    expected = {"gps.speed": [1.5, np.nan], "price": [1.25, np.nan], "idle": [2.5, np.nan]}
    np.testing.assert_equal(rows.signals, expected)
