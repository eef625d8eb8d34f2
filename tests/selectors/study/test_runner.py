"""How the result of a whole study affects later selections."""

from dataclasses import replace

import numpy as np

from testing.pipelines import run_pipeline
from testing.studies import apply_short_study, make_normal_columns
from testing.synthetic import to_row_batch


def test_study_that_selects_a_duplicate_does_not_change_the_published_set():
    celsius, noise = make_normal_columns(2)
    rows = to_row_batch({"celsius": celsius, "fahrenheit": 1.8 * celsius + 32}, celsius + noise)
    pipeline = apply_short_study(run_pipeline(rows, windows=[2]))
    for published in (["celsius"], ["fahrenheit"]):
        result = pipeline.compute_selection(published)
        assert result.names == published
        assert result.validation is not None


def test_published_set_is_not_preferred_after_more_units_arrive():
    a, noise = make_normal_columns(2)
    rows = to_row_batch({"a": a}, a + noise)
    rows = rows[np.argsort(rows.units, kind="stable")]
    pipeline = apply_short_study(run_pipeline(rows[:2800], windows=[2]))
    assert pipeline.create_study_input(["a"]).published == [0]

    pipeline.add_rows(rows[2800:])
    assert pipeline.create_study_input(["a"]).published == []
    assert not pipeline.is_study_due()
    assert pipeline.is_study_due(is_idle=True)


def test_empty_result_of_an_early_study_is_superseded_by_a_larger_sketch():
    a, noise = make_normal_columns(2)
    rows = to_row_batch({"a": a}, a + noise)
    pipeline = apply_short_study(run_pipeline(rows[:600], windows=[2]))
    pipeline.apply_study_result(replace(pipeline.get_stats().study_result, signals=[]))
    assert pipeline.compute_selection().names == []

    pipeline.add_rows(rows[600:])
    assert pipeline.compute_selection().names == ["a"]
