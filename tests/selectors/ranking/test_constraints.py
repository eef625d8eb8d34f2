import pytest

from testing.pipelines import get_drop_reasons, run_forward_selection, run_pipeline
from testing.studies import make_normal_columns
from testing.synthetic import SyntheticFleet, to_row_batch


@pytest.fixture(params=["sketch", "forward_selection"])
def select_names(request):
    """Selects among three causes that add variances of 9, 4 and 1, a noisy copy, and noise."""
    a, b, c, copy_noise, noise = make_normal_columns(5)
    signals = {"a": a, "b": b, "c": c, "a_cheap": a + copy_noise / 3, "noise": noise}
    rows = to_row_batch(signals, 3 * a + 2 * b + c)

    def select_names(**selection):
        pipeline = run_pipeline(rows, windows=[2], **selection)
        if request.param == "sketch":
            return pipeline.compute_selection().names
        return run_forward_selection(pipeline)

    return select_names


def test_required_signal_counts_towards_k_and_is_ordered_by_merit(select_names):
    assert select_names(k=3, keep=["noise"]) == ["a", "b", "noise"]


def test_cheap_copy_is_selected_when_the_original_would_use_the_whole_budget(select_names):
    assert select_names(budget=10, costs={"a": 10, "*": 3}) == ["a_cheap", "b", "c"]


def test_group_cost_is_counted_once(select_names):
    groups = [{"signals": ["b", "c"], "cost": 4}]
    assert select_names(budget=8, costs={"a*": 4}, groups=groups) == ["a", "b", "c"]


def test_budget_below_every_cost_gives_an_empty_selection_and_a_warning():
    rows = SyntheticFleet(step_count=40).generate_rows()
    result = run_pipeline(rows, budget=0.5).compute_selection()
    assert not result.signals
    assert "Every signal costs more than the budget of 0.5." in result.warnings


def test_unaffordable_signal_is_dropped_as_over_budget():
    rows = SyntheticFleet().generate_rows()
    result = run_pipeline(rows, budget=2, costs={"trend*": 5}).compute_selection()
    assert get_drop_reasons(result)["trend"] == "over_budget"
