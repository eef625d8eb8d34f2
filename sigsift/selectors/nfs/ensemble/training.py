"""Trains the ensemble with Adam, under a group-lasso penalty on each signal's scales."""

import torch
from torch import Tensor

from sigsift.errors import SigsiftError
from sigsift.selectors.nfs.ensemble.cuda_graph import CudaGraphRunner
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork, TrainingBatch
from sigsift.selectors.nfs.ensemble.weights import Weights, compute_scale_norms

WINDOWS_PER_BATCH = 64
"""Balances the noise of the gradient against the time of a step."""

_MAX_LEARNING_RATE = 0.02
"""High for Adam, because a pruning round has only tens of steps."""

_MAX_SIGNALS_AT_FULL_RATE = 64
"""Above this, the rate falls as the initial scales do. The full rate would bury them in noise."""

_WARMUP_STEPS = 5
"""The learning rate rises over these steps, while Adam's moment estimates are still poor."""

_TOTAL_PENALTY = 0.1
"""Divided by the signal count, so that the penalty on each signal rises as signals are pruned."""

_MAX_PENALTY_DIVISOR = 32
"""Keeps the penalty on each signal from vanishing in a wide sample."""

# Adam's beta1, beta2 and epsilon. beta2 is below the usual 0.999 because runs are short.
_FIRST_MOMENT_DECAY = 0.9
_SECOND_MOMENT_DECAY = 0.99
_ADAM_EPSILON = 1e-8


class Trainer:
    """Runs Adam on a copy of the weights, stored in one vector so that an update is few kernels."""

    def __init__(
        self, network: EnsembleNetwork, weights: Weights, generator: torch.Generator
    ) -> None:
        self._network = network
        self._generator = generator
        self._flat_weights = torch.cat([weight.flatten() for weight in weights.values()])
        self._first_moment = torch.zeros_like(self._flat_weights)
        self._second_moment = torch.zeros_like(self._flat_weights)
        self._graph_runner = CudaGraphRunner()
        views = torch.split(self._flat_weights, [weight.numel() for weight in weights.values()])
        self.weights = {
            name: view.view(weight.shape).requires_grad_()
            for (name, weight), view in zip(weights.items(), views, strict=True)
        }
        self.penalty = _TOTAL_PENALTY / min(network.dataset.signal_count, _MAX_PENALTY_DIVISOR)

    def step(self, window_indices: Tensor, learning_rate: Tensor) -> None:
        """Update the weights from one batch, without waiting for the GPU.

        Every call must pass the same number of windows.
        """
        member_count = len(self.weights["scales"])
        batch = self._network.create_batch(window_indices, member_count, self._generator)
        self._graph_runner.run(self._update_weights, window_indices, batch.mask, learning_rate)

    def compute_gradients(self, batch: TrainingBatch) -> Weights:
        """Return the gradient of the penalized loss with respect to each weight."""
        loss = self._network.compute_loss(self.weights, batch)
        loss = loss + self.penalty * compute_scale_norms(self.weights).sum()
        gradients = torch.autograd.grad(loss, list(self.weights.values()), materialize_grads=True)
        return dict(zip(self.weights, gradients, strict=True))

    def _update_weights(self, window_indices: Tensor, mask: Tensor, learning_rate: Tensor) -> None:
        gradients = self.compute_gradients(TrainingBatch(window_indices, mask))
        flat_gradient = torch.cat([gradient.flatten() for gradient in gradients.values()])
        with torch.no_grad():
            self._first_moment.lerp_(flat_gradient, 1 - _FIRST_MOMENT_DECAY)
            self._second_moment.lerp_(flat_gradient.square(), 1 - _SECOND_MOMENT_DECAY)
            denominator = self._second_moment.sqrt().add_(_ADAM_EPSILON)
            self._flat_weights.addcdiv_(self._first_moment * learning_rate, denominator, value=-1)
            # Without a fixed norm, the mixing weights could grow to offset the shrinking scales.
            mixing = self.weights["mixing"]
            mixing.div_(mixing.norm(dim=3, keepdim=True))


def train_ensemble(
    network: EnsembleNetwork, weights: Weights, step_count: int, generator: torch.Generator
) -> Weights:
    """Return a copy of `weights` trained for `step_count` steps, and for at least one.

    Raises SigsiftError if the loss becomes NaN.
    """
    step_count = max(1, step_count)
    trainer = Trainer(network, weights, generator)
    all_indices = network.dataset.sample_randomly(step_count * WINDOWS_PER_BATCH, generator)
    batches = all_indices.view(step_count, WINDOWS_PER_BATCH)
    rates = _compute_learning_rates(step_count, network.dataset.signal_count).to(network.device)
    for window_indices, learning_rate in zip(batches, rates, strict=True):
        trainer.step(window_indices, learning_rate)
    if not all(weight.isfinite().all() for weight in trainer.weights.values()):
        raise SigsiftError(
            "NFS: the training loss became NaN, so this study has no ranking. "
            "Check that every target is a finite number."
        )
    return {name: weight.detach() for name, weight in trainer.weights.items()}


def _compute_learning_rates(step_count: int, signal_count: int) -> Tensor:
    """Return each step's rate, with Adam's bias correction included.

    The rate warms up, stays constant, and decays linearly over the second half.
    """
    step_numbers = torch.arange(1, step_count + 1)
    warmup = step_numbers / _WARMUP_STEPS
    decay = 2 * (1 - step_numbers / (step_count + 1))
    schedule = torch.minimum(warmup, decay).clamp(max=1)
    first_moment_bias = 1 - _FIRST_MOMENT_DECAY**step_numbers
    second_moment_bias = 1 - _SECOND_MOMENT_DECAY**step_numbers
    bias_correction = torch.sqrt(second_moment_bias) / first_moment_bias
    width_factor = min(1, _MAX_SIGNALS_AT_FULL_RATE**0.5 * signal_count**-0.5)
    return (schedule * bias_correction).mul_(_MAX_LEARNING_RATE * width_factor)
