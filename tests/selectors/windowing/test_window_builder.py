"""Building windows from rows in which each row is one step."""

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from sigsift.selectors.windowing.stride import WINDOWS_PER_HOP_DOUBLING
from testing.pipelines import build_windows, make_rows, split_randomly


def test_windows_match_numpy_sliding_windows_of_each_unit():
    values = np.random.default_rng(0).standard_normal((50, 3)).astype(np.float32)
    rows = make_rows(np.repeat(range(50), 3), units=["a", "b", "c"] * 50, x=values.ravel())
    windows = build_windows(rows, windows=[4])
    expected = np.lib.stride_tricks.sliding_window_view(values, 4, axis=0).reshape(-1, 4)
    assert_array_equal(windows["values"][windows["filled_steps"] == 4, :, 0], expected)


def test_steps_before_the_first_row_are_missing():
    windows = build_windows(make_rows([0, 1], x=[5, 6]), windows=[3])
    assert_array_equal(windows["values"][:, :, 0], [[nan, nan, 5], [nan, 5, 6]])
    assert windows["filled_steps"].tolist() == [1, 2]


def test_window_does_not_span_a_long_gap():
    windows = build_windows(make_rows([0, 1, 2, 500, 501], x=[1, 2, 3, 4, 5]), windows=[3])
    assert_array_equal(windows["values"][-1, :, 0], [nan, 4, 5])


def test_missing_reading_is_forward_filled_for_one_window_but_a_label_is_not():
    rows = make_rows(range(5), [0.5, nan, 1.5, 2.5, nan], x=[7, nan, nan, nan, nan])
    windows = build_windows(rows, windows=[3])
    assert_array_equal(windows["values"][:, -1, 0], [7, 7, nan])
    assert windows["targets"].tolist() == [0.5, 1.5, 2.5]


def test_lead_pairs_a_window_with_a_later_target():
    windows = build_windows(make_rows(range(6), x=range(6)), windows=[2], target={"lead": 3})
    assert windows["values"][:, -1, 0].tolist() == [0, 1, 2]
    assert windows["targets"].tolist() == [3.5, 4.5, 5.5]


def test_every_one_step_fault_gets_a_window_and_weights_sum_to_the_row_count():
    row_count = 20 * WINDOWS_PER_HOP_DOUBLING
    faults = np.zeros(row_count)
    faults[100::1000] = 1
    rows = make_rows(range(row_count), faults, x=np.arange(row_count))
    windows = build_windows(rows, windows=[2])
    assert len(windows["targets"]) < row_count / 4
    assert windows["weights"][windows["targets"] == 1].tolist() == [1] * int(faults.sum())
    assert windows["weights"].sum() == pytest.approx(row_count, rel=0.01)


def test_hop_does_not_alias_a_periodic_signal():
    row_count = 20 * WINDOWS_PER_HOP_DOUBLING
    rows = make_rows(range(row_count), phase=np.arange(row_count) % 8)
    windows = build_windows(rows, windows=[2])
    phases = windows["values"][windows["weights"] == 8, -1, 0].astype(int)
    assert np.bincount(phases, minlength=8).min() > len(phases) / 10


@pytest.mark.parametrize("clock_error", [-1.8e9, 600.0])
def test_one_wrong_timestamp_does_not_interrupt_the_windows_of_other_rows(clock_error):
    times = 1.8e9 + np.arange(20.0)
    times[10] += clock_error
    windows = build_windows(make_rows(times, x=range(20)), windows=[4])
    assert windows["values"][11, :, 0].tolist() == [7, 8, 9, 11]
    assert len(windows["values"]) == 20


def test_backlog_among_live_rows_gets_separate_windows():
    live = 90_000 + np.arange(40)
    backlog = np.arange(30)
    times = np.concatenate([live[:10], np.column_stack([live[10:], backlog]).ravel()])
    windows = build_windows(make_rows(times, x=times), windows=[4])
    full_windows = windows["values"][windows["filled_steps"] == 4, :, 0]
    assert len(full_windows) == (40 - 3) + (30 - 3)
    assert (np.diff(full_windows) == 1).all()
    assert len(set(windows["units"])) == 1


def test_resent_row_is_dropped_but_a_different_row_with_its_time_is_kept():
    rows = make_rows([0, 1, 2, 1, 2, 2], [0.5] * 6, x=[1, 2, 3, 2, 3, 4])
    assert build_windows(rows, windows=[4])["values"][-1, :, 0].tolist() == [1, 2, 3, 4]


def test_excluded_signals_and_positions_are_never_stored():
    rows = make_rows(range(3), gpsLat=[52] * 3, lat_accel=[1] * 3, debug_a=[2] * 3, debug_b=[3] * 3)
    builder = build_windows(rows, exclude=["debug_*"], keep=["debug_b"])["window_builder"]
    assert builder.signal_registry.names == ("debug_b", "lat_accel")
    assert builder.get_stats().signals["gpsLat"] == "position"


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sparse", [False, True])
def test_batching_never_changes_the_windows(seed, sparse):
    rng = np.random.default_rng(seed)
    row_count = 6000
    values = np.where(rng.random((3, row_count)) < 0.4, nan, rng.standard_normal((3, row_count)))
    values[2, :3000] = nan
    times = np.arange(row_count) / 5 + rng.random(row_count) * 3
    times[rng.random(row_count) < 0.002] += 1e4
    is_unlabelled = rng.random(row_count) < 0.3
    targets = np.where(is_unlabelled, nan, rng.integers(0, 1 + np.arange(row_count) // 100))
    units = rng.choice(list("abcde"), row_count)
    rows = make_rows(times, targets, units, sparse, c=values[0], b=values[1], a=values[2])
    expected = build_windows(rows)
    actual = build_windows(split_randomly(rows, seed))
    for field in ("values", "filled_steps", "units", "steps", "weights", "targets"):
        assert_array_equal(actual[field], expected[field])
