"""Positions are recognized from names and values, and none of their values is ever stored."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.reader_pipeline import ReaderPipeline
from sigsift.selectors.windowing.position_names import classify_name
from testing.pipelines import (
    build_windows,
    get_sketch,
    iterate_arrays,
    make_config,
    make_rows,
    run_pipeline,
    split_randomly,
)

UNIT_COUNT = 12
STEP_COUNT = 200
SHAPE = (STEP_COUNT, UNIT_COUNT)
STEPS = np.arange(STEP_COUNT)[:, None]


def make_noise(seed=0):
    return np.random.default_rng(seed).standard_normal(SHAPE)


def make_track(origin=49.0123):
    """Return a coordinate in degrees for each step and unit. Units move about 20 m a step."""
    return origin + 0.01 * np.arange(UNIT_COUNT) + 2e-4 * make_noise(1).cumsum(axis=0)


def make_fleet_rows(**signals):
    """Return rows in time order with these (steps, units) signals, and a class that "rpm" gives."""
    rpm = make_noise(2).ravel()
    columns = {name: np.broadcast_to(values, SHAPE).ravel() for name, values in signals.items()}
    times = np.repeat(range(STEP_COUNT), UNIT_COUNT)
    return make_rows(times, rpm > 0, list(range(UNIT_COUNT)) * STEP_COUNT, rpm=rpm, **columns)


def holds_latitude(state):
    """Return whether a number near `make_track()` is in an array or a JSON value of `state`."""
    numbers = []
    text = json.dumps(state, default=lambda array: None)
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    arrays = [np.array(numbers), *iterate_arrays(state)]
    return any((abs(array - 49.07) < 0.07).any() for array in arrays if array.dtype.kind == "f")


POSITIONS = {
    "degrees": make_track(),
    "two_decimals": make_track().round(2),
    "scaled_integers": np.rint(1e7 * make_track()),
    "radians": np.radians(make_track()),
    "metres": 111_000 * make_track(),
    "near_the_meridian": make_track(-0.2),
    "parked": make_track()[0],
    "hourly_on_a_motorway": 45.123 + 0.7 * abs(STEPS % 20 - 10),
    "late_fix": np.where(STEPS < 150, 0, make_track()),
    "markers_before_the_fix": np.select([STEPS < 9, STEPS < 150], [0, 91], make_track()),
    "intermittent_fix": np.where(make_noise() > 0, 0, make_track()),
    "intermittent_large_marker": np.where(make_noise() > 0, 214.7483647, make_track()),
    "one_faulty_unit": np.where(np.arange(UNIT_COUNT) == 0, 50 * make_noise(), make_track()),
}
SENSORS = {
    "acceleration": 0.1 * make_noise(),
    "latency": 50 * np.exp(0.3 * make_noise()),
    "smooth": np.sin(0.1 * STEPS + np.arange(UNIT_COUNT)),
    "flag": make_noise() > 1,
    "quantized": np.repeat(np.rint(3 * make_noise()[:20]), 10, axis=0) * 0.78125,
    "zero_at_first": np.where(STEPS < 150, 0, make_noise()),
}


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("position", ["gpslatitude", "GPSLON", "Location.longitude", "Lng", "LATDEG", "latE7"]),
        ("position", ["gps_x", "gnss.y", "northing", "UTM Easting [m]", "trip_start_lon"]),
        ("ambiguous", ["avg_lat", "fuel_station_lat", "speed_camera_lat", "a_lat", "aLong"]),
        ("ambiguous", ["loc[0]", "coordinates.1", "position[0]", "pos_x", "x_coord"]),
        ("sensor", ["gps_latency", "lat_deviation", "long_decel", "Long Fuel Corr", "LongFT1"]),
        ("sensor", ["Ay_Lat", "LongAccl", "TRQ_LONG", "LongitudinalAcc", "lng_tank_level"]),
        ("sensor", ["gps_speed", "pedal_position_1", "latch", "late", "acc_x", "coolant_temp"]),
    ],
)
def test_name_has_the_expected_class(expected, names):
    assert {name: classify_name(name) for name in names} == dict.fromkeys(names, expected)


@pytest.mark.parametrize("case", POSITIONS)
def test_coordinate_with_an_ambiguous_name_never_gets_a_column(case):
    builder = build_windows(make_fleet_rows(avg_lat=POSITIONS[case]))["window_builder"]
    assert builder.signal_registry.names == ("rpm",)
    assert builder.get_stats().signals["avg_lat"] == "position"


@pytest.mark.parametrize("case", SENSORS)
def test_sensor_with_an_ambiguous_name_is_cleared(case):
    builder = build_windows(make_fleet_rows(avg_lat=SENSORS[case]))["window_builder"]
    assert builder.signal_registry.names == ("rpm", "avg_lat")
    assert builder.get_stats().signals["avg_lat"] is None


def test_slow_signal_with_an_ordinary_name_and_a_kept_position_lose_no_reading():
    rows = make_fleet_rows(oil_temp=make_track(), battery=make_track(12.6), avg_lat=make_track())
    assert not np.isnan(build_windows(rows, keep=["avg_lat"])["values"][:, -1]).any()


@pytest.mark.parametrize("row_count", [1, 50, 2400])
def test_state_holds_no_coordinate_before_or_after_the_decision(row_count):
    rows = make_fleet_rows(avg_lat=make_track())[:row_count]
    assert holds_latitude(run_pipeline(rows, keep=["avg_lat"]).state_dict())
    assert not holds_latitude(run_pipeline(rows).state_dict())


@pytest.mark.parametrize("seed", range(3))
def test_batching_does_not_change_when_a_signal_is_cleared(seed):
    rows = make_fleet_rows(a_lat=SENSORS["quantized"], avg_lat=make_track())
    actual = build_windows(split_randomly(rows, seed, cut_count=200))
    assert_array_equal(actual["values"], build_windows(rows)["values"])


def test_restart_does_not_change_when_a_signal_is_cleared():
    rows = make_fleet_rows(a_lat=SENSORS["quantized"])
    restarted = SelectionPipeline.for_finite_input(make_config())
    restarted.load_state_dict(run_pipeline(rows[:200]).state_dict())
    assert restarted.get_stats().signals["a_lat"] == "position"
    restarted.add_rows(rows[200:])
    expected = get_sketch(run_pipeline(rows)).get_stored_readings("a_lat")
    assert np.isfinite(expected[1]).any()
    assert_array_equal(get_sketch(restarted).get_stored_readings("a_lat")[1], expected[1])


@pytest.mark.parametrize("target", [{}, {"field": None}, {"field": None, "kind": "health"}])
@pytest.mark.parametrize("mode", [FINITE_MODE, STREAM_MODE])
def test_state_without_probes_loses_its_positions_and_keeps_its_sensors(mode, target):
    rows = make_fleet_rows(avg_lat=make_track(), gps_x=make_track(), a_lat=make_noise())
    stored = run_pipeline(rows, mode, keep=["*"], target=target)
    expected_readings = get_sketch(stored).get_stored_readings("a_lat")[1]
    assert holds_latitude(stored.state_dict())

    loaded = SelectionPipeline(make_config(target=target), mode)
    loaded.load_state_dict(stored.state_dict())

    assert not holds_latitude(loaded.state_dict())
    expected_reasons = {"rpm": None, "avg_lat": "position", "gps_x": "position", "a_lat": None}
    assert loaded.get_stats().signals == expected_reasons
    assert_array_equal(get_sketch(loaded).get_stored_readings("a_lat")[1], expected_readings)


@pytest.mark.parametrize("reader_keep", [[], ["*"]])
def test_selector_stores_no_position_even_from_a_reader_that_sends_it(reader_keep):
    reader = ReaderPipeline(make_config(keep=reader_keep))
    selector = SelectionPipeline.for_stream(make_config())
    for windows in reader.add_rows(make_fleet_rows(avg_lat=make_track(), a_lat=make_noise())):
        assert ("avg_lat" in windows.names) == bool(reader_keep)
        selector.add_windows(windows, list(reader.get_stats().signals), {})
    assert selector.get_stats().signals == {"rpm": None, "avg_lat": "position", "a_lat": None}
    assert not holds_latitude(selector.state_dict())
