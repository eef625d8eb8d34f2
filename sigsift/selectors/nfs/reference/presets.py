"""The reference model's training hyperparameters for each value of `nfs.preset`."""

from dataclasses import dataclass

from torch import Tensor

from sigsift.selectors.nfs.config import Preset
from sigsift.selectors.nfs.reference.downstream import Lstm
from sigsift.selectors.nfs.reference.predictor import Predictor

DEFAULT_STEP_COUNT = 1000
"""Training steps when no epoch count is set, so that the time does not grow with the sample."""


@dataclass(frozen=True)
class TrainingPreset:
    """One set of hyperparameters."""

    batch_size: int
    epoch_count: int | None
    """None for the number of epochs that gives about DEFAULT_STEP_COUNT steps."""
    scale_penalty: float
    """The coefficient of the L1 penalty on the batch-norm scales: the paper's gamma."""
    weight_penalty: float
    """The coefficient of L2 on the filters, L1 on the aggregator, and both on an LSTM's input."""
    use_differences: bool
    """Whether the head is a `DifferenceHead`."""

    def compute_penalty(self, predictor: Predictor) -> Tensor:
        """Return the regularization term of the loss."""
        head = predictor.head
        weight_norm = head.filters.square().sum() + head.aggregator.weight.abs().sum()
        if isinstance(predictor.downstream, Lstm):
            input_weights = predictor.downstream.lstm.get_parameter("weight_ih_l0")
            weight_norm = weight_norm + input_weights.abs().sum() + input_weights.square().sum()
        scale_norm = head.compute_importances().sum()
        return self.scale_penalty * scale_norm + self.weight_penalty * weight_norm


PRESETS: dict[Preset, TrainingPreset] = {
    "default": TrainingPreset(
        batch_size=64,
        epoch_count=None,
        scale_penalty=0.001,
        weight_penalty=0.0001,
        use_differences=True,
    ),
    "paper": TrainingPreset(
        batch_size=128,
        epoch_count=100,
        scale_penalty=0.001,
        weight_penalty=0.01,
        use_differences=False,
    ),
}
