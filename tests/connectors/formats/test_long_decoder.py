"""Test records that name the signal of each reading."""

from math import nan

import numpy as np
import pytest

from sigsift.connectors.cells import encode_label
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from testing.decoding import decode_documents, make_records
from testing.input_forms import LONG_SETTINGS


def make_reading(signal, value, ts=1, **other_fields):
    return {"vin": "v1", "ts": ts, "signal": signal, "value": value, **other_fields}


@pytest.mark.parametrize("seed", range(3))
def test_last_reading_at_one_time_is_kept_whatever_its_type(seed):
    rng = np.random.default_rng(seed)
    encodings = [float, int, str, lambda value: {"doubleValue": value}]
    expected = np.full((40, 3), nan)
    documents = []
    for time in np.repeat(range(40), 6).tolist():
        signal_index = int(rng.integers(3))
        value = int(rng.integers(100))
        encode_value = encodings[rng.integers(4)]
        expected[time, signal_index] = value
        documents.append(make_reading("abc"[signal_index], encode_value(value), time))
    documents.append(make_reading("a", 7.5, ts=None))
    decoder = create_decoder(InputFormatConfig(**LONG_SETTINGS), "y")
    # Once the signals are known to be numeric, floats take the bulk path and other types do not.
    decoder.decode(make_records(make_reading(name, 0.5, ts=-1) for name in "abc"))
    rows = decoder.decode(make_records(documents))
    np.testing.assert_array_equal(rows.values[:, np.argsort(rows.names)], expected)
    assert rows.rejected == {"no_time": 1}


@pytest.mark.parametrize("batch_size", [1, 2])
def test_padded_name_is_stripped_even_if_a_group_has_a_field_of_that_name(batch_size):
    documents = [make_reading("e", {"x ": 0.5}), make_reading("e.x ", 1.5, ts=2)]
    rows = decode_documents(documents, batch_size, **LONG_SETTINGS)
    np.testing.assert_equal(rows.signals["e.x"], [nan, 1.5])


def test_typed_wrappers_are_unwrapped_and_other_objects_are_groups():
    values = {
        "Soc": {"doubleValue": 71.5},
        "Locked": {"boolean_value": True},
        "Odometer": {"stringValue": "12.5"},
        "Range": {"invalid": True},
        "Location": {"locationValue": {"latitude": 48.5, "longitude": 11}},
        "coolant": {"value": 90},
        "engine": {"rpm": 800},
        12: 3,
    }
    expected = {
        "Soc": 71.5,
        "Locked": 1,
        "Odometer": 12.5,
        "Range": nan,
        "Location.latitude": 48.5,
        "Location.longitude": 11,
        "coolant": 90,
        "engine.rpm": 800,
        "12": 3,
    }
    documents = [make_reading(name, value) for name, value in values.items()]
    np.testing.assert_equal(decode_documents(documents, **LONG_SETTINGS).signals, expected)


def test_target_may_be_a_plain_field_and_other_plain_fields_are_not_signals():
    documents = [make_reading("a", 1, y="hot", quality=3), make_reading("a", 2, ts=2)]
    rows = decode_documents(documents, **LONG_SETTINGS)
    np.testing.assert_equal(rows.signals, {"a": [1, 2]})
    np.testing.assert_equal(rows.targets, [encode_label("hot"), nan])


def test_reading_without_a_name_or_a_value_is_rejected():
    no_signal = [make_reading(None, 1), make_reading(" ", 1)]
    no_value = {"vin": 1, "ts": 1, "signal": "b"}
    no_unit = {"signal": "b"}
    valid = [make_reading("a", None), make_reading("a", 5)]
    rows = decode_documents([*no_signal, no_value, no_unit, *valid], **LONG_SETTINGS)
    assert rows.rejected == {"no_signal": 2, "no_value": 1, "no_unit": 1}
    np.testing.assert_equal(rows.signals, {"a": [5]})


def test_each_signal_has_its_own_type_and_a_batch_has_only_its_own_signals():
    decoder = create_decoder(InputFormatConfig(**LONG_SETTINGS), "y")
    decoder.decode(make_records([make_reading("rpm", 812.5), make_reading("old", 1)]))
    rows = decoder.decode(make_records([make_reading("rpm", "ERR"), make_reading("mode", "ERR")]))
    assert rows.names == ("rpm", "mode")
    assert np.isnan(rows.values).tolist() == [[True, False]]
