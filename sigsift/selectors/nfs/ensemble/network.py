"""The ensemble's forward pass: filter each signal, scale its features, mix them, and predict.

Every operation covers all signals and all members at once.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.folds import FOLD_COUNT
from sigsift.selectors.nfs.ensemble.lstm import create_lstm_weights, run_lstm
from sigsift.selectors.nfs.ensemble.temporal_cnn import FILTER_COUNT, TemporalCnn, create_filters
from sigsift.selectors.nfs.ensemble.weights import Weights, create_linear_weights, sample_normal

HIDDEN_SIZE = 32
"""The channels of the mixing layer and of the LSTM, as in the paper."""

BATCH_NORM_EPSILON = 1e-3
"""Added to the variance, which limits the amplification of a filter that is rarely active."""

DROPOUT_PROBABILITY = 0.2
"""The probability that a signal is masked in a window. It favors signals that are useful alone."""


class TrainingBatch(NamedTuple):
    """The windows of one step, which all members share, and each member's input mask."""

    window_indices: Tensor
    mask: Tensor
    """(members, signals, 1, 1, windows): 0 where the signal is masked, and otherwise 1."""


class EnsembleNetwork:
    """Computes the forward pass on one dataset, with weights that the caller owns."""

    def __init__(self, dataset: EnsembleDataset) -> None:
        self.dataset = dataset
        self.device = dataset.values.device
        self.temporal_cnn = TemporalCnn(dataset)

    def create_weights(self, member_count: int, generator: torch.Generator) -> Weights:
        """Return random initial weights, which differ between members."""
        signal_count = self.dataset.signal_count
        output_size = self.dataset.class_count or 1
        mixing = sample_normal((member_count, signal_count, FILTER_COUNT, HIDDEN_SIZE), generator)
        weights = {
            "filters": create_filters(member_count, signal_count, generator),
            "scales": torch.full((member_count, signal_count, FILTER_COUNT), signal_count**-0.5),
            "mixing": functional.normalize(mixing, dim=3),
            "mixing_bias": torch.zeros(member_count, 1, HIDDEN_SIZE),
            **create_lstm_weights(member_count, HIDDEN_SIZE, generator),
            "output": create_linear_weights(member_count, HIDDEN_SIZE, output_size, generator),
            "output_bias": torch.zeros(member_count, 1, output_size),
        }
        return {name: weight.to(self.device) for name, weight in weights.items()}

    def create_batch(
        self, window_indices: Tensor, member_count: int, generator: torch.Generator
    ) -> TrainingBatch:
        """Return a batch with dropout, in which each member's held-out fold is wholly masked."""
        member_indices = torch.arange(member_count, device=self.device).view(-1, 1, 1, 1, 1)
        is_held_out = self.dataset.folds[window_indices] == member_indices % FOLD_COUNT
        mask = self.sample_dropout_mask(member_count, len(window_indices), generator)
        return TrainingBatch(window_indices, mask.masked_fill_(is_held_out, 0))

    def sample_dropout_mask(
        self, member_count: int, window_count: int, generator: torch.Generator
    ) -> Tensor:
        """Return a `TrainingBatch.mask` in which signals are masked at random."""
        shape = (member_count, self.dataset.signal_count, 1, 1, window_count)
        mask = torch.empty(shape, device=self.device)
        return mask.bernoulli_(1 - DROPOUT_PROBABILITY, generator=generator)

    def compute_loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        """Return the sum of the members' losses on `batch`, without the penalty."""
        features = self.compute_features(weights, batch.window_indices) * batch.mask
        return self.dataset.compute_loss(self.predict(weights, features), batch.window_indices)

    def compute_features(self, weights: Weights, window_indices: Tensor) -> Tensor:
        """Return the normalized and scaled responses: (members, signals, filters, spans, windows).

        The batch normalization has no shift, since the mixing layer's bias makes one redundant.
        """
        responses = self.temporal_cnn.forward(weights["filters"], window_indices)
        scales = weights["scales"].flatten()
        features = functional.batch_norm(
            responses.reshape(1, len(scales), -1),
            running_mean=None,
            running_var=None,
            weight=scales,
            training=True,
            eps=BATCH_NORM_EPSILON,
        )
        return features.view(responses.shape)

    def predict(self, weights: Weights, features: Tensor) -> Tensor:
        """Return logits or the standardized target, as (members, windows, classes or 1)."""
        channels = features.flatten(3).flatten(1, 2).mT
        mixed = torch.baddbmm(weights["mixing_bias"], channels, weights["mixing"].flatten(1, 2))
        sequence = torch.unflatten(mixed.relu(), 1, features.shape[3:])
        return torch.baddbmm(weights["output_bias"], run_lstm(weights, sequence), weights["output"])
