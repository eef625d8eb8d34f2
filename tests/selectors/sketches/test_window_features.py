import numpy as np
import pytest
from numpy.testing import assert_allclose

from sigsift.selectors.sketches.window_features import WindowFeatures


def compute_reference_features(values, lengths):
    """Return the features of one signal in one window by name, computed with numpy."""
    features = {"value": values[-1], "diff": np.diff(values)[-1], "diff2": np.diff(values, 2)[-1]}
    for length in lengths:
        window = values[-length:]
        is_present = ~np.isnan(window)
        features |= {
            f"mean_{length}": np.nanmean(window),
            f"std_{length}": np.nanstd(window),
            f"min_{length}": np.nanmin(window),
            f"max_{length}": np.nanmax(window),
            f"slope_{length}": np.polyfit(np.flatnonzero(is_present), window[is_present], 1)[0],
            f"roughness_{length}": np.nanmean(np.diff(window) ** 2) / np.nanvar(window),
        }
    return features


@pytest.mark.parametrize("offset", [0, 1e5])
def test_features_match_numpy_with_an_offset_and_missing_steps(offset):
    features = WindowFeatures((8, 32))
    windows = (np.random.default_rng(0).standard_normal((5, 32, 11)) + offset).astype(np.float32)
    windows[:, [3, 4, 26], ::2] = np.nan
    actual = features.compute_features(windows)
    for window, signal in np.ndindex(5, 11):
        values = windows[window, :, signal].astype(np.float64)
        reference = compute_reference_features(values, features.lengths)
        expected = [reference[name] for name in features.names]
        assert_allclose(actual[window, :, signal], expected, rtol=1e-3, atol=1e-5)


def test_constant_has_exactly_zero_std_and_slope_and_missing_signal_has_only_nan():
    features = WindowFeatures((32,))
    window = np.full((1, 32, 2), [518.67, np.nan], np.float32)
    constant, missing = features.compute_features(window)[0].T
    assert constant[features.get_longest_window_index("std")] == 0
    assert constant[features.get_longest_window_index("slope")] == 0
    assert np.isnan(missing).all()
