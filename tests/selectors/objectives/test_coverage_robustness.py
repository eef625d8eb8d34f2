"""Coverage with sentinels, sparse flags, faulty units and signals that only some units send."""

import numpy as np
import pytest

from testing.pipelines import get_drop_reasons, run_pipeline
from testing.sensor_faults import FAULTS, inject_unit_faults
from testing.synthetic import to_row_batch

COVERAGE = {"field": None}
SHAPE = (60, 100)
"""(steps, units)."""
SOURCES = {"a0", "b0", "c0"}
COPY_R2 = 0.8
"""Of a copy from its source: a variance of 10^2, and noise with a variance of 5^2."""


def make_signals(seed=0):
    """Return three independent sources, each with three noisy copies, and a constant."""
    rng = np.random.default_rng(seed)
    signals = {"flat": np.ones(SHAPE)}
    for group in "abc":
        source = rng.normal(100, 10, SHAPE)
        signals[f"{group}0"] = source
        for index in (1, 2, 3):
            signals[f"{group}{index}"] = source + rng.normal(0, 5, SHAPE)
    return signals


def to_rows(signals):
    return to_row_batch(signals, np.zeros(SHAPE))


def select_signals(rows, k=3, **settings):
    return run_pipeline(rows, target=COVERAGE, k=k, **settings).compute_selection()


def assert_clean_result(result):
    assert set(result.names) == SOURCES
    r2 = [dropped.r2 for dropped in result.dropped if dropped.name != "flat"]
    assert r2 == pytest.approx([COPY_R2] * 9, abs=0.03)


@pytest.mark.parametrize("sentinel", [65535, -999, 255, 0, 3e38])
@pytest.mark.parametrize(
    "invalid_rows",
    [slice(3000, 3008), slice(0, 500), slice(-300, None), slice(0, None, 13)],
    ids=["short_burst", "first_rows", "last_rows", "scattered"],
)
def test_rows_of_sentinels_change_neither_the_selection_nor_the_r2(invalid_rows, sentinel):
    rows = to_rows(make_signals())
    rows.values[invalid_rows] = sentinel
    assert_clean_result(select_signals(rows))


def test_several_sentinels_in_single_integer_signals_are_ignored():
    rows = to_rows({name: values.round() for name, values in make_signals().items()})
    rng = np.random.default_rng(1)
    readings = rows.values[:, 1:]
    is_invalid = rng.random(readings.shape) < 0.06
    readings[is_invalid] = rng.choice([0, 65534, 65535], is_invalid.sum())
    assert_clean_result(select_signals(rows))


@pytest.mark.parametrize(
    ("event_fraction", "amplitude_spread", "noise_spread"),
    [(0.0015, 0, 0), (0.0015, 20, 0), (0.01, 20, 0.1)],
)
def test_rare_excursions_of_a_sparse_signal_are_kept(
    event_fraction, amplitude_spread, noise_spread
):
    rng = np.random.default_rng(1)
    events = (rng.random(SHAPE) < event_fraction) * rng.normal(255, amplitude_spread, SHAPE)
    brake = events + rng.normal(0, noise_spread, SHAPE)
    rows = to_rows(make_signals() | {"brake": brake, "brake_lamp": events > 0})
    rows.values[::50] = 65535
    result = select_signals(rows, k=4)
    [dropped] = [dropped for dropped in result.dropped if dropped.name.startswith("brake")]
    assert set(result.names) > SOURCES
    assert dropped.reason == "redundant"
    assert dropped.twin.startswith("brake")


@pytest.mark.parametrize("fault", FAULTS)
def test_one_faulty_unit_in_100_does_not_change_the_selection(fault):
    rows = inject_unit_faults(to_rows(make_signals()), fault, seed=0)
    assert set(select_signals(rows).names) == SOURCES


def test_small_reservoir_gives_the_result_of_all_rows():
    rows = to_rows(make_signals())
    assert_clean_result(select_signals(rows, memory_caps={"reservoir_bytes": "1MiB"}))


def test_validation_scores_every_set_on_all_signals():
    validation = select_signals(to_rows(make_signals()), k=12).validation
    group_skill = (1 + 3 * COPY_R2) / 12
    assert validation.curve[:3] == pytest.approx(group_skill * np.arange(1, 4), abs=0.01)
    assert validation.curve == sorted(validation.curve)
    assert validation.curve[-1] == validation.selected == validation.all_signals == 1


def test_signal_is_only_redundant_with_one_that_its_units_send():
    rng = np.random.default_rng(0)
    speed = rng.standard_normal(SHAPE)
    is_van = np.arange(SHAPE[1]) < 30
    signals = {
        "speed": speed + rng.normal(0, 0.5, SHAPE),
        "van_speed": np.where(is_van, speed, np.nan),
        "car_speed": np.where(is_van, np.nan, speed),
        "unsent": np.full(SHAPE, np.nan),
    }
    reasons = get_drop_reasons(select_signals(to_rows(signals), k=1, keep=["van_speed"]))
    assert reasons["speed"] == reasons["car_speed"] == "outranked"
    assert reasons["unsent"] == "missing"

    result = select_signals(to_rows(signals), k=2, keep=["van_speed", "speed"])
    [car_speed] = [dropped for dropped in result.dropped if dropped.name == "car_speed"]
    assert car_speed.sources == ["speed"]
    assert car_speed.r2 == pytest.approx(1 / 1.25, abs=0.03)
