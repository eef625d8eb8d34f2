"""Rankings from `fine_tune`, and the choice of device."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from sigsift.errors import InputError, SigsiftError
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.fine_tuning import check_device, find_gpu_problem, fine_tune
from testing.nfs_synthetic import make_synthetic_sample
from tests.selectors.nfs.samples import (
    make_random_windows,
    make_sample,
    make_sample_with_cause,
    on_each_device,
    requires_gpu,
)

FAST_CONFIG = NfsConfig(device="cpu", members=1, steps=60)


def run_fine_tuning(sample, **overrides):
    return fine_tune(sample, replace(FAST_CONFIG, **overrides), {})


@on_each_device
@pytest.mark.parametrize("class_count", [0, 2, 5])
def test_cause_ranks_first_and_every_signal_is_ranked(class_count, device):
    result = run_fine_tuning(make_sample_with_cause("d", class_count=class_count), device=device)
    assert result.ranking[0] == "d"
    assert sorted(result.ranking) == list("abcde")
    assert result.device == device


@on_each_device
def test_level_variance_trend_and_interaction_are_found_before_and_after_a_change(device):
    config = NfsConfig(device=device, members=2, steps=450)
    state = {}
    for seed, causes in enumerate([range(6), range(6, 12)]):
        sample = make_synthetic_sample(
            causes,
            seed,
            signal_count=12,
            window_count=4000,
            window_length=16,
            is_classification=False,
        )
        result = fine_tune(sample, config, state)
        assert set(result.ranking[:6]) == {f"s{cause}" for cause in causes}
        state = result.state


def test_weak_cause_ranks_above_a_duplicate_of_a_strong_cause():
    values = make_random_windows(5, window_count=1000)
    values[..., 1] = 7 - 100 * values[..., 0]
    targets = 3 * values[..., 0].mean(1) + values[..., 4].mean(1)
    ranking = run_fine_tuning(make_sample(values, targets), steps=240).ranking
    assert ranking[0] in ("s0", "s1")
    assert ranking[1] == "s4"


def test_duplicates_of_the_cause_are_not_both_pruned():
    values = make_random_windows(18, window_count=300)
    values[..., 5] = -values[..., 11]
    targets = values[..., 11].mean(1) + np.random.default_rng(1).standard_normal(300)
    assert run_fine_tuning(make_sample(values, targets), steps=180).ranking[0] in ("s5", "s11")


def test_cause_of_a_rare_class_ranks_first():
    values = make_random_windows(6, window_count=3000)
    is_rare = np.arange(3000) % 200 == 0
    values[is_rare, :, 4] += 3
    assert run_fine_tuning(make_sample(values, is_rare, class_count=2)).ranking[0] == "s4"


def test_small_variance_change_on_a_large_level_ranks_first():
    rng = np.random.default_rng(1)
    classes = np.arange(400) % 2
    fluctuations = rng.standard_normal((400, 16, 6))
    fluctuations[classes == 1, :, 3] *= 2
    values = 300 * rng.standard_normal((400, 1, 6)) + fluctuations
    assert run_fine_tuning(make_sample(values, classes, class_count=2)).ranking[0] == "s3"


@on_each_device
def test_cause_with_gaps_and_outliers_ranks_first_and_constant_signals_last(device):
    sample = make_sample_with_cause("d")
    sample.values[..., 0] = np.nan
    sample.values[..., 1] = 5
    sample.values[3:, :, 2] = np.nan
    sample.values[::3, ::2, 3] = np.nan
    sample.values[::50, 1, 3] = 3e38
    ranking = run_fine_tuning(sample, device=device).ranking
    assert ranking[0] == "d"
    assert ranking[-2:] == ["a", "b"]


def test_paper_preset_ranks_the_cause_first_and_constant_signals_last_and_preserves_rng_state():
    sample = make_sample_with_cause("d", steps=4)
    sample.values[..., 0] = np.nan
    sample.values[..., 1] = 5
    sample.values[::3, ::2, 3] = np.nan
    sample.values[::50, 1, 3] = 3e38
    rng_state = torch.get_rng_state()
    ranking = run_fine_tuning(sample, preset="paper", epochs=30).ranking
    assert ranking[0] == "d"
    assert ranking[-2:] == ["a", "b"]
    assert torch.equal(torch.get_rng_state(), rng_state)


@pytest.mark.parametrize("window_length", [1, 2, 5])
def test_cause_ranks_first_in_very_short_windows(window_length):
    sample = make_sample_with_cause("b", names="abc", steps=window_length)
    assert run_fine_tuning(sample, steps=30).ranking[0] == "b"


def test_single_signal_is_the_whole_ranking():
    assert run_fine_tuning(make_sample_with_cause("a", names="a"), steps=1).ranking == ["a"]


@pytest.mark.parametrize("signal_count", [2, 300])
def test_constant_signals_keep_their_order(signal_count):
    sample = make_sample(np.ones((20, 8, signal_count)), np.arange(20))
    assert run_fine_tuning(sample).ranking == list(sample.names)


def test_seed_determines_the_result_and_the_sample_and_rng_state_are_unchanged():
    sample = make_sample_with_cause("d")
    rng_state = torch.get_rng_state()
    first, repeated, reseeded = (run_fine_tuning(sample, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_equal(vars(first), vars(repeated))
    assert not np.array_equal(first.state["weights"]["scales"], reseeded.state["weights"]["scales"])
    np.testing.assert_array_equal(sample.values, make_sample_with_cause("d").values)
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_result_is_independent_of_the_thread_count_which_is_restored():
    original_thread_count = torch.get_num_threads()
    results = []
    for thread_count in (1, 3):
        torch.set_num_threads(thread_count)
        results.append(vars(run_fine_tuning(make_sample_with_cause("d"))))
        assert torch.get_num_threads() == thread_count
    torch.set_num_threads(original_thread_count)
    np.testing.assert_equal(results[0], results[1])


@on_each_device
def test_nan_loss_raises_an_error(device):
    sample = make_sample_with_cause("d", class_count=0)
    sample.targets[7] = np.nan
    with pytest.raises(SigsiftError, match="loss became NaN"):
        run_fine_tuning(sample, device=device)


def test_without_a_gpu_cuda_is_an_input_error_and_auto_uses_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=r"nfs\.device"):
        check_device("cuda")
    with pytest.raises(InputError, match=r"nfs\.device"):
        run_fine_tuning(make_sample_with_cause("a"), device="cuda")
    assert fine_tune(make_sample_with_cause("a"), NfsConfig(steps=1), {}).device == "cpu"


@pytest.mark.parametrize(
    ("error", "expected_cause"),
    [
        (AssertionError("Torch not compiled with CUDA"), "Torch not compiled with CUDA"),
        (RuntimeError("The NVIDIA driver is too old."), "The NVIDIA driver is too old"),
        (RuntimeError("CUDA error: out of memory\nFor debugging..."), "CUDA error: out of memory"),
        (OSError(), "OSError"),
    ],
)
def test_gpu_problem_is_one_line_with_the_cause_from_torch(error, expected_cause, monkeypatch):
    monkeypatch.setattr(torch, "ones", Mock(side_effect=error))
    assert find_gpu_problem() == f"torch {torch.__version__} cannot use the GPU: {expected_cause}."


@pytest.mark.skipif(torch.cuda.is_available(), reason="a CUDA GPU is usable")
def test_gpu_problem_is_reported_when_cuda_is_unavailable():
    assert "cannot use the GPU" in find_gpu_problem()


@requires_gpu
def test_usable_gpu_has_no_problem():
    assert find_gpu_problem() is None
