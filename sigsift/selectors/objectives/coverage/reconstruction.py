"""Scores and searches for sets of signals by cross-validated linear regression on covariances."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sigsift.batches import Floats, Ints, Mask
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.sketches.covariance import (
    CovarianceSummary,
    compute_moments_about,
    pool_summaries,
    summarize_rows,
)
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.outliers import mask_outliers
from sigsift.selectors.sketches.row_sample import RowSample
from sigsift.selectors.sketches.senders import Senders
from sigsift.selectors.sketches.sketch import Sketch

CANDIDATES_PER_STEP = 16
"""Only this many of the best signals in sample are cross-validated, at one regression per fold."""
RIDGE_PENALTY = 1e-4
"""Added to the correlation's diagonal: it makes duplicates solvable and barely biases a fit."""
MIN_UNEXPLAINED_VARIANCE = 0.01
"""A signal with less than this fraction of its variance unexplained is a duplicate of the set."""
MIN_SOURCE_UNIT_FRACTION = 0.5
"""A signal can reconstruct another only if over this fraction of that one's units send it. Any two
sources of a signal then have a unit in common, so their covariance is known."""
_MIN_SUM_OF_SQUARES = 1e-300
"""Avoids a division by 0 for a constant signal."""


class Contribution(NamedTuple):
    """What one selected signal adds to those selected before it."""

    r2_gain: float
    """The increase in the mean held-out R2 of the eligible signals, including itself."""
    redundancy: float
    """The fraction of its own variance that the earlier signals explain."""


class _Split(NamedTuple):
    """The statistics for testing, on one fold, a regression that was fitted to the others."""

    train_correlation: Floats
    train_spreads: Floats
    test_moments: Floats
    """The held-out fold's second moments about the training means."""
    test_weights: Floats


class _SourceGroup(NamedTuple):
    """Signals that are reconstructed from the same subset of the selected signals."""

    source_ranks: Ints
    """The sources' indices within the selection."""
    signals: Ints


class ReconstructionScorer:
    """Computes held-out R2: each fold is reconstructed by a regression fitted to the others."""

    def __init__(self, folds: list[CovarianceSummary], can_reconstruct: Mask) -> None:
        self.can_reconstruct = can_reconstruct
        """(sources, signals): whether most of the units that send a signal send the source."""
        self.pooled = pool_summaries(folds)
        """The summary of all folds together."""
        self._splits = []
        non_empty_folds = [fold for fold in folds if fold.weights.any()]
        for test in non_empty_folds:
            other_folds = [fold for fold in non_empty_folds if fold is not test]
            train = pool_summaries(other_folds or [test])
            split = _Split(
                train_correlation=train.correlation,
                train_spreads=train.standard_deviations,
                test_moments=compute_moments_about(test, train.means),
                test_weights=test.weights.diagonal().copy(),
            )
            self._splits.append(split)

    @classmethod
    def from_sketch(cls, sketch: Sketch) -> Self:
        """Create a scorer from the valid values in the sketch's reservoir."""
        sample = mask_outliers(RowSample.from_reservoir(sketch.reservoir))
        fold_indices = sketch.folds.assign_folds(sample.units, sample.steps)
        fold_samples = (sample.take_rows(fold_indices == fold) for fold in range(FOLD_COUNT))
        folds = [summarize_rows(rows.values, rows.weights) for rows in fold_samples]
        return cls(folds, _find_possible_sources(sketch.find_senders()))

    def compute_skill(self, selected: Sequence[int], is_scored: Mask) -> float:
        """Return the mean held-out R2 of the scored signals, or 1 if there are none.

        A selected signal is transmitted, so it counts as 1. All sets are then on one scale.
        """
        is_omitted = is_scored.copy()
        is_omitted[list(selected)] = False
        if not is_omitted.any():
            return 1.0
        unexplained = 1 - self.compute_r2(selected)[is_omitted]
        return float(1 - unexplained.sum() / is_scored.sum())

    def compute_regression_weights(self, selected: Sequence[int]) -> Floats:
        """Return (selected, signals): the regression of every signal on `selected`, in z-scores."""
        selected = list(selected)
        return _solve_regressions(self.pooled.correlation, selected, self._group_signals(selected))

    def compute_r2(self, selected: Sequence[int]) -> Floats:
        """Return every signal's held-out R2, or 0 where `selected` does no better than its mean."""
        selected = list(selected)
        squared_errors = np.zeros(len(self.pooled.means))
        groups = self._group_signals(selected)
        for split in self._splits:
            weights = _solve_regressions(split.train_correlation, selected, groups)
            mean_errors = _compute_mean_squared_errors(split, selected, weights)
            squared_errors += split.test_weights * mean_errors
        total_squares = np.diag(self.pooled.weights) * self.pooled.standard_deviations**2
        r2 = 1 - squared_errors / np.maximum(total_squares, _MIN_SUM_OF_SQUARES)
        return np.where(total_squares > 0, np.clip(r2, 0, 1), 0)

    def _group_signals(self, selected: list[int]) -> list[_SourceGroup]:
        """Group all signals by which of `selected` can reconstruct them."""
        is_source = self.can_reconstruct[selected]
        if is_source.all():
            return [_SourceGroup(np.arange(len(selected)), np.arange(is_source.shape[1]))]
        patterns, pattern_indices = np.unique(is_source.T, axis=0, return_inverse=True)
        return [
            _SourceGroup(np.flatnonzero(pattern), np.flatnonzero(pattern_indices == index))
            for index, pattern in enumerate(patterns)
        ]


