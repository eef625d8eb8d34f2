"""No single unit decides a selection, and a signal is judged on the units that send it."""

import numpy as np
import pytest

from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE
from sigsift.selectors.sketches.unit_weights import UnitScales
from testing.faulty_units import FAULTS, make_faulty_rows
from testing.pipelines import (
    get_drop_reasons,
    get_sketch,
    run_forward_selection,
    run_pipeline,
    split_randomly,
)
from testing.studies import apply_short_study, make_normal_columns
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies, to_row_batch


def hide_signal(values, first_unit):
    """Return (steps, units) `values` as sent only by the units before `first_unit`."""
    values = values.copy()
    values[:, first_unit:] = np.nan
    return values


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("positive_fraction", [0.02, None])
def test_one_faulty_unit_in_a_hundred_does_not_change_the_set(fault, positive_fraction):
    fleet = SyntheticFleet(1, 100, 200, decoy_count=1, positive_fraction=positive_fraction)
    pipeline = run_pipeline(make_faulty_rows(fleet, fault))
    assert resolve_copies(pipeline.compute_selection().names) == sorted(FIRST_CAUSES)
    assert resolve_copies(run_forward_selection(pipeline)) == sorted(FIRST_CAUSES)


def test_unit_with_a_stuck_number_is_left_out_of_the_study():
    rows = make_faulty_rows(SyntheticFleet(4, 100, 100, decoy_count=0), "high_rate")
    sample = run_pipeline(rows).create_study_input().sample
    assert np.count_nonzero(sample.targets == sample.targets.max()) <= 3


@pytest.mark.parametrize("mode", [FINITE_MODE, STREAM_MODE])
def test_batching_does_not_change_reweighted_and_resampled_evidence(mode):
    rows = make_faulty_rows(SyntheticFleet(0, 40, 100, 0, positive_fraction=0.1), "high_rate")
    rows.values[rows.units % 4 > 0, :3] = np.nan
    settings = {"memory_caps": {"reservoir_bytes": "2MiB"}}
    whole = run_pipeline(rows, mode, **settings)
    batched = run_pipeline(split_randomly(rows, 0), mode, **settings)
    assert batched.compute_selection() == whole.compute_selection()


def test_units_within_three_times_the_mean_keep_their_weight():
    weights = np.array([1.0, 1, 1, 1, 1, 4.9])
    units = np.arange(6, dtype=np.uint64)
    scales = UnitScales.from_windows(units, np.zeros(6, int), weights, np.zeros(6))
    assert not len(scales.keys)


def test_causes_that_five_units_send_are_selected_and_others_get_true_reasons():
    a, b, noise, rare, unsent = make_normal_columns(5, step_count=400, unit_count=60)
    signals = {
        "a": hide_signal(a, 5),
        "b": hide_signal(b, 5),
        "noise": noise,
        "rare": hide_signal(rare, 2),
        "unsent": hide_signal(unsent, 0),
    }
    pipeline = run_pipeline(to_row_batch(signals, a + b > 0), windows=[2])
    result = pipeline.compute_selection()
    assert {signal.name: signal.units for signal in result.signals} == {"a": 5, "b": 5}
    expected_reasons = {"noise": "noise", "rare": "insufficient_data", "unsent": "missing"}
    assert get_drop_reasons(result) == expected_reasons
    assert sorted(run_forward_selection(pipeline)) == ["a", "b"]


def test_one_of_the_signals_that_go_missing_with_the_fault_is_selected():
    first, second, cause = make_normal_columns(3)
    is_faulty = np.broadcast_to(np.arange(40) % 3 == 0, cause.shape)
    first[is_faulty] = second[is_faulty] = np.nan
    rows = to_row_batch({"first": first, "second": second, "noise": cause}, is_faulty)
    assert run_pipeline(rows, windows=[2]).compute_selection().names == ["first"]


