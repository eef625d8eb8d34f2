"""The NFS head of the paper's Table V: a CNN for each signal, batch norm, an aggregating CNN."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# The sizes of Table V.
FILTER_WIDTHS = (2, 3, 4, 5)
CHANNEL_COUNT = 32

_RADIUS_STEPS = max(FILTER_WIDTHS) // 2
"""The steps that the widest filter reads on each side. Also the index of the center tap."""

_BATCH_NORM_EPSILON = 1e-3
"""Added to the variance, which limits the amplification of a filter that is rarely active."""

_MIN_DIFFERENCE_SCALE = 1e-3
"""Limits the amplification of the differences of a signal that is almost constant in a window."""

_MAX_SCALED_DIFFERENCE = 10.0
"""Limits the effect of one jump in an otherwise smooth signal."""


class NfsHead(nn.Module):
    """Maps (windows, steps, signals) to (windows, CHANNEL_COUNT, steps).

    The four filter widths are masks on the widest, so all convolutions are one batched product.
    """

    mask: Tensor
    """(filters, taps): whether a tap is within the filter's width."""

    def __init__(self, signal_count: int) -> None:
        super().__init__()
        offsets = torch.arange(-_RADIUS_STEPS, _RADIUS_STEPS + 1)
        widths = torch.tensor(FILTER_WIDTHS)[:, None]
        self.register_buffer("mask", (-((widths - 1) // 2) <= offsets) & (offsets <= widths // 2))
        uniform = 2 * torch.rand(signal_count, *self.mask.shape) - 1
        self.filters = nn.Parameter(uniform * self.mask * (3 / widths).sqrt())  # LeCun uniform.
        self.biases = nn.Parameter(torch.zeros(signal_count, len(FILTER_WIDTHS), 1))
        feature_count = signal_count * len(FILTER_WIDTHS)
        self.norm = nn.BatchNorm1d(feature_count, eps=_BATCH_NORM_EPSILON)
        self.aggregator = nn.Linear(feature_count, CHANNEL_COUNT)

    def forward(self, windows: Tensor) -> Tensor:
        taps = self.compute_taps(windows.permute(2, 0, 1)).flatten(2)
        responses = torch.baddbmm(self.biases, self.filters * self.mask, taps).relu()
        features = self.norm(responses.flatten(0, 1)[None])[0]
        aggregated = self.aggregator(features.T).relu()
        return torch.unflatten(aggregated, 0, (-1, windows.shape[1])).mT

    def compute_taps(self, series: Tensor) -> Tensor:
        """Return the filters' zero-padded inputs, as (signals, taps, windows, steps)."""
        return _stack_shifts(functional.pad(series, (_RADIUS_STEPS, _RADIUS_STEPS)))

    def compute_importances(self) -> Tensor:
        """Return the L1 norm of each signal's batch-norm scales, as (signals,)."""
        return self.norm.weight.abs().view(-1, len(FILTER_WIDTHS)).sum(1)


class DifferenceHead(NfsHead):
    """An `NfsHead` whose filters are learned on the level and on differences at unit scale.

    On raw steps, a slope that is small relative to the signal's range is learned very slowly.
    """

    difference_scales: Tensor
    """The root mean square of each signal's difference between consecutive steps."""

    def __init__(self, windows: Tensor) -> None:
        """Fit `difference_scales` to the normalized `windows`."""
        super().__init__(signal_count=windows.shape[2])
        scales = windows.diff(dim=1).square().mean((0, 1)).sqrt().clamp(min=_MIN_DIFFERENCE_SCALE)
        self.register_buffer("difference_scales", scales.view(-1, 1, 1, 1))
        # Two filters start on the level, with opposite signs, and two on the differences only.
        with torch.no_grad():
            self.filters[:, :2] *= 0.1
            self.filters[..., _RADIUS_STEPS] = torch.tensor([1, -1, 0, 0])
            self.biases[:, :2] = 0.5

    def compute_taps(self, series: Tensor) -> Tensor:
        """Return the level as the center tap, and scaled differences from it as the others."""
        left_padding = [series[..., :1]] * _RADIUS_STEPS
        right_padding = [series[..., -1:]] * _RADIUS_STEPS
        shifted = _stack_shifts(torch.cat([*left_padding, series, *right_padding], dim=2))
        level = series[:, None]
        differences = (shifted - level) / self.difference_scales
        differences = differences.clamp(-_MAX_SCALED_DIFFERENCE, _MAX_SCALED_DIFFERENCE)
        earlier = differences[:, :_RADIUS_STEPS]
        later = differences[:, _RADIUS_STEPS + 1 :]
        return torch.cat([earlier, level, later], dim=1)


def _stack_shifts(padded: Tensor) -> Tensor:
    """Stack one shifted copy of (signals, windows, padded steps) for each tap, on axis 1."""
    window_length = padded.shape[2] - 2 * _RADIUS_STEPS
    shifts = range(2 * _RADIUS_STEPS + 1)
    return torch.stack([padded[..., shift : shift + window_length] for shift in shifts], dim=1)
