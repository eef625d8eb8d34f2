"""Test that the error for an unreadable file gives its name, the cause and the remedy."""

import gzip
import json

import numpy as np
import pytest

from sigsift.errors import InputError
from sigsift.limits import MAX_NAME_LENGTH, MAX_SIGNALS
from testing.tables import (
    format_csv,
    format_json_lines,
    format_parquet,
    make_fleet_table,
    read_files,
    save_file,
)

TABLE = make_fleet_table()
CSV = format_csv(TABLE)
TOO_WIDE_TABLE = {"unit": [1], "time": [1], "fault": [1]} | {
    f"s{index}": [1] for index in range(MAX_SIGNALS + 1)
}

CONTENT_AND_CAUSE = {
    "empty": ("", "no rows"),
    "header_only": ("unit,time,fault\n", "no rows"),
    "empty_parquet": (format_parquet({"unit": []}), "no rows"),
    "binary": (np.random.default_rng(0).bytes(5000), "not UTF-8"),
    "zeros": (bytes(5000), "not UTF-8"),
    "utf_16": (CSV.encode("utf-16"), "Save it as CSV in UTF-8"),
    "truncated_gzip": (
        gzip.compress(format_csv(make_fleet_table(2000)).encode())[:-500],
        "corrupt or truncated",
    ),
    "truncated_parquet": (format_parquet(TABLE)[:-50], "corrupt or truncated"),
    "json_array": (json.dumps([TABLE], indent=1), "one whole JSON object per line"),
    "indented_json": (json.dumps(TABLE, indent=2), "one whole JSON object per line"),
    "long_row": (CSV + "v1,30,812,5,9,0.1,True,eco,none\n", "line 62: more cells"),
    "short_spaced_row": ("unit time rpm fault\n1 1 5 0\n1 2 0\n1 3 5 0\n", "line 3: fewer cells"),
    "unclosed_quote": (CSV + 'v1,30,812,9,0.1,True,"eco,none\n' + CSV, "line 62: a quote"),
    "changed_header": (CSV + CSV.replace("rpm,speed", "speed,rpm"), "line 62: a second header"),
    "ambiguous_comma": (format_csv(TABLE | {"rpm": ["1,250"] * 60}), '"#,###" in column "rpm"'),
    "ambiguous_point": ("unit;time;fault;a;b\n1;1;0;1.250;0,5\n", '"#.###" in column "a"'),
    "units_in_cells": (format_csv(TABLE | {"rpm": [f"{rpm} rpm" for rpm in range(60)]}), '"# rpm"'),
    "ambiguous_date": (
        format_csv(TABLE | {"time": ["01/02/2024", "01/03/2024"] * 30}),
        '"##/##/####"',
    ),
    "long_name": (format_csv(TABLE | {"x" * (MAX_NAME_LENGTH + 1): TABLE["rpm"]}), "Shorten it"),
    "late_long_name": (
        format_json_lines(make_fleet_table(400)) + json.dumps({"x" * 300: 1}),
        "shorter names",
    ),
    "wide_csv": (format_csv(TOO_WIDE_TABLE), f"limit is {MAX_SIGNALS}"),
    "wide_json": (format_json_lines(TOO_WIDE_TABLE), f"limit is {MAX_SIGNALS}"),
    "wide_parquet": (format_parquet(TOO_WIDE_TABLE), f"limit is {MAX_SIGNALS}"),
}


@pytest.mark.parametrize("case", CONTENT_AND_CAUSE)
def test_invalid_file_raises_with_its_name_and_the_cause(case, tmp_path):
    content, cause = CONTENT_AND_CAUSE[case]
    with pytest.raises(InputError, match=rf"trip7\.dat.*{cause}"):
        read_files(save_file(tmp_path / "trip7.dat", content))


@pytest.mark.parametrize(
    "columns",
    [
        {"lat": [f"48.137{row:02} N" for row in range(60)]},
        {"lat": ["48,137"] * 60},
        {"time": ["48.137N 11.575E"] * 60},
        {"time": ["WDBSECRET48137"] * 60},
        {"48.137;11.575;" * 30: TABLE["rpm"]},
    ],
)
def test_error_quotes_no_coordinate_and_no_unit_id(columns, tmp_path):
    path = save_file(tmp_path / "trip.csv", format_csv(TABLE | columns))
    with pytest.raises(InputError) as raised:
        read_files(path)
    message = str(raised.value).removeprefix(str(path))
    assert "137" not in message
    assert "SECRET" not in message


def test_missing_file_raises(tmp_path):
    with pytest.raises(InputError, match=r"trip7\.csv: No such file"):
        read_files(tmp_path / "trip7.csv")


def test_directory_raises(tmp_path):
    with pytest.raises(InputError, match="a directory"):
        read_files(tmp_path)
