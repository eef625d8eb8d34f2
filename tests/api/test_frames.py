"""Test that a frame gives the same rows as the file that pandas or polars saves it as."""

from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sigsift.api.frames import convert_to_polars_frame
from sigsift.connectors.files import read_frame_rows, read_rows
from sigsift.connectors.formats.config import InputFormatConfig

ROW_COUNT = 60
STEPS = np.arange(ROW_COUNT)
IS_MISSING = STEPS % 7 == 3
GEARS = np.array(["park", "drive", "reverse"])[STEPS % 3]
TIMESTAMPS = pd.date_range("2024-03-31 00:30", periods=ROW_COUNT, freq="61s")


def make_series_with_gaps(values, dtype=None):
    return pd.Series(values, dtype=dtype).mask(IS_MISSING)


SIGNAL_COLUMNS = {
    "float16": make_series_with_gaps(STEPS / 4, "float16"),
    "float32": make_series_with_gaps(STEPS / 3, "float32"),
    "infinite": pd.Series(STEPS / 3).mask(IS_MISSING, np.inf),
    "uint64": pd.Series(STEPS, dtype="uint64") + 2**63,
    "bool": pd.Series(IS_MISSING),
    "Int8": make_series_with_gaps(STEPS, "Int8"),
    "Float64": make_series_with_gaps(STEPS / 3, "Float64"),
    "boolean": make_series_with_gaps(STEPS % 2 == 0, "boolean"),
    "str": make_series_with_gaps(GEARS, "str"),
    "string": make_series_with_gaps(GEARS, "string[python]"),
    "category": make_series_with_gaps(GEARS, "category"),
    "category_of_numbers": make_series_with_gaps(STEPS % 4 * 10, "category"),
    "arrow_int": make_series_with_gaps(STEPS, "int32[pyarrow]"),
    "arrow_bool": make_series_with_gaps(STEPS % 2 == 0, "bool[pyarrow]"),
    "arrow_float": make_series_with_gaps(STEPS / 3, "double[pyarrow]"),
    "object_bool": make_series_with_gaps(STEPS % 2 == 0, object),
    "decimal": make_series_with_gaps([Decimal(int(step)) / 4 for step in STEPS]),
    "duration": make_series_with_gaps(pd.to_timedelta(STEPS * 250, "ms")),
    "bytes": make_series_with_gaps([gear.encode() for gear in GEARS]),
    "struct": pd.Series([{"left": float(step), "right": 2.0} for step in STEPS]),
    "list": pd.Series([[1.0, 2.0]] * ROW_COUNT),
    "all_missing": pd.Series([None] * ROW_COUNT),
}
CSV_ONLY_COLUMNS = {
    "mixed": pd.Series([1, "R", 2.0, None] * (ROW_COUNT // 4), dtype=object),
    "intervals": pd.cut(pd.Series(STEPS), 3, labels=["low", "mid", "high"]),
    "sparse": pd.Series(STEPS % 3 * 1.5).astype("Sparse[float]"),
    "sparse_int": pd.Series(STEPS % 3).astype("Sparse[int]"),
    "uuid": pd.Series([UUID(int=2**127 + 10 + int(step) % 3) for step in STEPS]),
}
TIME_COLUMNS = {
    "naive": pd.Series(TIMESTAMPS),
    "seconds": pd.Series(TIMESTAMPS.as_unit("s")),
    "nanoseconds": make_series_with_gaps(TIMESTAMPS.as_unit("ns")),
    "zoned_over_a_clock_change": pd.Series(
        TIMESTAMPS.tz_localize("UTC").tz_convert("Europe/Berlin")
    ),
    "arrow": make_series_with_gaps(TIMESTAMPS).astype("timestamp[us][pyarrow]"),
    "duration": pd.Series(TIMESTAMPS - TIMESTAMPS[0]),
    "dates": pd.Series([date(2024, 1 + step // 20, 1 + step % 20) for step in range(ROW_COUNT)]),
    "times_of_day": pd.Series(TIMESTAMPS.time),
    "day_first_text": pd.Series(TIMESTAMPS.strftime("%d/%m/%Y %H:%M:%S")),
    "category": pd.Series(TIMESTAMPS).astype("category"),
}


def assert_frame_matches_file(frame, path, target="y", **settings):
    """Assert that both give the same rows and warnings, and return the frame's rows."""
    config = InputFormatConfig(**settings)
    actual_warnings = []
    expected_warnings = []
    polars_frame = convert_to_polars_frame(frame, [target, *settings.values()])
    [actual] = read_frame_rows(polars_frame, config, target, actual_warnings.append)
    [expected] = read_rows([path], config, target, warn=expected_warnings.append)
    assert sorted(actual.names) == sorted(expected.names)
    column_order = [actual.names.index(name) for name in expected.names]
    np.testing.assert_array_equal(actual.values[:, column_order], expected.values)
    np.testing.assert_array_equal(actual.units, expected.units)
    np.testing.assert_array_equal(actual.times, expected.times)
    np.testing.assert_array_equal(actual.targets, expected.targets)
    assert actual.rejected == expected.rejected
    assert actual_warnings == expected_warnings
    return actual


def make_frame(**columns):
    return pd.DataFrame({"rpm": STEPS * 1.5, "y": STEPS % 2, **columns})


@pytest.fixture
def parquet_path(tmp_path):
    return tmp_path / "saved.parquet"


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "saved.csv"


@pytest.mark.parametrize("case", SIGNAL_COLUMNS)
def test_signal_of_any_type_matches_parquet(case, parquet_path):
    frame = make_frame(x=SIGNAL_COLUMNS[case])
    frame.to_parquet(parquet_path)
    assert_frame_matches_file(frame, parquet_path)
    assert_frame_matches_file(pl.read_parquet(parquet_path), parquet_path)


@pytest.mark.parametrize("case", CSV_ONLY_COLUMNS)
def test_signal_that_parquet_cannot_store_matches_csv(case, csv_path):
    frame = make_frame(x=CSV_ONLY_COLUMNS[case])
    frame.to_csv(csv_path, index=False)
    assert "x" in assert_frame_matches_file(frame, csv_path).names


@pytest.mark.parametrize("case", ["Int8", "boolean", "str", "category", "category_of_numbers"])
def test_unit_and_target_of_any_type_match_parquet(case, parquet_path):
    frame = make_frame(vin=SIGNAL_COLUMNS[case], y=SIGNAL_COLUMNS[case].shift())
    frame.to_parquet(parquet_path)
    rows = assert_frame_matches_file(frame, parquet_path, unit="vin")
    assert rows.rejected == {"no_unit": IS_MISSING.sum()}


@pytest.mark.parametrize("case", TIME_COLUMNS)
def test_time_of_any_type_matches_parquet(case, parquet_path):
    frame = make_frame(at=TIME_COLUMNS[case])
    frame.to_parquet(parquet_path)
    assert len(assert_frame_matches_file(frame, parquet_path, time="at")) > ROW_COUNT / 2


def test_period_is_read_as_its_start_time(parquet_path):
    make_frame(at=TIMESTAMPS.floor("min")).to_parquet(parquet_path)
    assert_frame_matches_file(make_frame(at=TIMESTAMPS.to_period("min")), parquet_path, time="at")


def test_polars_enums_objects_and_lazy_frames_match_parquet(parquet_path):
    frame = pl.DataFrame({"y": STEPS % 2, "gear": GEARS, "mode": GEARS})
    frame.write_parquet(parquet_path)
    typed_frame = frame.cast({"gear": pl.Enum(sorted(set(GEARS)))})
    typed_frame = typed_frame.with_columns(mode=pl.Series(GEARS.tolist(), dtype=pl.Object))
    assert_frame_matches_file(typed_frame, parquet_path)
    lazy_frame = pl.scan_parquet(parquet_path).cast({"gear": pl.Categorical})
    assert_frame_matches_file(lazy_frame, parquet_path)


def test_named_index_is_read_as_columns(csv_path):
    frame = make_frame(vin=GEARS, at=TIMESTAMPS, load=STEPS % 5)
    frame.to_csv(csv_path, index=False)
    for indexed_frame in (
        frame.set_index(["vin", "at", "load"]),
        frame.set_index("at", drop=False),
    ):
        assert_frame_matches_file(indexed_frame, csv_path, unit="vin", time="at")


def test_unnamed_index_of_numbers_is_ignored(csv_path):
    make_frame().to_csv(csv_path, index=False)
    assert_frame_matches_file(make_frame().set_axis(STEPS[::-1] % 9), csv_path)


def test_unnamed_index_of_times_is_read_as_the_column_index(csv_path):
    frame = make_frame().set_axis(TIMESTAMPS)
    frame.reset_index().to_csv(csv_path, index=False)
    assert_frame_matches_file(frame, csv_path)
    rows = assert_frame_matches_file(frame, csv_path, time="index")
    assert np.diff(rows.times).tolist() == [61] * (ROW_COUNT - 1)


def test_unnamed_index_levels_are_read_if_they_are_requested(csv_path):
    frame = make_frame().set_axis(pd.MultiIndex.from_arrays([GEARS, STEPS]))
    frame.reset_index().to_csv(csv_path, index=False)
    assert_frame_matches_file(frame, csv_path, unit="level_0", time="level_1")


def test_integer_and_tuple_column_labels_become_text():
    assert convert_to_polars_frame(pd.DataFrame(np.eye(2)), ()).columns == ["0", "1"]
    frame = pd.DataFrame({("engine", "rpm"): [1], ("vin", ""): [2]})
    assert convert_to_polars_frame(frame, ()).columns == ["engine.rpm", "vin"]
