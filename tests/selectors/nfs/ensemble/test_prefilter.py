"""The reduction of wide samples."""

import numpy as np
import torch

from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.ensemble import prefilter
from sigsift.selectors.nfs.fine_tuning import fine_tune
from sigsift.selectors.nfs.training_budget import TrainingBudget
from tests.selectors.nfs.samples import make_random_windows, make_sample, on_each_device


@on_each_device
def test_causes_rank_first_among_300_signals_and_each_signal_is_ranked_once(device):
    values = make_random_windows(300, window_count=1500)
    values[..., 0] = 1
    sample = make_sample(values, values[..., 17].mean(1) - values[..., 290].mean(1))
    ranking = fine_tune(sample, NfsConfig(device, members=1, steps=120), {}).ranking
    assert set(ranking[:2]) == {"s17", "s290"}
    assert ranking[-1] == "s0"
    assert sorted(ranking) == sorted(sample.names)


def test_downsampled_prefilter_finds_the_cause_of_a_rare_class_and_returns_all_windows(monkeypatch):
    values = make_random_windows(20, window_count=2000)
    is_rare = np.arange(2000) % 100 == 1
    values[is_rare, :, 13] += 4
    monkeypatch.setattr(prefilter, "_MAX_VALUE_COUNT", values.size // 10)
    budget = TrainingBudget(
        member_count=1, step_count=90, max_signal_count=3, max_prefilter_value_count=2**30
    )
    reduced_sample, rejected_names = prefilter.prefilter_signals(
        make_sample(values, is_rare, class_count=2), budget, torch.Generator().manual_seed(0)
    )
    assert reduced_sample.names[0] == "s13"
    assert len(reduced_sample.names) == 3
    assert len(rejected_names) == 17
    np.testing.assert_array_equal(reduced_sample.values[..., 0], values[..., 13].astype(np.float32))
