import numpy as np
import pytest

from testing.pipelines import run_pipeline
from testing.studies import make_normal_columns
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies, to_row_batch


@pytest.mark.parametrize(("seed", "positive_fraction"), [(0, None), (1, 0.2), (2, None), (3, 0.2)])
def test_nothing_is_selected_for_an_unrelated_target(seed, positive_fraction):
    fleet = SyntheticFleet(seed, is_target_related=False, positive_fraction=positive_fraction)
    result = run_pipeline(fleet.generate_rows()).compute_selection()
    assert result.names == []
    assert "No signal predicts" in result.warnings[0]


def test_true_causes_are_selected_with_one_positive_in_a_thousand():
    fleet = SyntheticFleet(unit_count=400, step_count=1000, decoy_count=2, positive_fraction=0.001)
    result = run_pipeline(fleet.generate_rows()).compute_selection()
    assert resolve_copies(result.names) == sorted(FIRST_CAUSES)


def test_single_unit_is_tested_across_time_blocks_with_a_warning():
    fleet = SyntheticFleet(unit_count=1, step_count=20_000)
    result = run_pipeline(fleet.generate_rows()).compute_selection()
    assert resolve_copies(result.names) == sorted(FIRST_CAUSES)
    assert "time blocks" in result.warnings[0]


def test_unfilled_windows_do_not_make_noise_relevant_to_a_units_age():
    noise = make_normal_columns(40, step_count=60, unit_count=100)
    signals = {f"noise_{index}": column for index, column in enumerate(noise)}
    ages = np.indices((60, 100))[0] + 0.5
    assert run_pipeline(to_row_batch(signals, ages)).compute_selection().names == []
