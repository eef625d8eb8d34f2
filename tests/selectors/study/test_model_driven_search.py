"""The search continues where the sketch cannot show that a signal helps."""

from dataclasses import replace

import numpy as np
import pytest

from testing.pipelines import get_drop_reasons, run_forward_selection, run_pipeline
from testing.studies import apply_short_study, make_normal_columns
from testing.synthetic import SyntheticFleet, to_row_batch


def test_search_continues_while_the_set_trails_all_signals():
    """With one unit there are five time blocks, too few to beat a control by three errors."""
    load, wear, noise = make_normal_columns(3, step_count=3000, unit_count=1)
    target = (load > 2) | (wear > 2.4)
    rows = to_row_batch({"load": load, "wear": wear, "noise": noise}, target)
    assert run_forward_selection(run_pipeline(rows, windows=[2])) == ["load", "wear"]


def test_causes_come_first_with_eighty_labels():
    columns = make_normal_columns(10, step_count=4, unit_count=80)
    target = np.full((4, 80), np.nan)
    target[-1] = 2 * columns[3, -1] + columns[7, -1]
    rows = to_row_batch({f"s{index}": column for index, column in enumerate(columns)}, target)
    result = apply_short_study(run_pipeline(rows, windows=[2])).compute_selection()
    assert (result.names[:2], result.settled) == (["s3", "s7"], False)


@pytest.mark.parametrize("seed", range(5))
def test_nothing_is_selected_for_an_unrelated_target_with_few_labels(seed):
    fleet = SyntheticFleet(seed, 100, 2, positive_fraction=0.3, is_target_related=False)
    assert run_forward_selection(run_pipeline(fleet.generate_rows(), windows=[2])) == []


def test_set_that_validates_no_better_than_chance_is_not_selected():
    cause, noise = make_normal_columns(2)
    pipeline = apply_short_study(
        run_pipeline(to_row_batch({"cause": cause, "n": noise}, cause > 0))
    )
    study = pipeline.get_stats().study_result
    validation = study.validation.model_copy(update={"selected": 0.5})
    pipeline.apply_study_result(replace(study, validation=validation))
    result = pipeline.compute_selection()
    assert (result.names, get_drop_reasons(result)["cause"]) == ([], "insufficient_data")
    assert "no better than chance" in result.warnings[0]
