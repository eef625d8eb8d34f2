"""Test which columns become the unit, the time, the target and the signals."""

from pathlib import Path

import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from sigsift.errors import InputError, use_option_formatter
from testing.tables import (
    TARGET_ONLY_FIELDS,
    format_csv,
    format_json_lines,
    format_parquet,
    make_fleet_table,
    read_files,
    save_file,
)


def test_timestamp_and_row_number_columns_are_not_signals(format_text, tmp_path):
    table = {
        "Unnamed: 0": [2, 0, 1],
        "Time (s)": [0.1, 0.2, 0.3],
        "t": [1, 2, 3],
        "created": [1700000000, 1700000001, 1700000002],
        "logged": ["08:00:00", "08:00:01", "08:00:02"],
        "Ts": [40, 39, 41],
        "odometer": [1, 2, 3],
        "y": [0, 1, 0],
    }
    rows = read_files(save_file(tmp_path / "a", format_text(table)), fields=TARGET_ONLY_FIELDS)
    assert list(rows.signals) == ["Ts", "odometer"]
    assert rows.times.tolist() == [0, 1, 2]
    assert len(rows.warnings) == 5


def test_unit_of_a_file_is_independent_of_extension_and_working_directory(tmp_path, monkeypatch):
    table = {"a": [1], "y": [2]}
    paths = [save_file(tmp_path / name, format_csv(table)) for name in ("p/trip.csv", "q/trip.csv")]
    for name in ("p/trip.jsonl.gz", "q/trip.ndjson"):
        save_file(tmp_path / name, format_json_lines(table))
    units = read_files(*paths, fields=TARGET_ONLY_FIELDS).units.tolist()
    assert len(set(units)) == 2
    monkeypatch.chdir(tmp_path / "p")
    relative_paths = [Path("trip.jsonl.gz"), Path("../q/trip.ndjson")]
    assert read_files(*relative_paths, fields=TARGET_ONLY_FIELDS).units.tolist() == units


def test_files_with_numbered_extensions_are_different_units(tmp_path):
    paths = [save_file(tmp_path / name, "a,y\n1,2\n") for name in ("trip.1", "trip.2")]
    assert len(set(read_files(*paths, fields=TARGET_ONLY_FIELDS).units)) == 2


def test_target_absent_from_some_files_is_missing_and_reported(tmp_path):
    without_target = save_file(tmp_path / "a", "a,b\n1,2\n")
    with_target = save_file(tmp_path / "b", "a,y\n3,4\n")
    rows = read_files(without_target, with_target, fields=TARGET_ONLY_FIELDS)
    np.testing.assert_equal(rows.targets, [np.nan, 4])
    assert rows.warnings == ['Column "y" (--target) is absent from 1 of 2 files.']


def test_json_target_may_first_appear_after_the_sample(tmp_path):
    path = save_file(tmp_path / "a", '{"a": 1}\n' * 500 + '{"a": 1, "y": 3}\n')
    assert read_files(path, fields=TARGET_ONLY_FIELDS).targets[-1] == 3


def test_spelling_variants_are_merged_and_similar_names_are_only_reported(tmp_path):
    first = save_file(tmp_path / "VIN1.csv", "Oil [Â°C],Speed [mph],y\n1,2,0\n")
    second = save_file(tmp_path / "VIN2.csv", "oil [°C],Speed [km/h],y\n3,4,0\n")
    rows = read_files(first, second, fields=TARGET_ONLY_FIELDS)
    expected = {"oil [°C]": [1, 3], "Speed [mph]": [2, np.nan], "Speed [km/h]": [np.nan, 4]}
    np.testing.assert_equal(rows.signals, expected)
    merge_warning, similarity_warning = rows.warnings
    assert '"Oil [Â°C]" and "oil [°C]"' in merge_warning
    assert '"Speed [mph]" and "Speed [km/h]"' in similarity_warning
    assert "VIN" not in merge_warning + similarity_warning


def test_names_that_differ_in_case_within_a_file_are_not_merged(tmp_path):
    rows = read_files(save_file(tmp_path / "a", "p,P,y\n1,2,0\n"), fields=TARGET_ONLY_FIELDS)
    np.testing.assert_equal(rows.signals, {"p": [1], "P": [2]})


@pytest.mark.parametrize("format_table", [format_csv, format_json_lines, format_parquet])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (KeyFields("units", "time", "fault"), 'no column "units" (--unit). Closest: "unit".'),
        (KeyFields("unit", "tim", "fault"), 'no column "tim" (--time). Closest: "time".'),
        (KeyFields("unit", "time", "falt"), 'no column "falt" (--target). Closest: "fault".'),
        (KeyFields("unit", "time", "Time"), "--unit, --time and --target need a column each."),
    ],
)
def test_error_for_a_wrong_column_names_its_option(format_table, fields, message, tmp_path):
    path = save_file(tmp_path / "trip7", format_table(make_fleet_table()))
    with pytest.raises(InputError) as error:
        read_files(path, fields=fields)
    assert str(error.value) == f"{path}: {message}"


def test_error_spells_the_option_as_the_active_front_end_does(tmp_path):
    path = save_file(tmp_path / "a", "a,b\n1,2\n")
    with use_option_formatter("{}=".format), pytest.raises(InputError, match=r"\(unit=\)"):
        read_files(path)


def test_error_for_a_headerless_file_gives_its_column_names(tmp_path):
    with pytest.raises(InputError, match="columns are c1 to c3"):
        read_files(save_file(tmp_path / "a", "1 2 3\n4 5 6\n"))
