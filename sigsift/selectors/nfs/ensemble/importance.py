"""Computes the importance of each signal to a trained ensemble."""

import torch
from torch import Tensor

from sigsift.selectors.nfs.ensemble.folds import FOLD_COUNT
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork, TrainingBatch
from sigsift.selectors.nfs.ensemble.weights import Weights, compute_scale_norms

_MAX_ABLATED_SIGNAL_COUNT = 20
"""Ablation costs a forward pass for each signal, so it starts when only this many remain."""

_ABLATION_WINDOW_COUNT = 768 * FOLD_COUNT
"""Balances the sampling noise of the held-out error against the time of a pass."""

_RIDGE_PENALTY = 0.01
"""Relative to a channel's variance. It keeps the covariance of duplicates positive definite."""

# These prevent a division by zero when no ablation raises the error, or a filter is never active.
_MIN_TOTAL_ERROR_INCREASE = 1e-12
_MIN_CHANNEL_SCALE = 1e-8


def compute_importances(
    network: EnsembleNetwork, weights: Weights, generator: torch.Generator
) -> Tensor:
    """Return each signal's importance, as (signals,). Higher is better.

    A signal's share of the scale norms identifies useless signals, but orders useful ones poorly.
    When few signals remain, its share of the error increase from ablating it is added. That
    share is negative for a signal that misleads the members on their held-out groups.
    """
    norms = compute_scale_norms(weights)
    scale_shares = (norms / norms.sum(1, keepdim=True)).mean(0)
    if len(scale_shares) > _MAX_ABLATED_SIGNAL_COUNT:
        return scale_shares
    order = scale_shares.argsort(descending=True, stable=True)
    increases = _measure_held_out_increases(network, weights, order, generator)
    total_increase = increases.clamp(min=0).sum().clamp(min=_MIN_TOTAL_ERROR_INCREASE)
    return scale_shares + increases / total_increase


def _measure_held_out_increases(
    network: EnsembleNetwork, weights: Weights, order: Tensor, generator: torch.Generator
) -> Tensor:
    """Return the error increase from ablating each signal, summed over members on their folds.

    An ablated signal is imputed from those before it in `order`. Features are normalized over all
    folds, as in training, because a single fold can have a different mean.
    """
    window_indices = network.dataset.sample_systematically(_ABLATION_WINDOW_COUNT, generator)
    increases = torch.zeros(len(order), device=network.device)
    for fold in range(min(FOLD_COUNT, len(weights["scales"]))):
        is_held_out = network.dataset.folds[window_indices] == fold
        held_out_count = int(is_held_out.sum())
        if not held_out_count:
            continue
        fold_weights = {name: weight[fold::FOLD_COUNT] for name, weight in weights.items()}
        features = network.compute_features(fold_weights, window_indices)
        imputed = impute_from_preceding(features[:, order])[..., is_held_out][:, order.argsort()]
        mask = network.sample_dropout_mask(len(features), held_out_count, generator)
        batch = TrainingBatch(window_indices[is_held_out], mask)
        increases += held_out_count * _measure_error_increases(
            network, fold_weights, batch, features=features[..., is_held_out], imputed=imputed
        )
    return increases


def impute_from_preceding(features: Tensor) -> Tensor:
    """Predict each signal's features by ridge regression on the signals that precede it.

    With this imputation, ablating the later of two duplicates costs nothing, and ablating the
    earlier one does. `features` is (members, signals, filters, ...) and centered.

    One Cholesky factor serves all regressions: it expresses each channel as a weighted sum of the
    innovations (the parts that earlier channels do not explain) of the channels up to it.
    """
    member_count, signal_count, filter_count = features.shape[:3]
    channel_count = signal_count * filter_count
    channels = features.reshape(member_count, channel_count, -1)
    scales = channels.square().mean(2, keepdim=True).sqrt() + _MIN_CHANNEL_SCALE
    standardized = channels / scales
    covariance = standardized @ standardized.mT / standardized.shape[2]
    ridge = _RIDGE_PENALTY * torch.eye(channel_count, device=features.device)
    factor = torch.linalg.cholesky(covariance + ridge)
    innovations = torch.linalg.solve_triangular(factor, standardized, upper=False)
    signal_ids = torch.arange(signal_count, device=features.device).repeat_interleave(filter_count)
    is_preceding = signal_ids[:, None] > signal_ids
    return ((factor * is_preceding) @ innovations * scales).view(features.shape)


def _measure_error_increases(
    network: EnsembleNetwork,
    weights: Weights,
    batch: TrainingBatch,
    features: Tensor,
    imputed: Tensor,
) -> Tensor:
    """Return the error increase from imputing each signal in turn, under the batch's dropout."""

    def compute_error(inputs: Tensor) -> Tensor:
        outputs = network.predict(weights, inputs)
        return network.dataset.compute_squared_error(outputs, batch.window_indices)

    features = features * batch.mask
    imputed = imputed * batch.mask
    errors = [
        compute_error(features.select_scatter(imputed[:, signal], dim=1, index=signal))
        for signal in range(features.shape[1])
    ]
    return torch.stack(errors) - compute_error(features)
