"""The ensemble's temporal CNN: four short filters for each signal, ReLU, and average pooling.

Grouped convolutions with one channel in a group are slow on every device. Here the four filter
widths are masks on the widest, and all members' filters of a signal are one matrix product with
its lagged copies.
"""

import torch
from torch import Tensor
from torch.nn import functional

from sigsift.selectors.nfs.ensemble.dataset import PADDING_STEPS, EnsembleDataset
from sigsift.selectors.nfs.ensemble.weights import sample_normal

FILTER_COUNT = 4
"""Filters for each signal. Their widths are 2, 3, 4 and 5 steps, as in the paper."""

TAP_COUNT = PADDING_STEPS + 1
"""The width of the widest filter. A filter has this many coefficients, and then a bias."""

_RESPONSES_PER_CPU_BLOCK = 2**19
"""2 MiB of float32, so that a block's responses stay in the CPU's cache until they are pooled."""

_MIN_DIFFERENCE_SCALE = 1e-3
"""Limits the amplification of the differences of a signal that is almost constant in a window."""


def create_filters(member_count: int, signal_count: int, generator: torch.Generator) -> Tensor:
    """Return initial filters, as (members, signals, FILTER_COUNT, TAP_COUNT + 1).

    Two filters respond to the signal's level, with opposite signs, and two to its differences.
    """
    shape = (member_count, signal_count, FILTER_COUNT, TAP_COUNT + 1)
    filters = 0.3 * sample_normal(shape, generator)
    level_filters = filters[:, :, :2]
    level_filters *= 0.1
    level_filters[..., -1] = 0.5  # With this bias, both are active near the mean.
    filters[..., 0] = filters.new_tensor([1, -1, 0, 0])
    return filters


class TemporalCnn:
    """Applies filters from `create_filters` to the windows of one dataset."""

    def __init__(self, dataset: EnsembleDataset) -> None:
        device = dataset.values.device
        self._values = dataset.values
        self._basis = _create_basis(dataset.difference_scales)
        self._width_mask = _create_width_mask().to(device)
        self.pooling = _create_pooling_matrix(dataset.values.shape[2] - PADDING_STEPS).to(device)

    def forward(self, filters: Tensor, window_indices: Tensor) -> Tensor:
        """Return the mean responses, as (members, signals, FILTER_COUNT, spans, windows)."""
        kernels = self.compute_kernels(filters)
        values = self._values.index_select(1, window_indices)
        if values.is_cuda:
            pooled = self._convolve_and_pool(kernels, values)
        else:
            pooled = self._convolve_and_pool_in_blocks(kernels, values)
        return torch.unflatten(pooled, 1, (len(filters), FILTER_COUNT)).transpose(0, 1)

    def compute_kernels(self, filters: Tensor) -> Tensor:
        """Return plain convolution kernels, as (signals, members * FILTER_COUNT, TAP_COUNT + 1).

        Coefficient i applies to lag i, and the last is the bias.
        """
        return (filters * self._width_mask).transpose(0, 1).flatten(1, 2) @ self._basis

    def _convolve_and_pool(self, kernels: Tensor, values: Tensor) -> Tensor:
        responses = (kernels @ _stack_lags(values)).relu_()
        return self.pooling @ torch.unflatten(responses, 2, (-1, values.shape[1]))

    def _convolve_and_pool_in_blocks(self, kernels: Tensor, values: Tensor) -> Tensor:
        responses_per_signal = kernels.shape[1] * values[0].numel()
        signals_per_block = max(1, _RESPONSES_PER_CPU_BLOCK // responses_per_signal)
        kernel_blocks = torch.split(kernels, signals_per_block)
        value_blocks = torch.split(values, signals_per_block)
        return torch.cat(list(map(self._convolve_and_pool, kernel_blocks, value_blocks)))


def _stack_lags(values: Tensor) -> Tensor:
    """Return each lag, then ones for the bias, as (signals, TAP_COUNT + 1, steps * windows)."""
    series = values.mT.contiguous()
    end = series.shape[1]
    lagged = [series[:, PADDING_STEPS - lag : end - lag].flatten(1) for lag in range(TAP_COUNT)]
    return torch.stack([*lagged, torch.ones_like(lagged[0])], dim=1)


def _create_basis(difference_scales: Tensor) -> Tensor:
    """Return each signal's kernels for its level, its last differences at unit scale, and a bias.

    Filters are learned in this basis. On raw lags, a large level would hide a small change.
    """
    identity = torch.eye(TAP_COUNT + 1, device=difference_scales.device)
    differences = -identity[:TAP_COUNT].diff(dim=0)
    scales = difference_scales.clamp(min=_MIN_DIFFERENCE_SCALE)
    basis = identity.repeat(len(scales), 1, 1)
    basis[:, 1:TAP_COUNT] = differences / scales[:, None, None]
    return basis


def _create_width_mask() -> Tensor:
    """Return the mask that limits the filters to widths 2, 3, 4 and 5 and keeps their biases."""
    tap_mask = torch.ones(FILTER_COUNT, TAP_COUNT).tril(1)
    return torch.cat([tap_mask, torch.ones(FILTER_COUNT, 1)], dim=1)


def _create_pooling_matrix(window_length: int) -> Tensor:
    """Return (spans, steps) weights that average up to four spans. Later spans are shorter.

    >>> (_create_pooling_matrix(32) > 0).sum(1)
    tensor([16,  8,  6,  2])
    """
    last_span_start = window_length - max(1, window_length // 16)
    span_starts = sorted({0, window_length // 2, 3 * window_length // 4, last_span_start})
    boundaries = torch.tensor(span_starts)[1:]
    span_indices = torch.bucketize(torch.arange(window_length), boundaries, right=True)
    membership = functional.one_hot(span_indices)
    return (membership / membership.sum(0)).T.contiguous()
