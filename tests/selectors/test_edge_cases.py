"""Selections from input with stray labels, outliers, late signals and changed settings."""

from functools import partial

import numpy as np
import pytest

from sigsift.connectors.cells import encode_label
from sigsift.selectors.pipeline import SelectionPipeline
from testing.pipelines import get_drop_reasons, iterate_arrays, make_config, run_pipeline
from testing.studies import apply_short_study, make_normal_columns
from testing.synthetic import to_row_batch

make_columns = partial(make_normal_columns, step_count=300, unit_count=20)


def test_one_fraction_among_text_labels_does_not_make_the_target_numeric():
    [a] = make_columns(1)
    labels = np.where(a > 0, encode_label("bad"), encode_label("none"))
    labels[100, 3] = 0.5
    result = run_pipeline(to_row_batch({"a": a}, labels)).compute_selection()
    assert result.target.kind == "class"
    assert result.windows == 6000


def test_text_in_a_numeric_target_is_treated_as_missing_with_a_warning():
    a, noise = make_columns(2)
    target = a.copy()
    target[0, 0] = target[100, 3] = encode_label("ERR")
    result = run_pipeline(to_row_batch({"a": a + noise}, target)).compute_selection()
    assert result.target.kind == "number"
    assert result.names == ["a"]
    assert "labels that are text were taken as missing" in result.warnings[0]


def test_stray_classes_change_neither_the_folds_nor_the_metric():
    a, noise, offsets = make_columns(3)
    labels = np.float64(a + noise > 0)
    labels[50, :3] = [5, 6, 7]
    constants = {f"trim_{index}": np.broadcast_to(offsets[index], a.shape) for index in range(5)}
    rows = to_row_batch({"a": a, **constants}, labels)
    result = apply_short_study(run_pipeline(rows, windows=[2])).compute_selection()
    assert result.names == ["a"]
    assert result.warnings == []
    assert result.validation.metric == "auc"


@pytest.mark.parametrize("outlier", [65_535, 1.7e308])
def test_one_outlier_in_the_target_does_not_change_the_validated_skill(outlier):
    a, noise = make_columns(2)
    target = 2 * a + noise
    target[100, 3] = outlier
    pipeline = apply_short_study(run_pipeline(to_row_batch({"a": a}, target), windows=[2]))
    assert pipeline.compute_selection().validation.selected == pytest.approx(4 / 5, abs=0.05)


def test_constant_target_allows_no_study_and_warns_about_the_target_only():
    [a] = make_columns(1)
    pipeline = run_pipeline(to_row_batch({"a": a}, np.zeros_like(a)))
    assert pipeline.create_study_input() is None
    [warning] = pipeline.compute_selection().warnings
    assert warning.startswith("The target has varied")


def test_single_fault_episode_in_a_single_unit_is_enough_to_select():
    a, noise = make_columns(2, step_count=5000, unit_count=1)
    fault = np.zeros_like(a)
    fault[3000:3600] = 1
    rows = to_row_batch({"a": a + 6 * fault, "noise": noise}, fault)
    assert run_pipeline(rows).compute_selection().names == ["a"]


def test_lamp_with_false_alarms_is_selected_and_fault_code_with_gaps_is_a_target_copy():
    fault = np.float64(np.random.default_rng(0).random((400, 20)) < 0.01)
    lamp = fault.copy()
    false_alarm_units = np.flatnonzero(fault[200] == 0)[:2]
    lamp[200, false_alarm_units] = 1
    code = 2 * fault
    code[0] = np.nan
    result = run_pipeline(to_row_batch({"lamp": lamp, "code": code}, fault)).compute_selection()
    assert result.names == ["lamp"]
    assert get_drop_reasons(result) == {"code": "target_twin"}
    assert '"lamp" follows the target closely' in result.warnings[0]


def test_required_signal_that_appears_after_a_study_is_selected_within_k():
    a, b, late = make_columns(3)
    late[:280] = np.nan
    rows = to_row_batch({"a": a, "b": b, "late": late}, 2 * a + b)
    pipeline = apply_short_study(run_pipeline(rows[:5600], k=2, keep=["late"], windows=[2]))
    pipeline.add_rows(rows[5600:])
    assert pipeline.compute_selection().names == ["a", "late"]
    assert pipeline.is_study_due()


@pytest.mark.parametrize("target", [{}, {"field": None}, {"field": None, "kind": "health"}])
def test_excluding_a_signal_between_runs_erases_its_values(target):
    a, noise = make_columns(2)
    secret_level = 777_777
    settings = {"target": target, "input_keys": {"step": 1}}
    first_run = run_pipeline(to_row_batch({"a": a, "secret": secret_level + noise}, a), **settings)

    second_run = SelectionPipeline.for_finite_input(make_config(exclude=["secret"], **settings))
    second_run.load_state_dict(first_run.state_dict())

    for array in iterate_arrays(second_run.state_dict()):
        if array.dtype.kind == "f":
            assert not (np.abs(array - secret_level) < 9).any()
    assert get_drop_reasons(second_run.compute_selection())["secret"] == "excluded"
