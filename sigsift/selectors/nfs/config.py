"""The user's settings for NFS. This module does not import torch."""

from dataclasses import dataclass
from typing import Literal, get_args

Device = Literal["auto", "cpu", "cuda"]
Preset = Literal["default", "paper"]
Model = Literal["lstm", "resnet", "mcnn", "mcdcnn", "tlenet", "transformer"]


@dataclass(frozen=True)
class NfsConfig:
    """The `[nfs]` section of the config."""

    device: Device = "auto"
    """The training device. "auto" uses a GPU if torch finds one, and otherwise the CPU."""
    seed: int = 0
    """Seeds the initial weights and the batches. On a CPU, equal inputs give equal rankings."""
    members: int | None = None
    """The number of networks in the ensemble. The default depends on the device."""
    steps: int | None = None
    """The number of training steps in one study. The default depends on the device."""
    preset: Preset = "default"
    """`paper` ranks with one network and the paper's settings instead of the ensemble."""
    model: Model = "lstm"
    """The downstream model of `export`, `evaluate` and the paper preset, not of the ensemble."""
    epochs: int | None = None
    """Training epochs of `model`. The default is about 1,000 steps, or 100 epochs for "paper"."""

    def __post_init__(self) -> None:
        _check_choice("device", self.device, get_args(Device))
        _check_choice("preset", self.preset, get_args(Preset))
        _check_choice("model", self.model, get_args(Model))
        if not 0 <= self.seed < 2**63:
            raise ValueError(f"seed must be from 0 to 2^63 - 1, not {self.seed}")
        _check_positive("members", self.members)
        _check_positive("steps", self.steps)
        _check_positive("epochs", self.epochs)


def _check_choice(key: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f'{key} must be one of {", ".join(choices)}, not "{value}"')


def _check_positive(key: str, value: int | None) -> None:
    if value is not None and value < 1:
        raise ValueError(f"{key} must be at least 1, not {value}")
