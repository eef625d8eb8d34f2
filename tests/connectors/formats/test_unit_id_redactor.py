"""Test that a unit id in a field name reaches no row, warning or state, and other names do."""

import json
from random import Random

import pytest
from numpy.testing import assert_array_equal

from sigsift import SelectSignals
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from testing.decoding import decode_documents, make_records
from testing.tables import format_csv, format_json_lines, format_parquet, read_files, save_file

FLEETS = {
    "vin": ["WDB9634031L738456", "1FUJGLDR5CLBP8834", "YV2RT40A8KB123456"],
    "numbered": ["van1", "van22", "van333"],
    "separated": ["DE-truck-01", "DE-truck-02", "DE-truck-17"],
    "imei": [356938035643809, 490154203237518, 867530012345678],
    "plate": ["AB12CDE", "XY63KLM", "LR08NPT"],
    "uuid": [
        "123e4567-e89b-12d3-a456-426614174000",
        "f47ac10b-58cc-4372-a567-0e02b2c3d479",
        "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d",
    ],
}


def make_neighbor_documents(units):
    """Return rows of two units. They name each other, and a third unit that never sends."""
    return [
        {
            "unit": units[row % 2],
            "time": row,
            "rpm": 800 + row,
            "nearby": {str(units[(row + 1) % 3]): {"rssi": -60 - row, "time": row}},
            f"gap_{units[2]}_m": 5,
        }
        for row in range(12)
    ]


@pytest.mark.parametrize("fleet", FLEETS)
def test_id_of_a_later_or_silent_unit_is_in_no_name_warning_or_state(fleet):
    decoder = create_decoder(InputFormatConfig(unit="unit", time="time"), "y")
    rows = decoder.decode(make_records(make_neighbor_documents(FLEETS[fleet])))
    assert {"rpm", "nearby.{other_unit}.rssi", "nearby.{unit}.rssi"} < set(rows.names)
    output = json.dumps([rows.names, decoder.get_warnings(), decoder.state_dict()])
    assert [unit for unit in FLEETS[fleet] if str(unit) in output] == []


@pytest.mark.parametrize("units", [["alice", "bob"], [17, 23], ["v1", "v2"], ["van1", "van2"]])
def test_readings_under_each_units_own_id_become_one_signal(units):
    documents = [
        {"unit": units[row % 2], "time": row, str(units[row % 2]): {"rpm": row}} for row in range(6)
    ]
    signals = decode_documents(documents, unit="unit", time="time").signals
    assert list(signals) == ["{unit}.rpm"]
    assert signals["{unit}.rpm"].tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "units", [[1, 2], [1000, 1761], ["a", "b"], ["s1", "s2"], ["pump", "mill"], FLEETS["vin"]]
)
def test_ordinary_names_are_kept_whatever_the_unit_ids(units):
    names = ["cylinder_1", "bank.1.temp", "spn_1761", "band_1000hz", "phase_a", "s1", "pump_speed"]
    names += ["bank1sensor2volts", "EngineCoolantTemp", "O2S1_WR"]
    documents = [{"unit": unit, "time": 0} | dict.fromkeys(names, 1.5) for unit in units]
    rows = decode_documents(documents, unit="unit", time="time")
    assert list(rows.signals) == names
    assert rows.warnings == []


def test_id_in_a_signal_name_of_the_long_format_is_replaced():
    documents = [
        {"unit": f"van{row}", "time": 0, "name": f"fleet/van{row}/rpm", "value": 1.5}
        for row in range(3)
    ]
    rows = decode_documents(documents, unit="unit", time="time", signal="name", value="value")
    assert list(rows.signals) == ["fleet/{unit}/rpm"]


def test_batching_and_a_restart_change_no_name_or_value():
    documents = make_neighbor_documents(FLEETS["numbered"]) + make_neighbor_documents(FLEETS["vin"])
    expected = decode_documents(documents, unit="unit", time="time").signals
    actual = decode_documents(documents, batch_size=1, unit="unit", time="time").signals
    assert list(actual) == list(expected)
    assert_array_equal(list(actual.values()), list(expected.values()))

    config = InputFormatConfig(unit="unit", time="time")
    decoder = create_decoder(config, "y")
    decoder.decode(make_records(documents))
    restarted = create_decoder(config, "y")
    restarted.load_state_dict(json.loads(json.dumps(decoder.state_dict())))
    late_records = make_records([{"unit": "bus1", "time": 0, "gap_van9": 1}])
    assert restarted.decode(late_records).names == ("gap_{other_unit}",)


@pytest.mark.parametrize("format_table", [format_csv, format_json_lines, format_parquet])
def test_column_named_after_a_unit_is_in_no_name_or_warning_of_a_file(format_table, tmp_path):
    table = {
        "unit": ["van1"] * 4,
        "time": [0, 1, 2, 3],
        "fault": [0, 1, 0, 1],
        "gap_van2": [1.5, 2.5, "ERR", 3.5],
        "van3.time": [1700000000, 1700000001, 1700000002, 1700000003],
    }
    rows = read_files(save_file(tmp_path / "fleet.dat", format_table(table)))
    [name] = rows.signals
    assert name.startswith("gap_{other_unit}")
    assert "van" not in " ".join(rows.warnings)


def test_key_that_names_a_unit_from_the_end_of_a_file_is_replaced(tmp_path):
    table = {
        "unit": ["alice"] * 500 + ["bob", "carol"],
        "time": list(range(502)),
        "fault": [0, 1] * 251,
        "nearby": [{"bob": {"rssi": -60}}, {"carol": {"rssi": -70}}] * 251,
    }
    rows = read_files(save_file(tmp_path / "fleet.jsonl", format_json_lines(table)))
    assert list(rows.signals) == ["nearby.{other_unit}.rssi", "nearby.{unit}.rssi"]


def test_transformer_ignores_features_named_after_units():
    rng = Random(0)
    model = SelectSignals(k=1, unit="unit")
    for row in range(2048):
        unit = f"van{row % 8}"
        features = {"unit": unit, "level": rng.random(), f"rssi_{unit}": rng.random()}
        model.learn_one(features, features["level"] + rng.random() > 1)
    assert model.selection.names == ["level"]
    assert "rssi_van" not in model.selection.model_dump_json()
