"""Tests whether a feature predicts the target in folds that were held out of its counts.

A feature's gain is the log likelihood of its predictions minus that of the class prior. Its
significance score is the held-out gain divided by the standard error of that gain.

The kernels take a block of features as the last axis, so that every inner loop is vectorised.
"""

import math

import numpy as np

from sigsift.batches import Floats
from sigsift.selectors.numerics.jit import jit_inline, jit_kernel
from sigsift.selectors.numerics.logarithm import log
from sigsift.selectors.sketches.discretizer import SKIPPED_BIN
from sigsift.selectors.sketches.folds import FOLD_COUNT

BASE_THRESHOLD = 1.8
"""The threshold for a single signal, in standard errors. It trades missed weak signals against
selected noise."""
THRESHOLD_PER_LOG_SIGNAL = 0.25
"""The best score by chance grows with the number of signals, so the threshold does too: it is 2.4
for 10 signals and 3.5 for 1,000."""
PRIOR_WEIGHT_FRACTION = 1 / 64
"""Each bin's prediction is smoothed with this fraction of all windows, distributed as the prior.
That is a quarter of an average bin. Without it, an empty cell would make a gain infinite."""
MIN_TESTED_FOLDS = 3
"""With fewer non-empty folds, the variance between them cannot be estimated and the score is 0."""
MIN_RELATIVE_ERROR = 1e-6
"""The least standard error, relative to the prior's loss, so that rounding is never significant."""
MIN_PRIOR_FRACTION = 1e-12
"""An outcome with less of the training weight is absent, apart from rounding, and is not scored."""
MIN_PROBABILITY = 1e-300
"""Keeps the logarithm finite for an outcome that never occurs."""
FEATURES_PER_BLOCK = 120
"""The features in one block: enough to fill SIMD loops, and few enough to stay in the cache."""

ALL_FOLDS = FOLD_COUNT
"""The index on the fold axis at which the kernels keep the sum of all folds."""


def get_significance_threshold(signal_count: int) -> float:
    """Return the score above which one of `signal_count` signals is significant."""
    return BASE_THRESHOLD + THRESHOLD_PER_LOG_SIGNAL * math.log(signal_count)


def compute_significance_scores(counts: Floats, is_ordinal: bool) -> Floats:
    """Return each feature's score, given `counts` as (features, folds, bins, outcomes).

    `is_ordinal` outcomes are also tested as just low and high, which a weak feature can predict
    with less data. The higher score counts.
    """
    feature_count, _, _, outcome_count = counts.shape
    test_count = 2 if is_ordinal else 1
    gains = np.zeros((test_count, FOLD_COUNT + 1, feature_count))
    totals = np.zeros((test_count, FOLD_COUNT + 1, outcome_count, feature_count))
    for first in range(0, feature_count, FEATURES_PER_BLOCK):
        block = slice(first, first + FEATURES_PER_BLOCK)
        tables = _move_features_last(counts[block])
        gains[0, :, block], totals[0, :, :, block] = _compute_fold_gains(tables)
        if is_ordinal:
            binary_tables = _merge_outcomes_into_halves(tables)
            gains[1, :, block], totals[1, :, :2, block] = _compute_fold_gains(binary_tables)
    scores = [_standardize_gains(gains[test], totals[test]) for test in range(test_count)]
    return np.max(scores, axis=0)


def _standardize_gains(gains: Floats, totals: Floats) -> Floats:
    """Return each feature's held-out gain divided by its standard error.

    Five folds can agree by chance, so the error has a second term besides the variance between
    them. It is half of the difference between the in-sample and held-out gains, which estimates
    what noise like this feature would gain in sample.
    """
    fold_gains = gains[:FOLD_COUNT]
    with np.errstate(all="ignore"):
        priors = totals[ALL_FOLDS] / totals[ALL_FOLDS].sum(axis=0)
        outcome_losses = -np.log(np.maximum(priors, MIN_PROBABILITY))
        # A fold's expected share of the gain is its share of the prior's loss.
        fold_losses = np.einsum("fyj,yj->fj", totals[:FOLD_COUNT], outcome_losses)
        total_loss = fold_losses.sum(axis=0)
        total_gain = fold_gains.sum(axis=0)
        fold_count = (fold_losses > 0).sum(axis=0)
        deviations = fold_gains - total_gain * fold_losses / total_loss
        variance = (deviations**2).sum(axis=0) * fold_count / (fold_count - 1)
        optimism = (gains[ALL_FOLDS] - total_gain) / 2
        error = np.sqrt(variance + optimism**2 + (MIN_RELATIVE_ERROR * total_loss) ** 2)
        return np.where(fold_count >= MIN_TESTED_FOLDS, total_gain / error, 0.0)


