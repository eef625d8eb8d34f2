"""Generates window samples whose target depends on six known signals, each in a different way."""

from collections.abc import Sequence

import numpy as np

from sigsift.batches import WindowSample

CAUSE_COUNT = 6

_CLASS_THRESHOLD = 1.5
"""About a quarter of the numeric targets exceed this."""


def make_synthetic_sample(
    cause_indices: Sequence[int],
    seed: int,
    signal_count: int,
    window_count: int = 8000,
    window_length: int = 32,
    is_classification: bool = True,
) -> WindowSample:
    """Return windows whose target sums two levels, a variance, a trend and a product of levels.

    Every signal has a random level, noise amplitude and slope in each window, so a cause looks
    like any other signal. Neither factor of the product alone is correlated with the target.
    """
    rng = np.random.default_rng(seed)
    latents = rng.standard_normal((3, window_count, 1, signal_count), dtype=np.float32)
    levels, log_amplitudes, slopes = latents
    values = rng.standard_normal((window_count, window_length, signal_count), dtype=np.float32)
    values *= 0.5 * np.exp(0.4 * log_amplitudes)
    values += levels + slopes * np.linspace(-0.5, 0.5, window_length, dtype=np.float32)[:, None]
    values *= 10 ** rng.uniform(-2, 3, signal_count).astype(np.float32)

    positive, negative, variance, trend, left_factor, right_factor = cause_indices
    effect = levels[..., positive] - levels[..., negative]
    effect += log_amplitudes[..., variance]
    effect += slopes[..., trend]
    effect += levels[..., left_factor] * levels[..., right_factor]
    targets = effect[:, 0] + rng.standard_normal(window_count)
    if is_classification:
        targets = (targets > _CLASS_THRESHOLD).astype(float)
    return WindowSample(
        names=tuple(f"s{index}" for index in range(signal_count)),
        values=values,
        targets=targets,
        class_count=2 if is_classification else 0,
        groups=np.arange(window_count),
    )
