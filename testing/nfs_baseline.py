"""One NFS ensemble member built from torch's own layers, with a grouped convolution per width.

It is the benchmarks' baseline for speed and the tests' oracle for gradients.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sigsift.selectors.nfs.ensemble.network import (
    BATCH_NORM_EPSILON,
    HIDDEN_SIZE,
    EnsembleNetwork,
    TrainingBatch,
)
from sigsift.selectors.nfs.ensemble.weights import Weights

FILTER_WIDTHS = (2, 3, 4, 5)


class BaselineNetwork(nn.Module):
    """The baseline classifier. Without `pooling`, its LSTM reads every step, as in the paper."""

    def __init__(
        self, signal_count: int, class_count: int, pooling: Tensor | None, penalty: float
    ) -> None:
        super().__init__()
        feature_count = signal_count * len(FILTER_WIDTHS)
        self.pooling = pooling
        self.penalty = penalty
        self.filters = nn.ModuleList(
            nn.Conv1d(signal_count, signal_count, width, groups=signal_count)
            for width in FILTER_WIDTHS
        )
        self.norm = nn.BatchNorm1d(feature_count, eps=BATCH_NORM_EPSILON, track_running_stats=False)
        self.mixing = nn.Linear(feature_count, HIDDEN_SIZE)
        self.lstm = nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE, batch_first=True)
        self.output = nn.Linear(HIDDEN_SIZE, class_count)

    def forward(self, values: Tensor, mask: Tensor, classes: Tensor) -> Tensor:
        """Return the penalized loss on `values` (windows, signals, steps) under a dropout mask."""
        responses = [
            convolution(values[..., max(FILTER_WIDTHS) - width :])
            for width, convolution in zip(FILTER_WIDTHS, self.filters, strict=True)
        ]
        features = torch.stack(responses, dim=2).flatten(1, 2).relu()
        if self.pooling is not None:
            features = features @ self.pooling.T
        feature_mask = mask.repeat_interleave(len(FILTER_WIDTHS), dim=1)
        features = self.norm(features) * feature_mask[..., None]
        hidden_states, _ = self.lstm(self.mixing(features.mT).relu())
        loss = functional.cross_entropy(self.output(hidden_states[:, -1]), classes)
        scale_norms = self.norm.weight.view(-1, len(FILTER_WIDTHS)).norm(dim=1)
        return loss + self.penalty * scale_norms.sum()


def compute_baseline_gradients(
    network: EnsembleNetwork, weights: Weights, batch: TrainingBatch, penalty: float
) -> Weights:
    """Return each weight's gradient through one baseline per member, in float64 on the CPU."""
    dataset = network.dataset
    pooling = network.temporal_cnn.pooling.double().cpu()
    baseline = BaselineNetwork(dataset.signal_count, dataset.class_count, pooling, penalty)
    values = dataset.values[:, batch.window_indices].transpose(0, 1).double().cpu()
    classes = dataset.targets[batch.window_indices].cpu()
    losses = []
    for member, mask in enumerate(batch.mask.cpu()):
        parameters = _convert_weights(network, weights, member)
        inputs = (values, mask.flatten(1).T, classes)
        losses.append(torch.func.functional_call(baseline, parameters, inputs))
    gradients = torch.autograd.grad(sum(losses), list(weights.values()))
    return dict(zip(weights, gradients, strict=True))


def _convert_weights(network: EnsembleNetwork, weights: Weights, member: int) -> Weights:
    """Return one member's weights as the parameters of a `BaselineNetwork`, differentiably."""
    member_weights = {name: weight[member].double().cpu() for name, weight in weights.items()}
    kernels = network.temporal_cnn.compute_kernels(weights["filters"][member, None]).double().cpu()
    parameters = {
        "norm.weight": member_weights["scales"].flatten(),
        "norm.bias": torch.zeros_like(member_weights["scales"]).flatten(),
        "mixing.weight": member_weights["mixing"].flatten(0, 1).T,
        "mixing.bias": member_weights["mixing_bias"][0],
        "lstm.weight_ih_l0": member_weights["lstm_input"].T,
        "lstm.weight_hh_l0": member_weights["lstm_hidden"].T,
        "lstm.bias_ih_l0": member_weights["lstm_bias"][0],
        "lstm.bias_hh_l0": torch.zeros_like(member_weights["lstm_bias"][0]),
        "output.weight": member_weights["output"].T,
        "output.bias": member_weights["output_bias"][0],
    }
    for index, width in enumerate(FILTER_WIDTHS):
        parameters[f"filters.{index}.weight"] = kernels[:, index, None, :width].flip(2)
        parameters[f"filters.{index}.bias"] = kernels[:, index, -1]
    return parameters
