"""The filters' effect on a selection: drop reasons, warnings and overrides."""

import numpy as np
import pytest

from testing.pipelines import get_drop_reasons, run_pipeline
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies, to_row_batch

STEP_COUNT = 200
UNIT_COUNT = 40


@pytest.fixture(scope="module")
def can_bus_rows():
    """A synthetic fleet, with the kinds of signal that a CAN bus carries besides its sensors."""
    fleet = SyntheticFleet(unit_count=UNIT_COUNT, step_count=STEP_COUNT, decoy_count=1)
    signals, target = fleet.generate_columns()
    rng = np.random.default_rng(1)
    steps = np.indices((STEP_COUNT, UNIT_COUNT))[0]
    payload = np.round(40 * signals["trend_2"])
    signals |= {
        "flat": np.full(steps.shape, 14.7),
        "frame_id": (steps + rng.integers(0, 16, UNIT_COUNT)) % 16,
        "tick": 3 * steps % 256,
        "byte_7": rng.integers(0, 256, steps.shape),
        "sum_of_bytes": (payload + 17) % 256,
        "BRAKE.CHECKSUM": rng.random(steps.shape),
        "gear": np.clip(np.round(3 + signals["level_2"]), 1, 6),
        "GPS Longitude": target,
        "target_f": np.round(1.8 * target + 32, 1),
        "target_inverse": 235 / (20 + target),
        "second_sensor": target + 0.1 * rng.standard_normal(steps.shape),
    }
    return to_row_batch(signals, target)


@pytest.fixture(scope="module")
def can_bus_result(can_bus_rows):
    return run_pipeline(can_bus_rows).compute_selection()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("flat", "constant"),
        ("frame_id", "counter"),
        ("tick", "counter"),
        ("byte_7", "checksum"),
        ("sum_of_bytes", "checksum"),
        ("BRAKE.CHECKSUM", "checksum"),
        ("odometer_0", "accumulator"),
        ("GPS Longitude", "position"),
        ("target_f", "target_twin"),
        ("target_inverse", "target_twin"),
        ("gear", "noise"),
        ("walk_0", "noise"),
        ("trim_0", "noise"),
    ],
)
def test_signal_is_dropped_with_the_expected_reason(can_bus_result, name, reason):
    assert get_drop_reasons(can_bus_result)[name] == reason


def test_negated_copy_is_dropped_as_redundant_with_its_original(can_bus_result):
    copies = {"spread", "spread_negated"}
    [dropped] = [signal for signal in can_bus_result.dropped if signal.name in copies]
    assert dropped.reason == "redundant"
    assert {dropped.name, dropped.twin} == copies


def test_sensor_close_to_the_target_is_selected_with_a_warning(can_bus_result):
    assert can_bus_result.names[0] == "second_sensor"
    warnings = can_bus_result.warnings
    assert any('"second_sensor" follows the target' in warning for warning in warnings)


def test_keep_overrides_every_filter(can_bus_rows):
    keep = ["flat", "frame_id", "GPS Longitude", "target_f"]
    result = run_pipeline(can_bus_rows, keep=keep, exclude=["flat"]).compute_selection()
    assert set(keep) < set(result.names)


def test_recoded_class_is_dropped_as_a_copy_of_the_target():
    signals, target = SyntheticFleet(step_count=100, positive_fraction=0.3).generate_columns()
    signals["fault_code"] = 700 - 13 * target
    result = run_pipeline(to_row_batch(signals, target)).compute_selection()
    assert get_drop_reasons(result)["fault_code"] == "target_twin"


def test_accumulator_that_predicts_held_out_units_is_selected():
    signals, target = SyntheticFleet(step_count=150).generate_columns()
    signals["run_time"] = np.float64(np.indices(target.shape)[0])
    rows = to_row_batch(signals, target + signals["run_time"] / 20)
    assert "run_time" in run_pipeline(rows).compute_selection().names


def test_sensors_that_share_an_operating_point_are_not_duplicates():
    signals, target = SyntheticFleet(step_count=150).generate_columns()
    operating_point = 1000.0 * np.random.default_rng(0).integers(0, 20, target.shape)
    one = operating_point + signals["level"]
    other = operating_point + signals["level_2"]
    assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.9999
    rows = to_row_batch({"one": one, "other": other}, target)
    result = run_pipeline(rows, keep=["one"]).compute_selection()
    assert [signal.twin for signal in result.dropped] in ([], [None])


def test_copies_with_independent_dropouts_are_duplicates():
    rows = SyntheticFleet(step_count=150, decoy_count=0).generate_rows()
    rows.values[np.random.default_rng(0).random(rows.values.shape) < 0.05] = np.nan
    assert resolve_copies(run_pipeline(rows).compute_selection().names) == sorted(FIRST_CAUSES)
