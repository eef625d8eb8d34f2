"""Test `sigsift evaluate` on synthetic fleets."""

import json

import pytest

from sigsift.errors import InputError
from testing.fleet_files import COLUMN_OPTIONS, invoke_cli, make_fleet_frame, save_fleet
from testing.synthetic import FIRST_CAUSES, ORIGINAL_BY_COPY, SECOND_CAUSES, resolve_copies


@pytest.fixture(scope="module")
def fleet_path(tmp_path_factory):
    return save_fleet(make_fleet_frame(), tmp_path_factory.mktemp("evaluate"))


def evaluate_with_target(path, *options):
    """Return the JSON report. t-LeNet is the fastest model to train."""
    output = invoke_cli("evaluate", path, *COLUMN_OPTIONS, "--model", "tlenet", *options, "--json")
    return json.loads(output)


def test_two_stages_need_fewer_tables_for_similar_skill_and_each_method_is_scored(fleet_path):
    report = evaluate_with_target(fleet_path, "--k", 10, "--epochs", 1)
    one_stage = report["one_stage"]
    two_stage = report["two_stage"]
    assert two_stage["pair_tables"] < one_stage["pair_tables"]
    assert list(two_stage["skill"]) == ["random_forest", "naive_bayes", "decision_tree"]
    assert min(two_stage["skill"].values()) > 0.65
    assert two_stage["skill"] == pytest.approx(one_stage["skill"], abs=0.05)

    methods = report["signals"]["methods"]
    assert report["signals"]["metric"] == "auc"
    assert list(methods) == ["nfs", "agnos", "mrmr"]
    assert resolve_copies(methods["mrmr"]["ranking"][:3]) == sorted(FIRST_CAUSES)
    assert methods["mrmr"]["skill"]["10"] > 0.7


@pytest.mark.soak
def test_sweep_skill_increases_until_the_three_causes_are_selected(tmp_path):
    path = save_fleet(make_fleet_frame(positive_fraction=None), tmp_path)
    comparison = evaluate_with_target(path, "--k", 3, "--epochs", 6, "--sweep")["signals"]
    skill = comparison["methods"]["mrmr"]["skill"]
    assert list(skill) == ["1", "2", "3", "4", "8"]
    assert skill["1"] < skill["2"] < skill["3"]
    assert skill["3"] > comparison["all_signals"] - 0.05


@pytest.mark.soak
def test_nfs_beats_agnos_at_the_same_k_when_the_duplicated_signals_are_irrelevant(tmp_path):
    # AgnoS ignores labels and prefers duplicated signals, so the causes must not be among those.
    frame = make_fleet_frame(positive_fraction=None).drop(columns=list(ORIGINAL_BY_COPY))
    frame = frame.assign(**{f"{name}_doubled": 2 * frame[name] for name in SECOND_CAUSES})
    report = evaluate_with_target(save_fleet(frame, tmp_path), "--k", 3, "--epochs", 6)
    methods = report["signals"]["methods"]
    assert methods["nfs"]["skill"]["3"] > methods["agnos"]["skill"]["3"] + 0.3


def test_without_a_target_both_methods_start_with_one_of_each_duplicate_pair(fleet_path):
    options = ("--unit", "vin", "--time", "t", "--exclude", "y", "--k", 3)
    report = json.loads(invoke_cli("evaluate", fleet_path, *options, "--sweep", "--json"))
    # Each selected signal reconstructs itself and its duplicate, out of about twelve signals.
    expected_skills = pytest.approx([2 / 12, 4 / 12, 6 / 12], abs=0.06)
    for method in ("coverage", "agnos"):
        scores = report["signals"]["methods"][method]
        assert resolve_copies(scores["ranking"]) == sorted(FIRST_CAUSES)
        assert list(scores["skill"].values()) == expected_skills
    assert "k = 3" in invoke_cli("evaluate", fleet_path, *options)


def test_unknown_model_is_rejected_with_the_choices(fleet_path):
    with pytest.raises(InputError, match="model: should be 'lstm', 'resnet'"):
        invoke_cli("evaluate", fleet_path, *COLUMN_OPTIONS, "--model", "gru")
