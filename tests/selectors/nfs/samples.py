"""Small window samples and device markers for the NFS tests."""

import numpy as np
import pytest
import torch

from sigsift.batches import WindowSample

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=requires_gpu)]
)


def make_random_windows(signal_count, window_count=400, window_length=8):
    """Return (windows, steps, signals): a random level in each window, plus weak noise."""
    rng = np.random.default_rng(0)
    levels = rng.standard_normal((window_count, 1, signal_count))
    return levels + 0.2 * rng.standard_normal((window_count, window_length, signal_count))


def make_sample(values, targets, class_count=0, names=None):
    """Return a sample in which each window is its own group. Names default to s0, s1, ..."""
    return WindowSample(
        names=tuple(names or (f"s{index}" for index in range(values.shape[2]))),
        values=values.astype(np.float32),
        targets=np.asarray(targets, dtype=float),
        class_count=class_count,
        groups=np.arange(len(values)),
    )


def make_sample_with_cause(cause, names="abcde", class_count=2, steps=8):
    """Return a sample whose target is the level of the signal `cause`, or its quantile class."""
    values = make_random_windows(len(names), window_length=steps)
    targets = values[..., names.index(cause)].mean(1)
    if class_count:
        thresholds = np.quantile(targets, np.arange(1, class_count) / class_count)
        targets = np.digitize(targets, thresholds)
    return make_sample(values, targets, class_count, names)