def _merge_outcomes_into_halves(tables: Floats) -> Floats:
    fold_count, bin_count, _, feature_count = tables.shape
    return tables.reshape(fold_count, bin_count, 2, -1, feature_count).sum(axis=3)


@jit_kernel
def _move_features_last(counts: Floats) -> Floats:
    """Return (folds, bins, outcomes, features), without the skipped bin and with `ALL_FOLDS`."""
    feature_count, _, _, outcome_count = counts.shape
    cell_count = SKIPPED_BIN * outcome_count
    flat_counts = counts.reshape(feature_count, FOLD_COUNT + 1, -1)
    tables = np.empty((FOLD_COUNT + 1, cell_count, feature_count))
    tables[ALL_FOLDS].fill(0)
    for fold in range(FOLD_COUNT):
        for cell in range(cell_count):
            for feature in range(feature_count):
                tables[fold, cell, feature] = flat_counts[feature, fold, cell]
        _add_in_place(tables[ALL_FOLDS].reshape(-1), tables[fold].reshape(-1))
    return tables.reshape(FOLD_COUNT + 1, SKIPPED_BIN, outcome_count, feature_count)


@jit_kernel
def _compute_fold_gains(tables: Floats) -> tuple[Floats, Floats]:
    """Return the gains, (folds, features), and the total weights, (folds, outcomes, features).

    Each fold is predicted from the others. `ALL_FOLDS` is predicted from itself, in sample.
    """
    _, bin_count, outcome_count, feature_count = tables.shape
    gains = np.zeros((FOLD_COUNT + 1, feature_count))
    totals = np.zeros((FOLD_COUNT + 1, outcome_count, feature_count))
    training = np.empty_like(tables[0])
    training_cells = training.reshape(-1)
    all_cells = tables[ALL_FOLDS].reshape(-1)
    for fold in range(FOLD_COUNT + 1):
        test_cells = tables[fold].reshape(-1)
        for cell in range(len(training_cells)):
            if fold == ALL_FOLDS:
                training_cells[cell] = all_cells[cell]
            else:
                training_cells[cell] = max(all_cells[cell] - test_cells[cell], 0.0)
        for code in range(bin_count):
            _add_in_place(totals[fold].reshape(-1), tables[fold, code].reshape(-1))
        _add_gains(training, tables[fold], gains[fold])
    return gains, totals


@jit_kernel
def _add_gains(training: Floats, test: Floats, gains: Floats) -> None:
    """Add to `gains` each feature's gain on the `test` counts, predicted from `training`."""
    bin_count, outcome_count, feature_count = training.shape
    bin_totals = np.zeros((bin_count, feature_count))
    outcome_totals = np.zeros((outcome_count, feature_count))
    totals = np.zeros(feature_count)
    for code in range(bin_count):
        _add_in_place(outcome_totals.reshape(-1), training[code].reshape(-1))
        for outcome in range(outcome_count):
            _add_in_place(bin_totals[code], training[code, outcome])
        _add_in_place(totals, bin_totals[code])

    for code in range(bin_count):
        for outcome in range(outcome_count):
            if not test[code, outcome].any():
                continue
            for feature in range(feature_count):
                total = totals[feature]
                outcome_total = outcome_totals[outcome, feature]
                cell_weight = (
                    training[code, outcome, feature] + PRIOR_WEIGHT_FRACTION * outcome_total
                )
                bin_weight = bin_totals[code, feature] + PRIOR_WEIGHT_FRACTION * total
                likelihood_ratio = cell_weight * total / (bin_weight * outcome_total)
                gain = test[code, outcome, feature] * log(likelihood_ratio)
                gains[feature] += gain if outcome_total > MIN_PRIOR_FRACTION * total else 0.0


@jit_inline
def _add_in_place(sums: Floats, terms: Floats) -> None:
    for index in range(len(sums)):
        sums[index] += terms[index]
