"""The ensemble's gradients, filter basis, penalty and CUDA graph."""

import pytest
import torch

from sigsift.selectors.nfs.ensemble.cuda_graph import CudaGraphRunner
from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.ensemble.training import Trainer, train_ensemble
from sigsift.selectors.nfs.ensemble.weights import compute_scale_norms
from testing.nfs_baseline import compute_baseline_gradients
from tests.selectors.nfs.samples import make_sample_with_cause, on_each_device, requires_gpu

MEMBER_COUNT = 3


def make_network(device):
    """Return a network on five signals, of which the second is the cause."""
    sample = make_sample_with_cause("b", class_count=3, steps=19)
    return EnsembleNetwork(EnsembleDataset.from_sample(sample, torch.device(device)))


def train_from_scratch(network, step_count):
    generator = torch.Generator(network.device).manual_seed(0)
    weights = network.create_weights(MEMBER_COUNT, generator)
    return train_ensemble(network, weights, step_count, generator)


@on_each_device
def test_gradients_of_each_member_equal_those_of_the_baseline(device):
    network = make_network(device)
    generator = torch.Generator(device).manual_seed(1)
    trainer = Trainer(network, train_from_scratch(network, step_count=10), generator)
    window_indices = network.dataset.sample_randomly(32, generator)
    batch = network.create_batch(window_indices, MEMBER_COUNT, generator)
    expected = compute_baseline_gradients(network, trainer.weights, batch, trainer.penalty)
    torch.testing.assert_close(trainer.compute_gradients(batch), expected, rtol=1e-3, atol=1e-5)


def test_kernel_is_the_level_plus_scaled_differences_up_to_the_filter_width():
    network = make_network("cpu")
    kernels = network.temporal_cnn.compute_kernels(torch.ones(1, 5, 4, 6))[0]
    gain = 1 / float(network.dataset.difference_scales[0])
    assert kernels[0].tolist() == pytest.approx([1 + gain, -gain, 0, 0, 0, 1], abs=1e-5)
    assert kernels[3].tolist() == pytest.approx([1 + gain, 0, 0, 0, -gain, 1], abs=1e-5)


def test_penalty_shrinks_the_scales_of_irrelevant_signals_and_mixing_keeps_unit_norm():
    weights = train_from_scratch(make_network("cpu"), step_count=120)
    norms = compute_scale_norms(weights)
    assert (norms[:, [0, 2, 3, 4]] < 0.2 * norms[:, [1]]).all()
    torch.testing.assert_close(weights["mixing"].norm(dim=3), torch.ones(MEMBER_COUNT, 5, 4))


@requires_gpu
def test_graph_replay_gives_the_same_weights_as_direct_calls(monkeypatch):
    network = make_network("cuda")
    replayed = train_from_scratch(network, step_count=20)
    monkeypatch.setattr(
        CudaGraphRunner, "run", lambda _, function, *arguments: function(*arguments)
    )
    direct = train_from_scratch(network, step_count=20)
    torch.testing.assert_close(replayed, direct)
