"""The assignment of folds, and their effect on training and on the ranking."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.fine_tuning import fine_tune
from tests.selectors.nfs.samples import make_random_windows, make_sample, make_sample_with_cause

CPU = torch.device("cpu")


def test_groups_are_not_split_and_a_class_in_three_groups_is_in_every_fold():
    is_rare = np.isin(np.arange(400), [0, 60, 120])
    sample = replace(
        make_sample(make_random_windows(1), is_rare, class_count=2), groups=np.arange(400) // 20
    )
    folds = EnsembleDataset.from_sample(sample, CPU).folds.numpy()
    assert (np.ptp(folds.reshape(20, 20), axis=1) == 0).all()
    assert sorted(folds[is_rare]) == [0, 1, 2]


def test_only_the_held_out_fold_of_each_member_is_masked():
    dataset = EnsembleDataset.from_sample(
        make_sample(make_random_windows(20, window_count=6), np.arange(6)), CPU
    )

    def get_window_visibility(dataset):
        generator = torch.Generator().manual_seed(0)
        batch = EnsembleNetwork(dataset).create_batch(torch.arange(6), 4, generator)
        return batch.mask.amax((1, 2, 3)).int().tolist()

    expected = [[0, 1, 1] * 2, [1, 0, 1] * 2, [1, 1, 0] * 2, [0, 1, 1] * 2]
    assert get_window_visibility(dataset) == expected
    assert get_window_visibility(dataset.remove_folds()) == [[1] * 6] * 4


def test_signals_that_only_identify_the_unit_rank_below_a_weak_cause():
    rng = np.random.default_rng(0)
    units = np.arange(600) // 25
    values = make_random_windows(5, window_count=600)
    values[..., :4] = rng.standard_normal((24, 1, 4))[units]
    targets = rng.standard_normal(24)[units] + 0.5 * values[..., 4].mean(1)
    sample = replace(make_sample(values, targets), groups=units)
    assert fine_tune(sample, NfsConfig("cpu", steps=150), {}).ranking[0] == "s4"


@pytest.mark.parametrize("group_count", [1, 2])
def test_cause_ranks_first_with_fewer_groups_than_folds(group_count):
    sample = replace(make_sample_with_cause("b", names="abc"), groups=np.arange(400) % group_count)
    assert fine_tune(sample, NfsConfig("cpu", steps=45), {}).ranking[0] == "b"
