"""Test what becomes a signal, a missing value or a rejected record in wide JSON rows."""

import subprocess
import sys
from math import inf, nan

import numpy as np
import pytest

from sigsift.cardinality import INITIAL_WAIT_ROWS
from sigsift.connectors.cells import hash_unit_id, signal_value
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.records import PlainRecord
from sigsift.limits import MAX_SIGNALS
from testing.decoding import decode_documents, make_records
from testing.input_forms import WIDE_SETTINGS
from testing.tables import assert_same_rows, convert_to_documents, format_csv, read_files, save_file

each_batch_size = pytest.mark.parametrize("batch_size", [1, 2, 100])


@each_batch_size
def test_invalid_records_are_counted_by_reason_and_others_are_kept(batch_size):
    valid = {"unit": "v1", "time": 1, "rpm": 5}
    not_json = [b"", b"{", b"\xff", b'{"rpm":' * 5000, b'{"unit": "\xff"}']
    not_object = [7, [], [1]]
    no_unit = [{"rpm": 1}, valid | {"unit": " "}, valid | {"unit": [1]}, valid | {"unit": nan}]
    invalid = [None, *not_json, *not_object, *no_unit, valid | {"time": "soon"}]
    rows = decode_documents([valid, *invalid, valid], batch_size, **WIDE_SETTINGS)
    assert rows.signals["rpm"].tolist() == [5, 5]
    expected = {"tombstone": 1, "not_json": 5, "not_object": 3, "no_unit": 4, "no_time": 1}
    assert rows.rejected == expected


def test_record_with_several_invalid_rows_is_counted_once_and_its_valid_rows_are_kept():
    partly_valid = {"unit": 1, "at": {"rows": [{"a": 1}, {"time": 1, "a": 2}, {"a": 3}]}}
    empty = {"unit": 1, "at": {"rows": []}}
    rows = decode_documents([partly_valid, {"unit": 1}, empty], rows="at.rows", **WIDE_SETTINGS)
    assert rows.signals["a"].tolist() == [2]
    assert rows.rejected == {"no_time": 1, "no_rows": 1}


@each_batch_size
def test_null_nan_infinity_and_float32_overflow_are_missing(batch_size):
    cells = [1, None, nan, inf, -inf, 1e300, 10**400, [1], {}, "n/a", "2.5", True]
    rows = decode_documents(convert_to_documents({"a": cells}), batch_size)
    np.testing.assert_equal(rows.signals, {"a": [1, *[nan] * 9, 2.5, 1]})


@each_batch_size
def test_field_may_change_its_path_and_its_type(batch_size):
    documents = [{"a": {"b": 1}}, {"a.b": 2}, {"a": 3}, {"a": {"b": {"c": 4}}}, {'q"': 5}] * 2
    rows = decode_documents(documents, batch_size)
    assert list(rows.signals) == ["a.b", "a", "a.b.c", 'q"']
    assert np.nansum(list(rows.signals.values()), axis=0).tolist() == [1, 2, 3, 4, 5] * 2


@each_batch_size
@pytest.mark.parametrize("measurement", [812, 0.5, "812.5"])
def test_text_after_a_measurement_is_missing_and_reported(batch_size, measurement):
    documents = convert_to_documents({"rpm": [0, measurement, "ERR", 3, "TIMEOUT"]})
    rows = decode_documents(documents, batch_size)
    np.testing.assert_equal(rows.signals["rpm"], [0, float(measurement), nan, 3, nan])
    assert rows.warnings == ['"rpm" has text among its numbers, which is read as missing.']


@each_batch_size
@pytest.mark.parametrize("cells", [[1, 2, "R", "N"], ["P0301", "none", "1234", "none"]])
def test_text_among_gears_and_fault_codes_is_categorical(batch_size, cells):
    values = decode_documents(convert_to_documents({"state": cells}), batch_size).signals["state"]
    assert np.isfinite(values).all()
    assert len(set(values)) == len(set(cells))


