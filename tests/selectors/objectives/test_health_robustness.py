"""Health with several failure modes, faulty units and sentinels."""

import numpy as np
import pytest

from testing.pipelines import run_pipeline
from testing.sensor_faults import FAULTS, inject_unit_faults
from testing.synthetic import to_row_batch

HEALTH = {"field": None, "kind": "health"}
STEP_COUNT = 120
UNIT_COUNT = 100
ALL_UNITS = slice(None)
GRADED_SENSORS = {f"s{amplitude}": (amplitude, ALL_UNITS) for amplitude in (0, 2, 3, 6, 8, 10)}


def make_fleet(sensors, seed=0):
    """Return rows, given each sensor's (amplitude, slice of the units in which it degrades)."""
    rng = np.random.default_rng(seed)
    degradation = np.linspace(0, 1, STEP_COUNT)[:, None] ** 2 * np.ones(UNIT_COUNT)
    signals = {}
    for name, (amplitude, affected_units) in sensors.items():
        signals[name] = rng.standard_normal(degradation.shape)
        signals[name][:, affected_units] += amplitude * degradation[:, affected_units]
    return to_row_batch(signals, degradation)


def make_sensors(prefix, count, amplitude, affected_units):
    return {f"{prefix}{index}": (amplitude, affected_units) for index in range(count)}


def select_signals(rows, k=3, **settings):
    return run_pipeline(rows, target=HEALTH, k=k, **settings).compute_selection()


@pytest.mark.parametrize("settings", [{}, {"method": "mrmr"}, {"estimator": "f_test"}])
def test_sensor_that_tracks_all_units_is_selected_over_copies_that_track_half(settings):
    sensors = make_sensors("fan", 5, 12, slice(50)) | {"common": (3, ALL_UNITS)}
    assert "common" in select_signals(make_fleet(sensors), **settings).names


@pytest.mark.parametrize(("fan_end", "pump_end"), [(60, 88), (34, 67)])
def test_every_failure_mode_gets_a_sensor(fan_end, pump_end):
    sensors = (
        make_sensors("fan", 6, 10, slice(fan_end))
        | make_sensors("pump", 2, -6, slice(fan_end, pump_end))
        | make_sensors("seal", 1, 4, slice(pump_end, None))
        | make_sensors("noise", 3, 0, ALL_UNITS)
    )
    names = select_signals(make_fleet(sensors)).names
    assert {name[:-1] for name in names} == {"fan", "pump", "seal"}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_faulty_unit_in_100_does_not_change_the_selection(fault):
    result = select_signals(inject_unit_faults(make_fleet(GRADED_SENSORS), fault, seed=0))
    assert set(result.names) == {"s6", "s8", "s10"}
    assert result.health.conditions == 1


@pytest.mark.parametrize("invalid_rows", [slice(0, 500), slice(0, None, 21)])
def test_rows_of_sentinels_are_not_an_operating_condition(invalid_rows):
    rows = make_fleet(GRADED_SENSORS)
    rows.values[invalid_rows] = 65535
    result = select_signals(rows)
    assert set(result.names) == {"s6", "s8", "s10"}
    assert result.context == []
