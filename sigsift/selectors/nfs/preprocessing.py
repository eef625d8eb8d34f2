"""Normalizes raw windows: fills gaps, scales robustly and compresses outliers.

The ensemble applies these functions once to its whole sample. The reference model applies them
in its `Normalizer` layer, which is exported with it.
"""

import numpy as np
import torch
from torch import Tensor, nn

from sigsift.batches import Values

_MAX_COMPRESSED_MAGNITUDE = 6.0
"""The clamp after asinh, reached at about 200 spreads. It bounds the effect of one outlier."""

_MAX_FIT_VALUE_COUNT = 2**21
"""`Normalizer` is fitted to about this many values at most, which bounds its time and memory."""


def fill_gaps(windows: Tensor) -> Tensor:
    """Replace each non-finite value along axis 1 with the last finite one, or else the first.

    A gap thus never looks like a jump. A series with no finite value becomes NaN.

    >>> fill_gaps(torch.tensor([torch.nan, 1, torch.nan, torch.inf, 2]).view(1, 5, 1)).flatten()
    tensor([1., 1., 1., 1., 2.])
    """
    is_finite = windows.isfinite()
    step_indices = torch.arange(windows.shape[1], device=windows.device)[:, None]
    first_finite_indices = is_finite.int().argmax(1, keepdim=True)
    source_indices = torch.where(is_finite, step_indices, first_finite_indices).cummax(1).values
    return windows.where(is_finite, torch.nan).gather(1, source_indices)


def fit_robust_scale(values: Tensor, default_spread: float) -> tuple[Tensor, Tensor]:
    """Return the median and the spread of each column of `values`, ignoring NaN.

    The spread is twice the median of the nonzero absolute deviations, so that a mostly constant
    signal has one too. A constant column gets `default_spread`.

    >>> fit_robust_scale(torch.tensor([[5.0, 7], [5, 7], [8, 7]]), default_spread=1.0)
    (tensor([5., 7.]), tensor([6., 1.]))
    """
    median = values.nanmedian(0).values.nan_to_num()
    deviations = (values - median).abs()
    median_deviation = deviations.where(deviations > 0, torch.nan).nanmedian(0).values
    return median, (2 * median_deviation).nan_to_num(default_spread)


def compress_tails(values: Tensor, median: Tensor, spread: Tensor) -> Tensor:
    """Center and scale `values`, linearly within about one spread and logarithmically beyond."""
    scaled = (values - median) / spread
    return scaled.asinh_().clamp_(-_MAX_COMPRESSED_MAGNITUDE, _MAX_COMPRESSED_MAGNITUDE)


class Normalizer(nn.Module):
    """A layer that fills gaps, compresses tails and standardizes (windows, steps, signals).

    A signal with no reading in a window becomes 0, which is its mean.
    """

    median: Tensor
    spread: Tensor
    mean: Tensor
    gain: Tensor
    """The reciprocal of the standard deviation, or 0 for a constant signal."""

    def __init__(self, windows: Values) -> None:
        """Fit the statistics to `windows`. Later inputs do not change them."""
        super().__init__()
        stride = 1 + windows.size // _MAX_FIT_VALUE_COUNT
        subsample = fill_gaps(torch.tensor(windows[::stride])).flatten(0, 1)
        median, spread = fit_robust_scale(subsample, default_spread=1.0)
        compressed = compress_tails(subsample, median, spread)
        mean = compressed.nanmean(0).nan_to_num()
        deviation = (compressed - mean).square().nanmean(0).sqrt()
        # This reads every window, since the subsample can miss a flag that is rarely set.
        is_varying = np.fmin.reduce(windows, axis=(0, 1)) < np.fmax.reduce(windows, axis=(0, 1))
        self.register_buffer("median", median)
        self.register_buffer("spread", spread)
        self.register_buffer("mean", mean)
        self.register_buffer("gain", torch.tensor(is_varying) / deviation.where(deviation > 0, 1))

    def forward(self, windows: Tensor) -> Tensor:
        """Return the normalized windows, which are all finite."""
        compressed = compress_tails(fill_gaps(windows), self.median, self.spread)
        return ((compressed - self.mean) * self.gain).nan_to_num()