def test_batch_size_does_not_change_the_rows_of_an_irregular_stream():
    rng = np.random.default_rng(0)
    cells = [0, 1, 2, 3, 50, 2.5, None, nan, "ERR", "on", True, [1], {"x": 1}, {"x": "7.5"}]
    names = [*(f"s{index}" for index in range(20)), "y", "ts", "index"]
    documents = [
        {str(name): cells[rng.integers(len(cells))] for name in rng.choice(names, 3)}
        for _ in range(300)
    ]
    expected = decode_documents(documents)
    for batch_size in (1, 3, 64):
        rows = decode_documents(documents, batch_size)
        assert_same_rows(rows, expected)
        assert list(rows.signals) == list(expected.signals)


def test_timestamp_and_list_fields_do_not_count_towards_the_signal_limit():
    non_signals = {"timestamp": 5, "index": 0, "ts": 1700000000, "sent": "08:00:00", "codes": [1]}
    signals = {f"s{index}": 1 for index in range(MAX_SIGNALS)}
    admission_delay = [{}] * INITIAL_WAIT_ROWS
    rows = decode_documents([non_signals | signals, *admission_delay, signals])
    assert list(rows.signals) == list(signals)
    assert not any("limit" in warning for warning in rows.warnings)

    too_many_signals = signals | {"more": 1}
    rows = decode_documents([too_many_signals, *admission_delay, too_many_signals])
    assert list(rows.signals) == list(signals)
    assert "limit" in rows.warnings[0]


def test_epoch_time_in_any_unit_gives_the_same_seconds_in_records_and_tables(tmp_path):
    ms = 1_700_000_000_123
    times = [ms / 1000, ms, str(ms), ms * 10**3, ms * 10**6, "2023-11-14T22:13:20.123Z", 17]
    expected = [1_700_000_000.123] * 6 + [17]
    documents = convert_to_documents({"time": times})
    assert decode_documents(documents, time="time").times.tolist() == expected
    table = {"unit": range(7), "time": times, "fault": range(7)}
    assert read_files(save_file(tmp_path / "a", format_csv(table))).times.tolist() == expected


def test_binary_record_key_is_a_unit_and_absent_key_or_timestamp_is_rejected():
    keys = [b"v1", b"\0\0\0\x09", b"\0\0\0\x0a", b"\xff", None, b""]
    records = [PlainRecord(b"{}", key, timestamp=1500) for key in keys]
    records.append(PlainRecord(b"{}", b"v1", timestamp=-1))
    rows = create_decoder(InputFormatConfig(unit="$key", time="$timestamp"), "y").decode(records)
    assert rows.units[0] == hash_unit_id("v1")
    assert len(set(rows.units)) == 4
    assert rows.times.tolist() == [1.5] * 4
    assert rows.rejected == {"no_unit": 2, "no_time": 1}


def test_label_names_do_not_leak_between_decoders():
    for spelling in ("Worn", "WORN"):
        decoder = create_decoder(InputFormatConfig(), "y")
        rows = decoder.decode(make_records([{"y": spelling}, {"y": "worn"}, {"y": -1e20}]))
        assert rows.label_names == {rows.targets[0]: spelling}


def test_sentinels_and_ranges_apply_by_glob_to_records_and_tables(tmp_path):
    table = {
        "Wheel_FL": [101.6, 255, 3],
        "wheel_fr": [255, 0, 101.6],
        "load": [255, 100.1, -1],
        "mode": ["SNA", "eco", "eco"],
        "fault": [255, 1, 0],
    }
    settings = {
        "missing": {"wheel_*": [255, 101.6], "mode": ["sna"], "fault": [255]},
        "valid": {"load": [0, 100.1]},
    }
    eco = signal_value("eco")
    expected = np.float64([[nan, nan, 3], [nan, 0, nan], [nan, 100.1, nan], [nan, eco, eco]])
    record_rows = decode_documents(convert_to_documents(table), target="fault", **settings)
    path = save_file(tmp_path / "a", format_csv(table | {"unit": [1] * 3, "time": range(3)}))
    for rows in (record_rows, read_files(path, **settings)):
        np.testing.assert_equal(list(rows.signals.values()), expected)
        np.testing.assert_equal(rows.targets, [nan, 1, 0])


def test_importing_the_json_decoder_imports_no_library_of_another_format():
    code = "import sys, sigsift.connectors.formats; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    libraries = {"polars", "fastavro", "google.protobuf", "cantools", "can", "confluent_kafka"}
    assert libraries.isdisjoint(modules)
