"""Trains one reference model on a sample, and ranks the signals by its batch-norm scales."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from math import ceil, inf

import torch
from torch import Tensor
from torch.nn import functional

from sigsift.batches import WindowSample
from sigsift.errors import SigsiftError
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.reference.predictor import Predictor
from sigsift.selectors.nfs.reference.presets import DEFAULT_STEP_COUNT, PRESETS
from sigsift.selectors.nfs.threads import use_one_thread

_MAX_LEARNING_RATE = 0.003
"""Balances convergence in about 1,000 steps against stability, for all six models."""

_WARMUP_STEPS = 20
"""The learning rate rises over these steps, while Adam's moment estimates are still poor."""


@dataclass(frozen=True)
class FittedModel:
    """A trained predictor and its ranking of the signals."""

    predictor: Predictor
    ranking: list[str]
    """Best first, by the scales after the last epoch. Constant signals come last."""
    epoch_count: int


class WeightedDataset:
    """A normalized sample on the predictor's device. All classes have equal weight in the loss."""

    def __init__(self, predictor: Predictor, sample: WindowSample) -> None:
        self._predictor = predictor
        self._values = predictor.apply_in_batches(predictor.normalizer, sample.values)
        targets = torch.tensor(sample.targets, device=self._values.device)
        if sample.class_count:
            self._targets = targets.long()
            weights = self._targets.bincount()[self._targets].reciprocal()
            self._weights = weights / weights.mean()
        else:
            self._targets = ((targets - predictor.target_mean) / predictor.target_scale).float()
            self._weights = torch.ones_like(self._targets)

    def compute_batch_loss(self, window_indices: Tensor) -> Tensor:
        """Return the weighted mean loss on the given windows."""
        outputs = self._predictor.compute_outputs(self._values[window_indices])
        targets = self._targets[window_indices]
        if self._predictor.class_count:
            losses = functional.cross_entropy(outputs, targets, reduction="none")
        else:
            losses = (outputs[:, 0] - targets).square()
        return (losses * self._weights[window_indices]).mean()

    @torch.no_grad()
    def compute_mean_loss(self) -> float:
        """Return the weighted mean loss on all windows."""
        window_count = len(self._values)
        batches = torch.split(torch.arange(window_count), self._predictor.max_batch_size)
        total = sum(self.compute_batch_loss(batch) * len(batch) for batch in batches)
        return float(total) / window_count


def fit_reference_model(
    sample: WindowSample, config: NfsConfig, device: str, validation: WindowSample | None = None
) -> FittedModel:
    """Train a new predictor on `sample`, leaving the state of torch's CPU generator unchanged.

    With `validation`, the predictor has the weights of the epoch with the lowest loss on it.
    Raises SigsiftError if the loss becomes NaN.
    """
    thread_limit = use_one_thread() if config.model == "lstm" else nullcontext()
    use_differences = PRESETS[config.preset].use_differences
    with thread_limit, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        predictor = Predictor(sample, config.model, use_differences).to(device)
        epoch_count, best_weights = _train_predictor(predictor, sample, config, validation)
    is_varying = predictor.normalizer.gain > 0
    importances = predictor.head.compute_importances().where(is_varying, -1)
    order = importances.argsort(descending=True, stable=True).tolist()
    if best_weights:
        predictor.load_state_dict(best_weights)
    return FittedModel(predictor.eval(), [sample.names[index] for index in order], epoch_count)


def _train_predictor(
    predictor: Predictor, sample: WindowSample, config: NfsConfig, validation: WindowSample | None
) -> tuple[int, dict[str, Tensor]]:
    """Run Adam. Return the epoch count, and the best weights on `validation` or else {}."""
    preset = PRESETS[config.preset]
    training_set = WeightedDataset(predictor, sample)
    validation_set = WeightedDataset(predictor, validation) if validation else None
    batch_count = ceil(len(sample) / min(preset.batch_size, predictor.max_batch_size))
    epoch_count = config.epochs or preset.epoch_count or ceil(DEFAULT_STEP_COUNT / batch_count)
    optimizer = torch.optim.Adam(predictor.parameters(), _MAX_LEARNING_RATE, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, partial(_get_rate_factor, step_count=epoch_count * batch_count)
    )
    best_loss = inf
    best_weights = {}
    for _ in range(epoch_count):
        predictor.train()
        for window_indices in torch.randperm(len(sample)).tensor_split(batch_count):
            optimizer.zero_grad()
            loss = training_set.compute_batch_loss(window_indices)
            torch.autograd.backward(loss + preset.compute_penalty(predictor))
            optimizer.step()
            scheduler.step()
        predictor.eval()
        _check_finite(predictor)
        validation_loss = validation_set.compute_mean_loss() if validation_set else inf
        if validation_loss < best_loss:
            best_loss = validation_loss
            best_weights = deepcopy(predictor.state_dict())
    return epoch_count, best_weights


def _get_rate_factor(step_index: int, step_count: int) -> float:
    """Warm up, stay at 1, and decay linearly to 0 over the second half."""
    warmup = (step_index + 1) / _WARMUP_STEPS
    decay = 2 * (1 - step_index / step_count)
    return min(warmup, 1, decay)


def _check_finite(predictor: Predictor) -> None:
    if not all(weight.isfinite().all() for weight in predictor.parameters()):
        raise SigsiftError(
            "NFS: the training loss became NaN, so there is no model. "
            "Check that every target is a finite number."
        )
