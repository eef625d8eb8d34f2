import numpy as np
import pytest
import torch

from sigsift.selectors.evaluation import agnos

CLUSTERS = [0] * 6 + [1] * 4 + [2] * 3
"""The source of each of 13 correlated signals."""


@pytest.mark.parametrize("independent_count", [5, 40])
def test_one_signal_of_each_cluster_ranks_first_and_constant_signals_last(independent_count):
    rng = np.random.default_rng(5)
    clustered = rng.standard_normal((500, 4, 3))[..., CLUSTERS] + rng.normal(0, 0.2, (500, 4, 13))
    independent = rng.standard_normal((500, 4, independent_count + 2))
    windows = np.concatenate([clustered, independent], axis=2)
    windows *= 10 ** rng.uniform(-3, 3, windows.shape[2])
    windows[rng.random(windows.shape) < 0.02] = np.nan
    windows[0, 0] = 3e38
    windows[..., -2] = 7
    windows[..., -1] = np.nan

    ranking = agnos.rank_signals(windows.astype(np.float32), seed=0)

    assert sorted(CLUSTERS[signal] for signal in ranking[:3]) == [0, 1, 2]
    assert ranking[-2:] == [independent_count + 13, independent_count + 14]


def test_constant_signals_keep_their_order():
    assert agnos.rank_signals(np.ones((9, 2, 3), np.float32), seed=0) == [0, 1, 2]


def test_gradients_match_autograd():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((7, 5))
    is_present = rng.random((7, 5)) < 0.8
    gates = rng.random(5)
    encoder, decoder = rng.standard_normal((2, 5, 3))
    penalty = 0.3

    gradients = agnos.compute_gradients(rows, is_present, gates, encoder, decoder, penalty)

    tensors = [torch.tensor(array, requires_grad=True) for array in (gates, encoder, decoder)]
    gate_tensor, encoder_tensor, decoder_tensor = tensors
    inputs = torch.tensor(rows)
    errors = ((inputs * gate_tensor) @ encoder_tensor).tanh() @ decoder_tensor.T - inputs
    squared_error = errors[torch.tensor(is_present)].square().sum() / len(rows)
    decay = agnos.WEIGHT_DECAY * (encoder_tensor.square().sum() + decoder_tensor.square().sum())
    loss = squared_error / 2 + penalty * gate_tensor.abs().sum() + decay / 2
    loss.backward()
    for gradient, tensor in zip(gradients, tensors, strict=True):
        np.testing.assert_allclose(gradient, tensor.grad)
