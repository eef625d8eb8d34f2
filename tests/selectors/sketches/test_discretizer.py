import numpy as np
import pytest

from sigsift.selectors.sketches.discretizer import (
    EDGE_COUNT,
    MISSING_BIN,
    SKIPPED_BIN,
    Quantiles,
    encode_features,
)


def encode_column(values, edges, required_steps=1, filled_steps=1):
    """Return the bins of one feature of one signal."""
    codes = encode_features(
        features=values.reshape(-1, 1, 1),
        edges=edges.reshape(-1, 1, 1),
        required_steps=np.array([required_steps]),
        filled_steps=np.full(len(values), filled_steps),
    )
    return codes.ravel()


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_cauchy", "exponential"])
def test_bins_have_equal_counts(distribution):
    draw_values = getattr(np.random.default_rng(0), distribution)
    values = draw_values(size=(1600, 1)).astype(np.float32)
    codes = encode_column(values, Quantiles(values).compute_edges())
    assert np.bincount(codes).tolist() == [100] * 16


@pytest.mark.parametrize("level_count", [2, 3, 5, 8])
@pytest.mark.parametrize("frequent_level", [0, 1])
def test_rare_levels_have_distinct_bins_after_merging(level_count, frequent_level):
    values = np.float32(list(range(level_count)) + [frequent_level] * 1000)[:, None]
    merged_codes = encode_column(values, Quantiles(values).compute_edges()) // 2
    assert len(set(merged_codes)) == level_count


def test_nan_is_missing_in_a_full_window_and_skipped_in_an_unfilled_one():
    values = np.float32([np.nan])
    edges = np.zeros(EDGE_COUNT, np.float32)
    assert encode_column(values, edges).tolist() == [MISSING_BIN]
    assert encode_column(values, edges, required_steps=8, filled_steps=7).tolist() == [SKIPPED_BIN]
