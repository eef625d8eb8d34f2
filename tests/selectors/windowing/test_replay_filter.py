"""Data that is sent again adds no windows, and other data with earlier times still does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import build_windows, make_rows, run_pipeline, split_randomly

UNITS = list("abcde")
SMALL_HISTORY = {"reservoir_bytes": "2MiB"}
"""Caps under which the history has 8,192 entries."""


def make_fleet_rows(times, seed=0):
    """Return a row of each unit at each time. No two rows have the same target."""
    rng = np.random.default_rng(seed)
    row_count = len(times) * len(UNITS)
    x, targets = rng.standard_normal((2, row_count))
    return make_rows(np.repeat(times, len(UNITS)), targets, UNITS * len(times), x=x, z=-x)


def split_into_readings(rows):
    """Return `rows` with one row for each reading, as a poll of one record would decode them."""
    split = rows[np.repeat(np.arange(len(rows)), 2)]
    split.values[0::2, 1] = np.nan
    split.values[1::2, 0] = np.nan
    split.targets[0::2] = np.nan
    return split


def assert_each_row_has_one_window(windows, *batches):
    expected = np.concatenate([rows.targets for rows in batches])
    assert_array_equal(np.sort(windows["targets"]), np.sort(expected))


@pytest.mark.parametrize("input_keys", [{}, {"step": 1}])
@pytest.mark.parametrize("replayed", [slice(None), slice(500, None), slice(200, 900)])
def test_replay_adds_no_window_and_does_not_interrupt_the_live_rows(replayed, input_keys):
    rows = make_fleet_rows(range(400))
    earlier = rows[:1500]
    actual = build_windows([earlier, earlier[replayed], rows[1500:]], input_keys=input_keys)
    assert_each_row_has_one_window(actual, rows)
    assert (actual["filled_steps"] == 32).sum() == len(UNITS) * (400 - 31)
    assert actual["window_builder"].get_stats().resent_row_count == len(earlier[replayed])


@pytest.mark.parametrize("input_keys", [{}, {"step": 1}])
def test_trips_that_are_sent_four_times_count_once_across_idle_periods_and_restarts(input_keys):
    rows = make_fleet_rows(np.concatenate([5000 * trip + np.arange(60) for trip in range(4)]))
    state = None
    for _ in range(4):
        pipeline = run_pipeline([], STREAM_MODE, input_keys=input_keys)
        if state:
            pipeline.load_state_dict(state)
        pipeline.add_rows(rows)
        pipeline.flush()
        state = pipeline.state_dict()
        assert pipeline.get_stats().window_count == len(rows)


def test_replay_is_recognised_when_its_readings_are_grouped_into_other_rows():
    rows = make_fleet_rows(range(200))
    windows = build_windows([split_into_readings(rows), rows], input_keys={"step": 1})
    assert_each_row_has_one_window(windows, rows)


@pytest.mark.parametrize("input_keys", [{}, {"step": 1}])
def test_replay_that_fills_two_gaps_counts_only_the_missing_rows(input_keys):
    rows = make_fleet_rows(range(600))
    is_lost = np.isin(rows.times // 100, [1, 3])
    windows = build_windows([rows[~is_lost], rows], input_keys=input_keys, windows=[2])
    assert_each_row_has_one_window(windows, rows)
    pairs = {tuple(pair) for pair in windows["values"][windows["filled_steps"] == 2, :, 0].tolist()}
    x = rows.values[:, 0].astype(np.float32).tolist()
    assert pairs <= set(zip(x, x[len(UNITS) :], strict=False))


def test_cycle_numbers_that_restart_with_new_values_count():
    runs = [make_fleet_rows(range(200), seed) for seed in range(4)]
    assert_each_row_has_one_window(build_windows([runs[0], *runs]), *runs)


def test_discrete_values_that_match_an_earlier_run_by_chance_count():
    rng = np.random.default_rng(0)
    times = np.tile(np.arange(100), 60)
    gears, faults = rng.integers(0, 2, (2, len(times)))
    windows = build_windows(make_rows(times, faults, gear=gears))
    assert len(windows["targets"]) > 0.99 * len(times)


def test_units_that_send_equal_values_all_count():
    rows = make_rows(np.repeat(range(100), 2), [0.5] * 200, ["a", "b"] * 100, x=[1] * 200)
    assert len(build_windows(rows)["targets"]) == 200


def test_replay_of_ten_times_the_history_is_skipped_and_new_values_still_count():
    settings = {"memory_caps": SMALL_HISTORY, "hop": 1, "windows": [2]}
    rows = make_fleet_rows(range(16_384))
    restarted = make_fleet_rows(range(16_384), seed=1)
    windows = build_windows([rows, rows[: len(rows) // 2], restarted], **settings)
    assert np.isin(windows["targets"], rows.targets).sum() == pytest.approx(len(rows), rel=0.02)
    assert np.isin(restarted.targets, windows["targets"]).mean() > 0.98
    history = windows["window_builder"].state_dict()["replay_filter"]["history"]
    assert history.nbytes == 64 << 10


def test_batching_never_changes_which_rows_are_skipped():
    settings = {"memory_caps": SMALL_HISTORY, "windows": [2]}
    rows = make_fleet_rows(range(6000))
    rows = rows[np.concatenate([np.arange(len(rows)), np.arange(1000, 20_000)])]
    expected = build_windows(rows, **settings)
    actual = build_windows(split_randomly(rows, seed=0), **settings)
    assert_array_equal(actual["targets"], expected["targets"])
