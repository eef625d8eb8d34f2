"""Test that a table gives the same rows in every text dialect."""

import csv
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from testing.tables import (
    TARGET_ONLY_FIELDS,
    assert_same_rows,
    format_csv,
    format_json_lines,
    make_fleet_table,
    read_files,
    save_file,
)

TABLE = make_fleet_table()
CSV = format_csv(TABLE)
HEADER, *LINES = CSV.splitlines()
SPACE_SEPARATED = format_csv(TABLE, missing="NaN", delimiter=" ")
QUOTED = format_csv(TABLE, quoting=csv.QUOTE_ALL)


def join_lines(*lines):
    return "\n".join(lines) + "\n"


def use_decimal_commas(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text)


DIALECTS = {
    "tabs": format_csv(TABLE, delimiter="\t"),
    "bars": format_csv(TABLE, delimiter="|"),
    "semicolons": format_csv(TABLE, delimiter=";"),
    "whitespace": SPACE_SEPARATED.replace(" ", " \t  ").replace("\n", "  \n "),
    "json_lines": format_json_lines(TABLE),
    "quoted": QUOTED,
    "quoted_and_spaced": QUOTED.replace(",", ", "),
    "decimal_commas": use_decimal_commas(format_csv(TABLE, delimiter=";")),
    "quoted_decimal_commas": use_decimal_commas(QUOTED),
    "spaces_and_decimal_commas": use_decimal_commas(SPACE_SEPARATED),
    "comma_and_space": CSV.replace(",", ", "),
    "trailing_commas": join_lines(HEADER, *(f"{line}," for line in LINES)),
    "bom_and_crlf": "\N{BYTE ORDER MARK}" + CSV.replace("\n", "\r\n"),
    "carriage_returns": CSV.replace("\n", "\r"),
    "no_final_line_break": CSV.rstrip(),
    "title": join_lines(
        "Fleet report,,,,,,,", "Rate,10", "", "# From: depot, bay 2", HEADER, *LINES
    ),
    "commented_header": "# " + SPACE_SEPARATED,
    "units_row": join_lines(HEADER, ",s,1/min,km/h,%,,,", *LINES),
    "blank_rows": join_lines(HEADER, "", *LINES[:9], "  ", ",,,,,,,", "# stop", *LINES[9:], ""),
    "repeated_header": join_lines(HEADER, *LINES[:40], "\N{BYTE ORDER MARK}" + HEADER, *LINES[40:]),
    "dashes": format_csv(TABLE, missing="-"),
    "infinities": format_csv(TABLE, missing="∞"),
    "spreadsheet_errors": format_csv(TABLE, missing="#DIV/0!"),
    "upper_case_cells": join_lines(HEADER, *(line[:2] + line[2:].upper() for line in LINES)),
    "upper_case_key_fields": CSV.replace("unit,time", "UNIT,Time").replace("fault", " Fault"),
}


def test_plain_csv_gives_the_values_that_were_written(fleet_rows):
    assert list(fleet_rows.signals) == ["rpm", "speed", "trim", "brake", "mode"]
    for name in ("rpm", "speed", "trim", "brake"):
        np.testing.assert_equal(fleet_rows.signals[name], np.array(TABLE[name], np.float64))
    assert fleet_rows.times.tolist() == TABLE["time"]
    codes_by_column = {
        "unit": fleet_rows.units,
        "mode": fleet_rows.signals["mode"],
        "fault": fleet_rows.targets,
    }
    for name, codes in codes_by_column.items():
        assert len(set(zip(codes, TABLE[name], strict=True))) == len(set(codes)) == 2
    assert not fleet_rows.warnings
    assert not fleet_rows.rejected


@pytest.mark.parametrize("dialect", DIALECTS)
def test_gzipped_dialect_gives_the_rows_of_plain_csv(dialect, fleet_rows, tmp_path, small_batches):
    assert_same_rows(read_files(save_file(tmp_path / "fleet.gz", DIALECTS[dialect])), fleet_rows)


def test_columns_without_a_header_are_numbered(fleet_rows, tmp_path):
    path = save_file(tmp_path / "a", join_lines("A title", *LINES))
    rows = read_files(path, fields=KeyFields("c1", "c2", "c8"))
    assert list(rows.signals) == ["c3", "c4", "c5", "c6", "c7"]
    np.testing.assert_equal(list(rows.signals.values()), list(fleet_rows.signals.values()))


def test_header_may_contain_numbers_patterns_and_repeated_names(tmp_path):
    path = save_file(tmp_path / "a", "y,0,1,*,^a$,2,2\n" + "1,2,3,4,5,6,7\n" * 3)
    rows = read_files(path, fields=TARGET_ONLY_FIELDS)
    first_row = {name: values[0] for name, values in rows.signals.items()}
    assert first_row == {"0": 2, "1": 3, "*": 4, "^a$": 5, "2": 6, "2 (column 7)": 7}


def test_rows_without_numbers_below_a_row_of_units_are_kept(tmp_path):
    path = save_file(tmp_path / "a", "rpm,y\n1/min,\n,ok\n,ok\n" + "800,hot\n" * 9)
    assert len(read_files(path, fields=TARGET_ONLY_FIELDS).targets) == 11


def test_short_row_ends_in_missing_values(tmp_path):
    path = save_file(tmp_path / "a", "y,a,b\n1,2\n3,4,5\n6,7\n")
    rows = read_files(path, fields=TARGET_ONLY_FIELDS)
    np.testing.assert_equal(rows.signals, {"a": [2, 4, 7], "b": [np.nan, 5, np.nan]})


def test_quoted_line_break_at_a_chunk_boundary_does_not_split_a_row(tmp_path, small_batches):
    table = make_fleet_table(120) | {"mode": ["one,\ntwo\nthree" * 4] * 120}
    rows = read_files(save_file(tmp_path / "a", format_csv(table)))
    assert rows.signals["speed"].tolist() == table["speed"]


def test_phone_app_export_is_read_without_editing(tmp_path):
    header = "GPS Time, Device Time, Coolant(°C),Economy(l/100km),RPM(rpm)"
    text = join_lines(
        header,
        "Wed Feb 23 06:34:27 GMT+01:00 2022,23-Feb-2022 06:34:27.403,-,∞,800",
        header,
        "Wed Feb 23 06:34:28 GMT+01:00 2022,23-Feb-2022 06:34:28.5,41,7.5,900",
    )
    path = save_file(tmp_path / "a", text)
    rows = read_files(path, fields=KeyFields(None, "Device Time", "RPM(rpm)"))
    expected = {"Coolant(°C)": [np.nan, 41], "Economy(l/100km)": [np.nan, 7.5]}
    np.testing.assert_equal(rows.signals, expected)
    minute_start = datetime(2022, 2, 23, 6, 34, tzinfo=UTC).timestamp()
    assert rows.times - minute_start == pytest.approx([27.403, 28.5])


@pytest.mark.parametrize(
    "time_format", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M"]
)
def test_day_above_twelve_in_a_late_batch_decides_the_date_order(
    time_format, tmp_path, small_batches
):
    times = [datetime(2024, 2, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(300)]
    table = {"time": [time.strftime(time_format) for time in times], "y": [0] * 300}
    path = save_file(tmp_path / "a", format_csv(table))
    rows = read_files(path, fields=KeyFields(None, "time", "y"))
    assert rows.times.tolist() == [time.timestamp() for time in times]
