"""The amount of work in one NFS run. This module does not import torch."""

from dataclasses import dataclass, replace

from sigsift.selectors.nfs.config import NfsConfig


@dataclass(frozen=True)
class TrainingBudget:
    """Limits on training. They count steps, not seconds, so no result depends on the clock."""

    member_count: int
    step_count: int
    """Training steps: a third for fine-tuning on all signals, and the rest for pruning."""
    max_signal_count: int
    """The ensemble's maximum input width. The prefilter reduces a wider sample to it."""
    max_prefilter_value_count: int
    """The number of input values that the prefilter may train on before it first prunes."""

    @classmethod
    def from_config(cls, device: str, config: NfsConfig, fraction: float = 1.0) -> "TrainingBudget":
        """Return the device's defaults overridden by `config`, with `fraction` of the steps."""
        default = _DEFAULT_BUDGETS[device]
        step_count = config.steps or default.step_count
        return replace(
            default,
            member_count=config.members or default.member_count,
            step_count=max(int(fraction * step_count), 1),
        )


_DEFAULT_BUDGETS = {
    "cpu": TrainingBudget(
        member_count=3, step_count=900, max_signal_count=128, max_prefilter_value_count=2**29
    ),
    "cuda": TrainingBudget(
        member_count=16, step_count=1500, max_signal_count=256, max_prefilter_value_count=2**33
    ),
}
"""Ranking quality against study time, for each device. The CPU has one member for each fold."""
