"""Normalization and window sampling in `EnsembleDataset`."""

import numpy as np
import pytest
import torch

from sigsift.selectors.nfs.ensemble.dataset import PADDING_STEPS, EnsembleDataset
from tests.selectors.nfs.samples import make_random_windows, make_sample


def make_dataset(values, targets=None, class_count=0):
    if targets is None:
        targets = np.arange(len(values))
    return EnsembleDataset.from_sample(
        make_sample(values, targets, class_count), torch.device("cpu")
    )


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e9, 0), (3, -1000)])
def test_values_are_invariant_to_gain_and_offset(gain, offset):
    values = make_random_windows(3)
    rescaled = make_dataset(gain * values + offset).values
    torch.testing.assert_close(rescaled, make_dataset(values).values, rtol=0, atol=1e-3)


def test_gaps_are_forward_filled_and_leading_gaps_are_back_filled():
    with_gaps = make_random_windows(1, window_length=5)
    filled = with_gaps.copy()
    with_gaps[0, :, 0] = [np.nan, 1, np.nan, 2, np.nan]
    filled[0, :, 0] = [1, 1, 1, 2, 2]
    assert torch.equal(make_dataset(with_gaps).values, make_dataset(filled).values)


def test_outlier_does_not_shrink_the_other_values():
    values = make_random_windows(1)
    values[0, 0, 0] = 1e30
    assert make_dataset(values).values[0, 1:, PADDING_STEPS:].std() > 0.9


def test_flag_that_is_set_once_is_not_dropped_as_constant():
    values = np.zeros((4000, 16, 2))
    values[7, 3, 1] = 1
    assert make_dataset(values).names == ("s1",)


def test_systematic_sample_has_each_window_its_expected_number_of_times():
    dataset = make_dataset(
        make_random_windows(1, window_count=12), [0] * 10 + [1] * 2, class_count=2
    )
    indices = dataset.sample_systematically(40, torch.Generator().manual_seed(0))
    assert indices.bincount().tolist() == [2] * 10 + [10] * 2


def test_random_sample_has_equally_frequent_classes():
    dataset = make_dataset(make_random_windows(1), [0] * 390 + [1] * 8 + [2] * 2, class_count=3)
    indices = dataset.sample_randomly(9000, torch.Generator().manual_seed(0))
    assert dataset.targets[indices].bincount().tolist() == pytest.approx([3000] * 3, rel=0.05)
