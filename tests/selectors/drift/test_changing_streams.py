"""How a stream's selection follows changes of cause, backlogs and signal failures."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from sigsift.connectors.cells import hash_unit_id
from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import get_drop_reasons, get_sketch, run_pipeline
from testing.synthetic import (
    FIRST_CAUSES,
    SECOND_CAUSES,
    SyntheticFleet,
    resolve_copies,
    split_batches,
    to_row_batch,
)

BACKLOG_UNIT_ID = "odd"


def set_unit_id(rows, unit_id):
    return replace(rows, units=np.full(len(rows), hash_unit_id(unit_id), np.uint64))


def make_stream_with_backlog(seed, backlog_steps, unit_count=60, step_count=700):
    """Return three batches: a stationary fleet, one unit with unrelated labels, and the fleet."""
    fleet = SyntheticFleet(seed, unit_count, 2 * step_count, decoy_count=1, positive_fraction=0.2)
    anomalous_unit = replace(
        fleet, seed=seed + 100, unit_count=1, step_count=backlog_steps, is_target_related=False
    )
    rows = fleet.generate_rows()
    backlog = set_unit_id(anomalous_unit.generate_rows(), BACKLOG_UNIT_ID)
    middle = unit_count * step_count
    return [rows[:middle], backlog, rows[middle:]]


@pytest.mark.parametrize(("seed", "positive_fraction"), [(0, None), (1, 0.2)])
def test_new_causes_are_selected_within_5000_windows(seed, positive_fraction):
    fleet = SyntheticFleet(
        seed, step_count=1200, change_step=600, positive_fraction=positive_fraction
    )
    rows = fleet.generate_rows()
    change_row = fleet.change_step * fleet.unit_count
    pipeline = run_pipeline(rows[:change_row], mode=STREAM_MODE)
    published = pipeline.compute_selection().names
    change_window = pipeline.get_stats().window_count
    assert resolve_copies(published) == sorted(FIRST_CAUSES)
    assert pipeline.get_stats().drift_count == 0

    for part in split_batches(rows[change_row:], 300):
        if pipeline.get_stats().window_count < change_window + 4850:
            pipeline.add_rows(part)
            published = pipeline.compute_selection(published).names
    assert pipeline.get_stats().window_count - change_window <= 5000
    assert sorted(published) == sorted(SECOND_CAUSES)


@pytest.mark.parametrize(
    ("seed", "unit_count", "step_count"), [(0, 60, 700), (1, 60, 900), (2, 5, 8000)]
)
def test_backlog_of_one_anomalous_unit_is_not_a_drift(seed, unit_count, step_count):
    batches = make_stream_with_backlog(seed, 8000, unit_count, step_count)
    pipeline = run_pipeline(batches, mode=STREAM_MODE)
    assert pipeline.get_stats().drift_count == 0
    assert resolve_copies(pipeline.compute_selection().names) == sorted(FIRST_CAUSES)


def test_backlog_as_long_as_the_history_changes_neither_the_set_nor_the_epoch():
    pipeline = run_pipeline(make_stream_with_backlog(0, 40_000), mode=STREAM_MODE)
    assert pipeline.get_stats().drift_count == 0
    assert resolve_copies(pipeline.compute_selection().names) == sorted(FIRST_CAUSES)


def test_change_some_time_after_a_backlog_is_not_dated_to_the_backlog():
    before, backlog, _ = make_stream_with_backlog(0, 12_000)
    fleet = SyntheticFleet(
        1, step_count=2000, decoy_count=1, positive_fraction=0.2, change_step=1300
    )
    rows = fleet.generate_rows()
    change_row = fleet.change_step * fleet.unit_count
    pipeline = run_pipeline([before, backlog, rows[len(before) : change_row]], mode=STREAM_MODE)
    change_window = pipeline.get_stats().window_count
    pipeline.add_rows(rows[change_row:])
    oldest_window = get_sketch(pipeline).reservoir.entries["index"].min()
    assert oldest_window == pytest.approx(change_window, abs=200)


def test_unit_that_always_sent_the_most_is_not_treated_as_a_backlog():
    fleet = SyntheticFleet(0, unit_count=10, step_count=1000, decoy_count=0, change_step=600)
    fast_unit = replace(fleet, seed=1, unit_count=1, step_count=50_000, change_step=30_000)
    fleet_batches = split_batches(fleet.generate_rows(), 10)
    fast_batches = split_batches(set_unit_id(fast_unit.generate_rows(), "loud"), 50)
    interleaved = chain.from_iterable(zip(fleet_batches, fast_batches, strict=True))
    pipeline = run_pipeline(interleaved, mode=STREAM_MODE)
    entries = get_sketch(pipeline).reservoir.entries
    assert pipeline.get_stats().drift_count == 1
    assert len(set(entries["unit"])) == 11
    assert np.sum(entries["step"] // 1000 == 30) > 100


def test_change_is_followed_when_trips_arrive_one_after_another():
    def make_trip(index):
        change_step = 0 if index >= 40 else None
        trip = SyntheticFleet(
            index, unit_count=1, step_count=1000, decoy_count=0, change_step=change_step
        )
        return set_unit_id(trip.generate_rows(), index)

    pipeline = run_pipeline(map(make_trip, range(70)), mode=STREAM_MODE)
    assert sorted(pipeline.compute_selection().names) == sorted(SECOND_CAUSES)
    assert pipeline.get_stats().drift_count == 1


@pytest.mark.parametrize("seed", range(3))
def test_cause_that_soon_changes_back_is_followed(seed):
    fleet = SyntheticFleet(seed, step_count=2000, decoy_count=1)
    signals, target = fleet.generate_columns()
    _, changed_target = replace(fleet, change_step=0).generate_columns()
    target[900:1250] = changed_target[900:1250]
    pipeline = run_pipeline(to_row_batch(signals, target), mode=STREAM_MODE)
    assert resolve_copies(pipeline.compute_selection().names) == sorted(FIRST_CAUSES)
    assert pipeline.get_stats().drift_count == 2


def test_stationary_stream_has_no_drift_and_keeps_its_selection():
    rows = SyntheticFleet(step_count=1200).generate_rows()
    pipeline = run_pipeline(rows[:12_000], mode=STREAM_MODE, k=2)
    published = pipeline.compute_selection().names
    for part in split_batches(rows[12_000:], 2000):
        pipeline.add_rows(part)
        assert set(pipeline.compute_selection(published).names) == set(published)
    assert pipeline.get_stats().drift_count == 0


@pytest.mark.parametrize(("failed_value", "reason"), [(np.nan, "missing"), (3.0, "stuck")])
def test_failed_signal_is_replaced_by_its_duplicate(failed_value, reason):
    signals, target = SyntheticFleet(unit_count=20, step_count=500).generate_columns()
    signals["level"][380:] = failed_value
    pipeline = run_pipeline(to_row_batch(signals, target), mode=STREAM_MODE, hop=1)
    result = pipeline.compute_selection(published=FIRST_CAUSES)
    assert "level_rescaled" in result.names
    assert get_drop_reasons(result)["level"] == reason


def test_signal_that_appears_late_can_be_selected():
    signals, target = SyntheticFleet(step_count=400).generate_columns()
    del signals["level_rescaled"]
    signals["level"][:250] = np.nan
    pipeline = run_pipeline(to_row_batch(signals, target), mode=STREAM_MODE)
    assert "level" in pipeline.compute_selection().names


def test_stream_sorted_by_class_keeps_windows_of_every_class():
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(20), 500)[:, None]
    signals = {f"s{n}": rng.standard_normal(classes.shape) + (classes == n) for n in range(5)}
    pipeline = run_pipeline(to_row_batch(signals, classes), mode=STREAM_MODE)
    assert len(set(get_sketch(pipeline).reservoir.entries["target"])) == 20
