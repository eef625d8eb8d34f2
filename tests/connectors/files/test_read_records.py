"""Test that the records of a replayed file decode to the rows that reading the file gives."""

import json
from dataclasses import replace

import pytest

from sigsift.connectors.cells import KeyFields
from sigsift.connectors.files import read_records
from sigsift.connectors.formats import create_decoder, suggest_input_config
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.records import PlainRecord
from testing.tables import (
    FLEET_KEY_FIELDS,
    assert_same_rows,
    format_csv,
    format_json_lines,
    format_parquet,
    join_batches,
    make_fleet_table,
    read_files,
    save_file,
)

pytestmark = pytest.mark.parametrize(
    "format_table", [format_csv, format_json_lines, format_parquet]
)


def replay_files(paths, unit):
    batches = read_records(paths, unit)
    return [PlainRecord(payload, key) for batch in batches for key, payload in batch]


def decode_records(records, fields=FLEET_KEY_FIELDS):
    decoder = create_decoder(InputFormatConfig(unit=fields.unit, time=fields.time), fields.target)
    return join_batches([decoder.decode(records)])


def test_records_decode_to_the_rows_of_the_file(format_table, tmp_path, small_batches):
    table = make_fleet_table() | {"gear": [1, "R", 2] * 20}
    table["rpm"][7] = "ERR"
    table["speed"][8] = "∞"
    table["unit"][9] = None
    table["time"] = [f"23-Feb-2022 06:34:{second:02}.403" for second in range(60)]
    path = save_file(tmp_path / "a", format_table(table))
    records = replay_files([path], unit=None)
    assert [record.key for record in records] == [(unit or "").encode() for unit in table["unit"]]
    assert_same_rows(decode_records(records), replace(read_files(path), warnings=[]))


def test_unit_and_time_are_added_if_the_file_lacks_them(format_table, tmp_path, small_batches):
    table = make_fleet_table()
    del table["unit"], table["time"]
    paths = [save_file(tmp_path / name, format_table(table)) for name in ("trip1.dat", "trip2.dat")]
    records = replay_files(paths, unit=None)
    assert [record.key for record in records] == [b"trip1"] * 60 + [b"trip2"] * 60
    assert [json.loads(record.value)["time"] for record in records] == [*range(60)] * 2
    expected = read_files(*paths, fields=KeyFields(None, None, "fault"))
    assert_same_rows(decode_records(records), expected)


def test_named_unit_is_the_key_and_rows_keep_their_file_order(format_table, tmp_path):
    table = {"VIN": [7.0, 8.0, 7.0], "time": [3, 2, 1], "fault": [0, 1, 0]}
    records = replay_files([save_file(tmp_path / "a", format_table(table))], unit="vin")
    assert [record.key for record in records] == [b"7", b"8", b"7"]
    rows = decode_records(records, KeyFields("vin", "time", "fault"))
    assert rows.times.tolist() == [3, 2, 1]
    assert not rows.signals


@pytest.mark.parametrize(
    ("timestamp_columns", "expected_time_field"),
    [
        ({"timestamp": [1_700_000_000 + row for row in range(6)]}, "timestamp"),
        ({"index": [*range(6)], "timestamp": [row / 2 for row in range(6)]}, "timestamp"),
        ({"Date": ["2024-01-31"] * 6, "Time": [f"08:19:4{row}" for row in range(6)]}, "Time"),
        ({"index": [*range(6)]}, "time"),
        ({"date": ["2024-01-31"] * 6}, "time"),
        ({"timestamp": ["dawn", "noon", "dusk"] * 2}, "time"),
    ],
)
def test_rows_are_numbered_only_without_usable_times_and_the_time_field_is_suggested(
    format_table, tmp_path, timestamp_columns, expected_time_field
):
    table = {"vin": ["v1"] * 6, **timestamp_columns, "rpm": [800.5, 900.5] * 3}
    records = replay_files([save_file(tmp_path / "a", format_table(table))], unit="vin")
    assert set(json.loads(records[0].value)) == {*table, expected_time_field}
    suggestion = suggest_input_config(records, InputFormatConfig(unit="unit", time="time"), "fault")
    assert suggestion == f'[input]\nunit = "vin"\ntime = "{expected_time_field}"'
