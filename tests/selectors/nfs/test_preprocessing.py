"""The `Normalizer` layer."""

import numpy as np
import pytest
import torch

from sigsift.selectors.nfs.preprocessing import Normalizer
from tests.selectors.nfs.samples import make_random_windows


def test_normalized_signals_are_standard_regardless_of_their_units():
    signal = make_random_windows(1).astype(np.float32)
    values = np.concatenate([signal, 5e4 + 1e3 * signal], axis=2)
    normalized = Normalizer(values)(torch.tensor(values)).numpy()
    np.testing.assert_allclose(normalized[..., 0], normalized[..., 1], atol=1e-3)
    assert (normalized.mean(), normalized.std()) == pytest.approx((0, 1), abs=1e-3)


def test_flag_set_in_one_window_of_a_large_sample_is_preserved():
    values = np.zeros((2**15, 32, 2), np.float32)
    values[1, 5, 0] = 1
    assert Normalizer(values)(torch.tensor(values[1:2]))[0, 5, 0] > 0.5
