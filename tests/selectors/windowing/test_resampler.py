"""Resampling readings to a time grid, and estimating the grid's step."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from testing.pipelines import build_windows, make_rows

GRID_100_MS = {"step": "100ms"}


def frame_to_rows(frame):
    """Return one row per reading, from columns time, signal and value. Signal "y" is the target."""
    columns = {name: frame["value"].where(frame["signal"] == name) for name in set(frame["signal"])}
    targets = columns.pop("y")
    return make_rows(frame["time"], targets, sparse=True, **columns)


def readings_to_rows(readings):
    return frame_to_rows(pd.DataFrame(readings, columns=["time", "signal", "value"]))


def make_multirate_frame(seed, seconds=120):
    rng = np.random.default_rng(seed)
    rates_hz = {"fast": 10, "slow": 1, "rare": 0.1, "y": 0.5}
    parts = [
        pd.DataFrame({"time": (np.arange(seconds * hz) + rng.random()) / hz, "signal": name})
        for name, hz in rates_hz.items()
    ]
    frame = pd.concat(parts).sort_values("time", ignore_index=True)
    return frame.assign(value=rng.standard_normal(len(frame)).astype(np.float32))


def get_signal_names(windows):
    return windows["window_builder"].signal_registry.names


def get_values_in_name_order(windows):
    return windows["values"][:, :, np.argsort(get_signal_names(windows))]


@pytest.mark.parametrize("seed", range(5))
def test_each_label_gets_the_preceding_readings_as_in_pandas_merge_asof(seed):
    frame = make_multirate_frame(seed)
    windows = build_windows(frame_to_rows(frame), input_keys=GRID_100_MS)
    labels = frame[frame["signal"] == "y"]
    assert_array_equal(windows["targets"], labels["value"])
    for column, name in enumerate(get_signal_names(windows)):
        expected = pd.merge_asof(labels[["time"]], frame[frame["signal"] == name], on="time")
        assert_array_equal(windows["values"][:, -1, column], expected["value"])


@pytest.mark.parametrize("seed", range(3))
def test_late_and_resent_readings_give_the_windows_of_the_clean_stream(seed):
    frame = make_multirate_frame(seed)
    with_resent = pd.concat([frame, frame.sample(200, random_state=seed)])
    delays = 3 * np.random.default_rng(seed).random(len(with_resent))
    out_of_order = with_resent.iloc[np.argsort(with_resent["time"].to_numpy() + delays)]
    expected = build_windows(frame_to_rows(frame), input_keys=GRID_100_MS)
    actual = build_windows(frame_to_rows(out_of_order), input_keys=GRID_100_MS)
    assert_array_equal(get_values_in_name_order(actual), get_values_in_name_order(expected))


@pytest.mark.parametrize("clock_error", [-1.8e9, 60, 900])
def test_reading_with_a_wrong_clock_loses_no_label_and_no_later_reading(clock_error):
    frame = make_multirate_frame(0).eval("time = time + 1.8e9")
    expected = build_windows(frame_to_rows(frame), input_keys=GRID_100_MS)
    frame.loc[frame.index[frame["signal"] == "fast"][300], "time"] += clock_error
    actual = build_windows(frame_to_rows(frame), input_keys=GRID_100_MS)
    column = get_signal_names(actual).index("fast")
    assert_array_equal(
        actual["values"][np.argsort(actual["targets"]), -1, column],
        expected["values"][np.argsort(expected["targets"]), -1, column],
    )


def test_value_sent_only_on_change_is_forward_filled_across_a_gap():
    rows = readings_to_rows([(0, "gear", 3), (500, "y", 0.5)])
    windows = build_windows(rows, input_keys={"step": 1}, windows=[2])
    assert_array_equal(windows["values"], [[[nan], [3]]])


def test_value_is_not_forward_filled_past_its_staleness():
    rows = readings_to_rows([(0, "gear", 3), (5, "y", 0.5), (6, "y", 1.5)])
    windows = build_windows(rows, input_keys={"step": 1, "staleness": "5s"})
    assert_array_equal(windows["values"][:, -1, 0], [3, nan])


def test_step_is_estimated_from_the_faster_signals_and_reported():
    builder = build_windows(frame_to_rows(make_multirate_frame(0, seconds=400)))["window_builder"]
    assert builder.get_stats().step == 0.1
    assert "a step of 100ms" in next(builder.get_warnings())


def test_one_fast_signal_among_slow_ones_sets_the_step():
    fast = [(tick / 10, "fast", tick) for tick in range(600)]
    slow = [(time, name, time) for time in range(0, 60, 10) for name in [*"abcdefgh", "y"]]
    builder = build_windows(readings_to_rows(sorted(fast + slow)))["window_builder"]
    assert builder.get_stats().step == 0.1