def test_signals_of_different_vehicle_models_are_not_redundant():
    cause, weak_cause, noise = make_normal_columns(3, step_count=200)
    is_van = np.arange(40) < 20
    target = cause + 0.5 * weak_cause > np.where(is_van, 1.5, 0)
    signals = {}
    for model, is_model in (("van", is_van), ("bus", ~is_van)):
        for name, values in (("cause", cause), ("weak", weak_cause), ("noise", noise)):
            signals[f"{model}_{name}"] = np.where(is_model, values, np.nan)
    rows = to_row_batch(signals, target)
    result = run_pipeline(rows, windows=[2]).compute_selection()
    assert get_drop_reasons(result) == {"van_noise": "noise", "bus_noise": "noise"}
    result = run_pipeline(rows, windows=[2], k=1).compute_selection()
    assert sorted(get_drop_reasons(result).values()) == ["noise"] * 2 + ["outranked"] * 3


def test_signal_is_redundant_only_with_one_that_it_depends_on():
    cause, weak_cause, noise = make_normal_columns(3)
    signals = {"cause": cause, "noisy_copy": cause + 0.5 * noise, "weak": weak_cause}
    result = run_pipeline(to_row_batch(signals, 2 * cause + weak_cause), k=1).compute_selection()
    assert get_drop_reasons(result) == {"noisy_copy": "redundant", "weak": "outranked"}


def test_selection_settles_only_with_enough_windows_and_a_study():
    strong, weak, noise = make_normal_columns(3, step_count=120)
    rows = to_row_batch({"strong": strong, "weak": weak, "noise": noise}, 10 * strong + weak)
    early = apply_short_study(run_pipeline(rows[:2000], keep=["weak"], windows=[2]))
    assert not early.compute_selection().settled
    pipeline = run_pipeline(rows, keep=["weak"], windows=[2])
    assert not pipeline.compute_selection().settled
    result = apply_short_study(pipeline).compute_selection()
    # The strong signal has 100 / 101 of the target's variance.
    assert (result.settled, result.names, result.sufficient_k) == (True, ["strong", "weak"], 1)


@pytest.mark.parametrize("target", [{}, {"field": None, "kind": "coverage"}])
def test_parked_fleet_is_not_told_to_send_nothing(target):
    [noise] = make_normal_columns(1, step_count=120)
    rows = to_row_batch({"speed": np.zeros_like(noise), "rpm": np.zeros_like(noise)}, noise > 0)
    pipeline = run_pipeline(rows, STREAM_MODE, target=target, method="cmim", windows=[2])
    result = pipeline.compute_selection()
    assert (result.names, result.settled) == ([], False)
    assert not pipeline.is_publishable(result)
    assert not pipeline.is_publishable(result, ["speed"])


@pytest.mark.parametrize(
    ("fault_rate", "expected_reason"), [(0.005, "insufficient_data"), (0.1, "noise")]
)
def test_few_faults_neither_show_noise_nor_empty_a_published_set(fault_rate, expected_reason):
    [noise] = make_normal_columns(1, step_count=120)
    is_faulty = np.random.default_rng(1).random(noise.shape) < fault_rate
    pipeline = run_pipeline(to_row_batch({"a": noise}, is_faulty), STREAM_MODE, windows=[2])
    result = pipeline.compute_selection()
    assert get_drop_reasons(result) == {"a": expected_reason}
    assert pipeline.is_publishable(result, ["a"]) == (expected_reason == "noise")


def test_keep_list_that_fills_k_replaces_the_published_set():
    cause, kept, rare = make_normal_columns(3, step_count=120)
    rows = to_row_batch({"cause": cause, "kept": kept, "rare": hide_signal(rare, 2)}, cause > 0)
    pipeline = run_pipeline(rows, STREAM_MODE, k=1, keep=["kept"], windows=[2])
    result = pipeline.compute_selection(["cause"])
    assert result.names == ["kept"]
    assert pipeline.is_publishable(result, ["cause"])


def test_noise_is_recognized_when_the_reservoir_holds_few_windows():
    cause, noise = make_normal_columns(2, step_count=120)
    rows = to_row_batch({"cause": cause, "noise": noise}, cause > 0)
    pipeline = run_pipeline(rows, windows=[2], memory_caps={"reservoir_bytes": "20KiB"})
    assert len(get_sketch(pipeline).reservoir) < 256
    assert get_drop_reasons(pipeline.compute_selection()) == {"noise": "noise"}
