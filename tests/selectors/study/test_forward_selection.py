import numpy as np
import pytest

from testing.pipelines import run_forward_selection, run_pipeline
from testing.studies import make_normal_columns
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies, to_row_batch


def test_only_the_true_causes_are_selected_when_nfs_ranks_decoys_first():
    pipeline = run_pipeline(SyntheticFleet(step_count=150).generate_rows())
    selected = run_forward_selection(pipeline, nfs_names=["walk_0", "odometer_1", "trim_2"])
    assert resolve_copies(selected) == sorted(FIRST_CAUSES)


def test_nothing_is_selected_for_an_unrelated_target():
    pipeline = run_pipeline(SyntheticFleet(step_count=100, is_target_related=False).generate_rows())
    assert run_forward_selection(pipeline, nfs_names=["walk_0", "walk_1"]) == []


def test_interacting_pair_is_selected_when_nfs_ranks_it_first():
    a, b, noise = np.sign(make_normal_columns(3))
    pipeline = run_pipeline(to_row_batch({"a": a, "b": b, "noise": noise}, a * b), windows=[2])
    assert pipeline.compute_selection().names == []
    assert sorted(run_forward_selection(pipeline, nfs_names=["a", "b", "noise"])) == ["a", "b"]


def test_signal_that_is_irrelevant_alone_is_found_from_the_residuals():
    degradation, load, noise = make_normal_columns(3)
    signals = {"reading": degradation + 2 * load, "load": load, "noise": noise}
    pipeline = run_pipeline(to_row_batch(signals, degradation), windows=[2])
    assert run_forward_selection(pipeline) == ["reading", "load"]


@pytest.mark.parametrize(("share", "expected"), [(0.5, ["a"]), (0.9, ["a", "b"])])
def test_auto_k_selects_the_smallest_set_that_reaches_the_share(share, expected):
    a, b, c = make_normal_columns(3)
    rows = to_row_batch({"a": a, "b": b, "c": c}, 3 * a + 2 * b + 0.7 * c)
    assert run_forward_selection(run_pipeline(rows, k="auto", share=share, windows=[2])) == expected


@pytest.mark.parametrize("published", ["one", "other"])
def test_published_set_is_kept_when_the_alternative_is_equal(three_sensor_pipeline, published):
    assert run_forward_selection(three_sensor_pipeline, [published]) == [published]


def test_published_set_is_replaced_by_a_better_set(three_sensor_pipeline):
    assert run_forward_selection(three_sensor_pipeline, ["worse"]) in (["one"], ["other"])
