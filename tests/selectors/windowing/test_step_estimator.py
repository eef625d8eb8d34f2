"""When the step is first estimated, and when it is revised."""

import numpy as np
import pytest

from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE
from testing.pipelines import get_sketch, make_rows, run_pipeline, split_randomly

DRIVING_START = 100_000


def make_phase(times, unit_count=10, cause="rpm", first_unit=0):
    """Return sparse rows of each unit at each time, in which the target follows `cause`."""
    rng = np.random.default_rng(int(times[0]))
    row_count = len(times) * unit_count
    signals = {name: rng.standard_normal(row_count) for name in ("rpm", "voltage")}
    units = [f"v{first_unit + unit}" for unit in range(unit_count)] * len(times)
    targets = signals[cause] + rng.standard_normal(row_count) > 0
    return make_rows(np.repeat(times, unit_count), targets, units, sparse=True, **signals)


PARKED = make_phase(range(0, 90_000, 300), cause="voltage")
DRIVING = make_phase(range(DRIVING_START, DRIVING_START + 1000))


def test_units_and_signals_are_counted_before_the_step_is_known():
    stats = run_pipeline(make_phase(range(2), unit_count=3), STREAM_MODE).get_stats()
    assert (stats.unit_count, len(stats.signals), stats.step) == (3, 2, None)


def test_one_slow_unit_has_windows_after_two_minutes():
    stats = run_pipeline(make_phase(range(120), unit_count=1), STREAM_MODE).get_stats()
    assert stats.step == 1
    assert stats.window_count > 80


@pytest.mark.parametrize("mode", [STREAM_MODE, FINITE_MODE])
def test_parked_start_is_discarded_when_the_fleet_drives(mode):
    pipeline = run_pipeline(PARKED, mode)
    assert pipeline.get_stats().step == 300
    assert pipeline.compute_selection().names == ["voltage"]
    pipeline.add_rows(DRIVING)
    pipeline.finish_input()
    stats = pipeline.get_stats()
    assert stats.step == 1
    assert pipeline.compute_selection().names == ["rpm"]
    last_rpm = get_sketch(pipeline).reservoir.values[:, -1, 0]
    assert np.isin(last_rpm, DRIVING.values[:, 0].astype(np.float32)).all()
    assert len(last_rpm) > len(DRIVING) / 2


def test_fleet_that_parks_every_night_keeps_its_step_and_its_evidence():
    pipeline = run_pipeline([PARKED, DRIVING], STREAM_MODE)
    epoch_start = pipeline.get_stats().epoch_start
    for day in range(2, 5):
        start = day * DRIVING_START
        pipeline.add_rows(make_phase(range(start - 90_000, start, 300)))
        pipeline.add_rows(make_phase(range(start, start + 300)))
        stats = pipeline.get_stats()
        assert (stats.step, stats.epoch_start) == (1, epoch_start)


def test_units_that_drive_one_at_a_time_revise_the_step():
    starts = DRIVING_START + 1000 * np.arange(4)
    trips = [
        make_phase(range(start, start + 600), unit_count=1, first_unit=unit)
        for unit, start in enumerate(starts)
    ]
    assert run_pipeline([PARKED, *trips], STREAM_MODE).get_stats().step == 1


def test_one_unit_at_a_hundred_times_the_rate_neither_sets_nor_revises_the_step():
    times = np.concatenate([np.repeat(np.arange(100.0), 60), np.arange(10_000) / 100])
    units = np.concatenate([np.tile(np.arange(60), 100), np.full(10_000, 60)]).astype(str)
    rows = make_rows(times, units=units.tolist(), sparse=True, x=np.arange(len(times)) % 11)
    stats = run_pipeline(rows[np.argsort(times, kind="stable")], STREAM_MODE).get_stats()
    assert (stats.step, stats.epoch_start) == (1, 0)


def test_configured_step_is_never_revised():
    pipeline = run_pipeline([PARKED, DRIVING], STREAM_MODE, input_keys={"step": 300})
    assert pipeline.get_stats().step == 300


def test_short_fast_ending_does_not_discard_a_file():
    assert run_pipeline([PARKED, DRIVING[:2500]], FINITE_MODE).get_stats().step == 300


@pytest.mark.parametrize("kind", ["class", "health", "coverage"])
def test_batches_queries_and_checkpoints_do_not_change_a_revision(kind):
    target = {"kind": kind, "field": "y" if kind == "class" else None}
    driving = DRIVING[:4000]
    expected = run_pipeline([PARKED, driving], STREAM_MODE, target=target)
    pipeline = run_pipeline([], STREAM_MODE, target=target)
    for batch in [*split_randomly(PARKED, 0, cut_count=5), *split_randomly(driving, 1)]:
        state = pipeline.state_dict()
        pipeline = run_pipeline([], STREAM_MODE, target=target)
        pipeline.load_state_dict(state)
        pipeline.add_rows(batch)
        if pipeline.get_stats().is_fitted:
            pipeline.compute_selection()
    assert pipeline.get_stats().step == 1
    assert pipeline.compute_selection() == expected.compute_selection()