def _find_possible_sources(senders: Senders) -> Mask:
    """Return (sources, signals): whether most of the units that send a signal send the source."""
    indicators = senders.is_sent.astype(np.float32)
    shared_counts = indicators.T @ indicators
    sender_counts = np.diag(shared_counts)
    # A signal without senders has nothing to reconstruct, and needs no group of its own.
    return (shared_counts > MIN_SOURCE_UNIT_FRACTION * sender_counts) | (sender_counts == 0)


def _solve_regressions(
    correlation: Floats, selected: list[int], groups: list[_SourceGroup]
) -> Floats:
    """Return (selected, signals): each signal's weights in z-scores, 0 for all but its sources."""
    weights = np.zeros((len(selected), len(correlation)))
    for ranks, signals in groups:
        sources = np.array(selected, np.int64)[ranks]
        with_all = correlation[sources]
        among_sources = with_all[:, sources] + RIDGE_PENALTY * np.eye(len(sources))
        weights[np.ix_(ranks, signals)] = np.linalg.solve(among_sources, with_all[:, signals])
    return weights


def _compute_mean_squared_errors(split: _Split, selected: list[int], weights: Floats) -> Floats:
    spreads = split.train_spreads
    moments = split.test_moments
    selected_spreads = np.where(spreads[selected] > 0, spreads[selected], np.inf)
    slopes = weights * spreads / selected_spreads[:, None]
    # E[(y - b'x)^2] = E[y^2] - b'(2 E[xy] - E[xx'] b)
    among_selected = moments[np.ix_(selected, selected)]
    explained = (slopes * (2 * moments[selected] - among_selected @ slopes)).sum(axis=0)
    return np.diag(moments) - explained


def search_covering_set(
    scorer: ReconstructionScorer,
    is_eligible: Mask,
    constraints: SelectionConstraints,
    score_factors: Floats,
) -> dict[int, Contribution]:
    """Greedily add the signal that most raises the held-out R2 of the eligible signals.

    Each signal's gain is multiplied by its `score_factors` entry when candidates are compared.
    The result is in order of selection.
    """
    correlation = scorer.pooled.correlation
    residual_covariance = correlation.copy()
    eligible_count = max(int(is_eligible.sum()), 1)
    total_r2 = 0.0
    contributions: dict[int, Contribution] = {}
    while True:
        selected = list(contributions)
        is_unexplained = np.diag(residual_covariance) > MIN_UNEXPLAINED_VARIANCE
        is_candidate = constraints.get_candidate_mask(selected, is_eligible & is_unexplained)
        if not is_candidate.any():
            return contributions

        # Shortlist by the residual variance that each signal explains in sample.
        variances = np.maximum(np.diag(residual_covariance), 0) + RIDGE_PENALTY
        usable_covariance = residual_covariance * scorer.can_reconstruct.T
        explained = usable_covariance[is_eligible] ** 2 / variances
        in_sample_gains = np.minimum(explained, variances[is_eligible, None]).sum(axis=0)
        in_sample_scores = constraints.scale_by_cost(in_sample_gains * score_factors, selected)
        order = np.argsort(-in_sample_scores, kind="stable")
        candidates = order[is_candidate[order]][:CANDIDATES_PER_STEP]

        # Choose among the shortlist by held-out gain.
        gains = np.zeros(len(is_eligible))
        for candidate in candidates:
            r2 = scorer.compute_r2([*selected, candidate])
            gains[candidate] = r2[is_eligible].sum() - total_r2
        scores = constraints.scale_by_cost(gains * score_factors, selected)
        best = int(candidates[scores[candidates].argmax()])

        contributions[best] = Contribution(
            r2_gain=max(float(gains[best]), 0) / eligible_count,
            redundancy=float(np.clip(correlation[best, best] - variances[best], 0, 1)),
        )
        best_covariances = residual_covariance[best] * scorer.can_reconstruct[best]
        residual_covariance -= np.outer(best_covariances, best_covariances) / variances[best]
        total_r2 += gains[best]
