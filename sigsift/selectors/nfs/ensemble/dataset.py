"""The ensemble's training data: a normalized sample on the training device, and its losses."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from sigsift.batches import Values, WindowSample
from sigsift.selectors.nfs.ensemble.folds import NO_FOLD, assign_folds
from sigsift.selectors.nfs.preprocessing import compress_tails, fill_gaps, fit_robust_scale

PADDING_STEPS = 4
"""Copies of the first step that precede each window: the maximum lag of the widest filter."""

_FIT_VALUES_PER_SIGNAL = 2**14
"""A signal's median and spread come from about this many values, since a median is slow."""

_VALUES_PER_CHUNK = 2**22
"""Signals are normalized in chunks of this size, 16 MiB of float32, to limit the temporaries."""

_MIN_STANDARD_DEVIATION = 1e-12
"""Prevents a division by zero for a constant signal."""


@dataclass(frozen=True)
class EnsembleDataset:
    """Standardized windows with their targets, sampling weights and folds."""

    names: tuple[str, ...]
    values: Tensor
    """(signals, windows, PADDING_STEPS + steps)."""
    difference_scales: Tensor
    """(signals,): the root mean square of the difference between consecutive steps."""
    targets: Tensor
    sampling_weights: Tensor
    """(windows,): relative probabilities under which all classes are equally frequent."""
    folds: Tensor
    """(windows,): the fold of each window, or NO_FOLD."""
    class_count: int
    """0 for a numeric target."""

    @classmethod
    def from_sample(cls, sample: WindowSample, device: torch.device) -> "EnsembleDataset":
        """Normalize `sample` on `device`, and drop its constant signals."""
        names, values, difference_scales = _load_varying_signals(sample, device)
        targets, sampling_weights = _prepare_targets(sample)
        folds = assign_folds(sample.groups, sample.targets, sampling_weights.numpy())
        return cls(
            names=names,
            values=values,
            difference_scales=difference_scales,
            targets=targets.to(device),
            sampling_weights=sampling_weights.to(device),
            folds=torch.from_numpy(folds).to(device),
            class_count=sample.class_count,
        )

    @property
    def signal_count(self) -> int:
        """The number of signals, none of which is constant."""
        return len(self.names)

    def select_signals(self, signal_indices: list[int]) -> "EnsembleDataset":
        """Return a dataset with only the given signals, in the given order."""
        return replace(
            self,
            names=tuple(self.names[index] for index in signal_indices),
            values=self.values[signal_indices],
            difference_scales=self.difference_scales[signal_indices],
        )

    def remove_folds(self) -> "EnsembleDataset":
        """Return a dataset in which no window is held out from any member."""
        return replace(self, folds=torch.full_like(self.folds, NO_FOLD))

    def sample_randomly(self, window_count: int, generator: torch.Generator) -> Tensor:
        """Return window indices, drawn independently by `sampling_weights` with replacement."""
        return torch.multinomial(
            self.sampling_weights, window_count, replacement=True, generator=generator
        )

    def sample_systematically(self, window_count: int, generator: torch.Generator) -> Tensor:
        """Return window indices in which each index occurs its expected number of times, ±1."""
        device = self.sampling_weights.device
        cumulative_weights = self.sampling_weights.double().cumsum(0)
        offset = torch.rand(1, generator=generator, device=device)
        quantiles = (offset + torch.arange(window_count, device=device)) / window_count
        return torch.searchsorted(cumulative_weights[:-1], quantiles * cumulative_weights[-1])

    def compute_loss(self, outputs: Tensor, window_indices: Tensor) -> Tensor:
        """Return the sum of the members' mean losses on (members, windows, classes or 1)."""
        targets = self.targets[window_indices].expand(len(outputs), -1).flatten()
        if self.class_count:
            total = functional.cross_entropy(outputs.flatten(0, 1), targets, reduction="sum")
        else:
            total = functional.mse_loss(outputs.flatten(), targets, reduction="sum")
        return total / len(window_indices)

    def compute_squared_error(self, outputs: Tensor, window_indices: Tensor) -> Tensor:
        """Return `compute_loss`, but with the Brier score in place of the cross-entropy.

        The Brier score is bounded, so a few confident mistakes cannot dominate it.
        """
        if not self.class_count:
            return self.compute_loss(outputs, window_indices)
        one_hot_targets = functional.one_hot(self.targets[window_indices], self.class_count)
        return (outputs.softmax(2) - one_hot_targets).square().sum() / len(window_indices)


def _load_varying_signals(
    sample: WindowSample, device: torch.device
) -> tuple[tuple[str, ...], Tensor, Tensor]:
    """Return the `names`, `values` and `difference_scales` of the non-constant signals."""
    window_count, window_length, signal_count = sample.values.shape
    values = torch.empty(signal_count, window_count, PADDING_STEPS + window_length, device=device)
    difference_scales = torch.empty(signal_count, device=device)
    names: list[str] = []
    signals_per_chunk = max(1, _VALUES_PER_CHUNK // (window_count * window_length))
    for start in range(0, signal_count, signals_per_chunk):
        chunk = slice(start, start + signals_per_chunk)
        normalized = _normalize_windows(sample.values[..., chunk], device)
        for name, signal in zip(sample.names[chunk], normalized, strict=True):
            if signal.any():
                values[len(names)] = signal
                difference_scales[len(names)] = signal.diff().square().mean().sqrt()
                names.append(name)
    return tuple(names), values[: len(names)], difference_scales[: len(names)]


def _normalize_windows(windows: Values, device: torch.device) -> Tensor:
    """Convert (windows, steps, signals) to the layout of `values`. Constant signals become 0."""
    values = torch.tensor(windows, device=device).permute(2, 0, 1).contiguous()
    has_gap = values.isnan().any(2)
    values[has_gap] = fill_gaps(values[has_gap][..., None])[..., 0]
    compressed = _compress_rows(values.flatten(1)).nan_to_num_()
    standardized = _standardize_rows(compressed).view_as(values)
    return functional.pad(standardized, (PADDING_STEPS, 0), mode="replicate")


def _compress_rows(rows: Tensor) -> Tensor:
    # An odd stride visits every step of a window whose length is a power of two.
    stride = (rows.shape[1] // _FIT_VALUES_PER_SIGNAL) | 1
    median, spread = fit_robust_scale(rows[:, ::stride].T, default_spread=2.0)
    return compress_tails(rows, median[:, None], spread[:, None])


def _standardize_rows(rows: Tensor) -> Tensor:
    centered = rows - rows.mean(1, keepdim=True)
    deviation = centered.square().mean(1, keepdim=True).sqrt()
    return centered / deviation.clamp(min=_MIN_STANDARD_DEVIATION)


def _prepare_targets(sample: WindowSample) -> tuple[Tensor, Tensor]:
    """Return the `targets` and the `sampling_weights`, on the CPU."""
    targets = torch.tensor(sample.targets, dtype=torch.float64)
    if sample.class_count:
        classes = targets.long()
        return classes, 1 / classes.bincount()[classes]
    standardized = _standardize_rows(_compress_rows(targets[None]))[0]
    return standardized.float(), torch.ones(len(sample))
