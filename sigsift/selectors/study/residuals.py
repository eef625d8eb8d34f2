"""Scores signals by how well they explain a model's remaining errors."""

import numpy as np

from sigsift.batches import Codes, Floats, Ints
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.sketches.discretizer import SKIPPED_BIN
from sigsift.selectors.sketches.folds import FOLD_COUNT


@jit_kernel
def score_residual_agreement(codes: Codes, residuals: Floats, folds: Ints) -> Floats:
    """Return, for each signal, how well the folds agree on the residuals in its feature's bins.

    `codes` is (signals, features, windows) and `residuals` is (windows, outputs). A signal scores
    as its best feature. Only products of different folds count, so a feature that merely
    identifies units has an expected score of 0.
    """
    output_count = residuals.shape[1]
    scores = np.full(len(codes), -np.inf)
    sums = np.empty((SKIPPED_BIN + 1, FOLD_COUNT, output_count))
    bin_sizes = np.empty(SKIPPED_BIN + 1)
    for signal, signal_codes in enumerate(codes):
        for feature_codes in signal_codes:
            sums[:] = 0
            bin_sizes[:] = 1  # Avoids a division by zero for an empty bin.
            for window, code in enumerate(feature_codes):
                bin_sizes[code] += 1
                for output in range(output_count):
                    sums[code, folds[window], output] += residuals[window, output]
            all_products = (sums.sum(axis=1) ** 2).sum(axis=1)
            same_fold_products = (sums**2).sum(axis=2).sum(axis=1)
            agreement = (all_products - same_fold_products) / bin_sizes
            scores[signal] = max(scores[signal], agreement[:SKIPPED_BIN].sum())
    return scores
