"""Properties that hold for any input, however it is batched, queried or checkpointed."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline
from testing.pipelines import (
    get_drop_reasons,
    get_sketch,
    make_config,
    run_pipeline,
    split_randomly,
)
from testing.synthetic import SyntheticFleet, split_batches

SETTINGS = {"memory_caps": {"reservoir_bytes": "8MiB"}, "half_life": 4096}


def make_drifting_rows(seed):
    """Return rows that overflow the reservoir, decay and drift, with signals that start and stop.

    The target is a class for an odd `seed`, and a number for an even one.
    """
    rows = SyntheticFleet(
        seed,
        unit_count=30,
        step_count=420,
        decoy_count=1,
        positive_fraction=0.3 if seed % 2 else None,
        change_step=200,
    ).generate_rows()
    rows.values[:2500, 1] = np.nan
    rows.values[9000:, -1] = np.nan
    return rows


def run_with_restarts(rows, seed, directory, **settings):
    """Return a stream pipeline that was restored from a checkpoint before each batch of `rows`."""
    store = CheckpointStore(directory)
    pipeline = SelectionPipeline.for_stream(make_config(**settings))
    for batch in split_randomly(rows, seed, cut_count=8):
        store.save_state(pipeline.state_dict())
        pipeline = SelectionPipeline.for_stream(make_config(**settings))
        pipeline.load_state_dict(store.load_state())
        pipeline.add_rows(batch)
    store.close()
    return pipeline


def assert_same_counts_and_selection(actual, expected):
    assert_array_equal(
        get_sketch(actual).tables.target_tables.counts,
        get_sketch(expected).tables.target_tables.counts,
    )
    assert actual.compute_selection() == expected.compute_selection()


def assert_same_results(actual, expected):
    """Assert that two pipelines have the same selection and tables, including pair tables."""
    for name in ("within_signal", "between_signals"):
        actual_tables = getattr(get_sketch(actual).tables, name)
        expected_tables = getattr(get_sketch(expected).tables, name)
        assert len(actual_tables) > 0
        assert_array_equal(actual_tables.pairs, expected_tables.pairs)
        assert_array_equal(actual_tables.counts, expected_tables.counts)
    assert_same_counts_and_selection(actual, expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", [FINITE_MODE, STREAM_MODE], ids=["finite", "stream"])
def test_batch_boundaries_do_not_change_results(seed, mode):
    rows = make_drifting_rows(seed)
    batched = run_pipeline(split_randomly(rows, seed, cut_count=60), mode, **SETTINGS)
    assert_same_results(batched, run_pipeline(rows, mode, **SETTINGS))


def test_single_row_batches_do_not_change_results():
    rows = SyntheticFleet(unit_count=60, step_count=36, decoy_count=1).generate_rows()
    rows.targets[:] = rows.values[:, 0] + rows.values[:, 3]  # Learnable from a short stream.
    batched = run_pipeline(split_batches(rows, 1), STREAM_MODE)
    assert_same_results(batched, run_pipeline(rows, STREAM_MODE))


def test_column_order_does_not_change_results():
    rows = make_drifting_rows(0)
    reversed_rows = replace(rows, names=rows.names[::-1], values=rows.values[:, ::-1])
    reordered = run_pipeline(reversed_rows, STREAM_MODE, **SETTINGS)
    assert_same_results(reordered, run_pipeline(rows, STREAM_MODE, **SETTINGS))


def test_queries_do_not_change_results():
    rows = make_drifting_rows(1)
    queried = SelectionPipeline.for_stream(make_config(**SETTINGS))
    for batch in split_batches(rows, 1500):
        queried.add_rows(batch)
        queried.compute_selection(["level"])
        queried.create_study_input()
    assert_same_results(queried, run_pipeline(rows, STREAM_MODE, **SETTINGS))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("step", [None, 1])
def test_checkpoints_do_not_change_results(seed, step, tmp_path):
    rows = make_drifting_rows(seed)
    settings = {**SETTINGS, "input_keys": {"step": step}}
    restarted = run_with_restarts(rows, seed, tmp_path, **settings)
    assert_same_results(restarted, run_pipeline(rows, STREAM_MODE, **settings))


@pytest.mark.parametrize("kind", ["health", "coverage"])
def test_batches_and_checkpoints_do_not_change_unlabelled_results(kind, tmp_path):
    rows = make_drifting_rows(0)
    settings = {**SETTINGS, "target": {"field": None, "kind": kind}}
    restarted = run_with_restarts(rows, 0, tmp_path, **settings)
    assert_same_counts_and_selection(restarted, run_pipeline(rows, STREAM_MODE, **settings))


def test_every_signal_is_selected_or_dropped_exactly_once():
    rows = make_drifting_rows(0)
    rows.values[:, -2] = np.nan
    result = run_pipeline(rows, exclude=["walk_*"]).compute_selection()
    dropped_names = [signal.name for signal in result.dropped]
    assert sorted(result.names + dropped_names) == sorted(rows.names)
    assert get_drop_reasons(result)[rows.names[-2]] == "missing"
