"""The sketch's compiled loops, each compared with a plain implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.sketches.contingency_tables import BinnedWindows, PairTables, TargetTables
from sigsift.selectors.sketches.significance import FEATURES_PER_BLOCK, compute_significance_scores
from testing.pipelines import get_sketch, make_rows, run_pipeline


@pytest.mark.parametrize("class_count", [2, 64])
def test_table_counts_equal_numpy_sums_exactly(class_count):
    rng = np.random.default_rng(class_count)
    codes = rng.integers(0, 18, (999, 7), np.uint8)
    weights = rng.random(999)
    outcomes = rng.integers(0, class_count, 999)
    folds = rng.integers(0, 6, 999)
    binned = BinnedWindows(codes, outcomes, weights, folds)

    target_tables = TargetTables()
    target_tables.resize_tables(7, class_count)
    target_tables.update(binned)
    pair_tables = PairTables(merge_bins=True, max_bytes=1 << 20)
    pair_tables.resize_tables(class_count)
    pair_counts = pair_tables.get_tables(
        np.array([[feature, 6] for feature in range(5)]), lambda: binned
    )

    merged_codes = np.where(codes == 17, 9, codes // 2)
    for feature in range(5):
        expected = np.zeros((6, 18, class_count))
        np.add.at(expected, (folds, codes[:, feature], outcomes), weights)
        assert_array_equal(target_tables.counts[feature], expected)
        expected = np.zeros((10, 10, class_count))
        np.add.at(expected, (merged_codes[:, feature], merged_codes[:, 6], outcomes), weights)
        assert_array_equal(pair_counts[feature], expected)


def compute_gain(train_counts, test_counts):
    """Return the log-likelihood gain on `test_counts` of a prediction from `train_counts`."""
    prior = train_counts.sum(axis=0) / train_counts.sum()
    pseudocount = train_counts.sum() / 64
    bin_totals = train_counts.sum(axis=1, keepdims=True)
    prediction = (train_counts + pseudocount * prior) / (bin_totals + pseudocount)
    return (test_counts * np.log(prediction / prior)).sum()


def compute_reference_significance(table):
    """Return the significance score of one (fold, bin, outcome) table."""
    pooled = table.sum(axis=0)
    gains = np.array([compute_gain(pooled - fold, fold) for fold in table])
    baseline_losses = table.sum(axis=1) @ -np.log(pooled.sum(axis=0) / pooled.sum())
    expected_gains = gains.sum() * baseline_losses / baseline_losses.sum()
    variance = ((gains - expected_gains) ** 2).sum() * 5 / 4
    optimism = (compute_gain(pooled, pooled) - gains.sum()) / 2
    return gains.sum() / np.sqrt(variance + optimism**2 + (1e-6 * baseline_losses.sum()) ** 2)


def test_significance_matches_the_reference_and_is_zero_for_an_empty_table():
    rng = np.random.default_rng(0)
    feature_count = FEATURES_PER_BLOCK + 3
    rates = rng.gamma(9, 0.3, (feature_count, 1, 18, 8))
    counts = 1.5 * rng.poisson(rates, (feature_count, 6, 18, 8))
    counts[0] = 0
    tables = counts[1:, :5, :17]
    two_outcome_tables = tables.reshape(-1, 5, 17, 2, 4).sum(axis=4)
    expected = [0, *map(compute_reference_significance, tables)]
    expected_with_two_outcomes = [0, *map(compute_reference_significance, two_outcome_tables)]
    assert_allclose(compute_significance_scores(counts, is_ordinal=False), expected, atol=1e-9)
    assert_allclose(
        compute_significance_scores(counts, is_ordinal=True),
        np.maximum(expected, expected_with_two_outcomes),
        atol=1e-9,
    )


def test_refit_that_moves_one_signal_gives_the_codes_of_a_full_encoding():
    rng = np.random.default_rng(0)
    columns = {name: rng.random(6000) for name in "abcd"}
    columns["b"][4200:] += 5
    rows = make_rows(range(6000), rng.random(6000), **columns)
    sketch = get_sketch(
        run_pipeline(rows, mode=STREAM_MODE, memory_caps={"reservoir_bytes": "1MiB"})
    )
    codes_before = sketch.reservoir.codes.copy()
    sketch.refit_bins()
    codes_after = sketch.reservoir.codes.copy()
    assert (codes_before != codes_after).any(axis=(0, 2)).tolist() == [False, True, False, False]
    sketch._encode_reservoir(np.arange(4))
    assert_array_equal(sketch.reservoir.codes, codes_after)
