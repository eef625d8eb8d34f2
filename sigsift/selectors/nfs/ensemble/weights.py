"""The ensemble's weights: named tensors whose first axis is the member."""

from typing import TypeAlias

import torch
from torch import Tensor

Weights: TypeAlias = dict[str, Tensor]
"""The names are stored in checkpoints."""

PER_SIGNAL_WEIGHTS = ("filters", "scales", "mixing")
"""The names of the weights whose second axis is the signal."""


def select_signal_weights(weights: Weights, signal_indices: list[int]) -> Weights:
    """Return the weights of the same networks with only the given signals as inputs."""
    return weights | {name: weights[name][:, signal_indices] for name in PER_SIGNAL_WEIGHTS}


def compute_scale_norms(weights: Weights) -> Tensor:
    """Return the L2 norm of each signal's batch-norm scales, as (members, signals)."""
    return torch.linalg.vector_norm(weights["scales"], dim=2)


def sample_normal(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Return standard normal values on the generator's device."""
    return torch.randn(shape, generator=generator, device=generator.device)


def create_linear_weights(
    member_count: int, input_size: int, output_size: int, generator: torch.Generator
) -> Tensor:
    """Return a linear layer's initial weights (LeCun normal), as (members, inputs, outputs)."""
    weights = sample_normal((member_count, input_size, output_size), generator)
    return weights.mul_(input_size**-0.5)
