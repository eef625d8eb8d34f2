"""Test the values, rejections and progress that `read_rows` reports for CSV and JSON lines."""

import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from sigsift.connectors.files import read_rows
from sigsift.connectors.formats.config import InputFormatConfig
from testing.tables import TARGET_ONLY_FIELDS, format_csv, make_fleet_table, read_files, save_file


def test_integer_column_may_have_a_float_in_a_late_batch(format_text, tmp_path, small_batches):
    table = make_fleet_table(400)
    table["speed"][-1] = 12.5
    rows = read_files(save_file(tmp_path / "a", format_text(table)))
    assert rows.signals["speed"].tolist() == table["speed"]


@pytest.mark.parametrize("text_rows", [[0], [399], range(300, 400)])
def test_text_in_a_numeric_column_is_missing_and_reported(
    format_text, text_rows, tmp_path, small_batches
):
    table = make_fleet_table(400)
    expected = np.array(table["rpm"], np.float64)
    for row in text_rows:
        table["rpm"][row] = "ERR"
        expected[row] = np.nan
    rows = read_files(save_file(tmp_path / "a", format_text(table)))
    np.testing.assert_equal(rows.signals["rpm"], expected)
    [warning] = rows.warnings
    assert '"rpm"' in warning


def test_text_among_gears_and_fault_codes_is_categorical(format_text, tmp_path):
    table = {"gear": [1, 2, "R", "N"] * 30, "y": [*range(100, 130), *["none"] * 10] * 3}
    rows = read_files(save_file(tmp_path / "a", format_text(table)), fields=TARGET_ONLY_FIELDS)
    assert len(set(rows.signals["gear"])) == 4
    assert np.isfinite(rows.signals["gear"]).all()
    assert len(set(rows.targets)) == 31


def test_rows_without_unit_or_time_are_counted_and_others_are_kept(format_text, tmp_path):
    table = make_fleet_table()
    table["unit"][3] = None
    table["time"][5] = None
    table["time"][6] = "soon"
    rows = read_files(save_file(tmp_path / "a", format_text(table)))
    assert rows.rejected == {"no_unit": 1, "no_time": 2}
    assert rows.signals["speed"].tolist() == np.delete(table["speed"], [3, 5, 6]).tolist()


def test_every_row_is_rejected_if_the_unit_column_is_empty(format_text, tmp_path):
    table = make_fleet_table() | {"unit": [None] * 60}
    rows = read_files(save_file(tmp_path / "a", format_text(table)))
    assert rows.rejected == {"no_unit": 60}


def test_long_and_zero_padded_unit_ids_stay_distinct(tmp_path):
    ids = ["7", "7.0", "007", "89440000000000000001", "89440000000000000002"]
    path = save_file(tmp_path / "a", format_csv({"id": ids, "y": range(5)}))
    units = read_files(path, fields=KeyFields("id", None, "y")).units
    assert units[0] == units[1]
    assert len(set(units)) == 4


@pytest.mark.parametrize("times", [[1, 2, 3], [3, 2, 1]], ids=["ordered", "reversed"])
def test_batch_has_the_first_spelling_of_each_text_label(format_text, times, tmp_path):
    path = save_file(tmp_path / "a", format_text({"t": times, "y": ["Worn", "ok", "WORN"]}))
    [rows] = read_rows([path], InputFormatConfig(time="t"), "y")
    assert [rows.label_names[code] for code in rows.targets] == ["Worn", "ok", "Worn"]


def test_progress_rises_to_one_over_several_files(format_text, tmp_path, small_batches):
    paths = [save_file(tmp_path / name, format_text(make_fleet_table())) for name in ("a", "b.gz")]
    config = InputFormatConfig(unit="unit", time="time")
    fractions = []
    batches = list(read_rows(paths, config, "fault", progress=fractions.append))
    assert len(batches) > 2
    assert fractions == sorted(fractions)
    assert fractions[0] >= 0
    assert fractions[-1] == 1
