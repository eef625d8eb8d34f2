"""Selects features in two stages: within each signal, and then across signals.

The method is from Taylor and others, "Redundant Feature Selection for Telemetry Data". A candidate
is compared only with selected features, so the number of pair tables grows as signals x k, and not
as signals squared.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from sigsift.batches import Floats, Ints, Mask
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.ranking.criteria import Criterion, score_mrmr
from sigsift.selectors.ranking.pair_scores import PairScores

NO_FEATURE = -1
HYSTERESIS_BONUS = 0.25
"""A published signal's score is raised by this share of its relevance, so that near ties do not
flap. A higher value would delay the switch to a better signal."""


def select_features_per_signal(
    relevance: Floats, is_usable: Mask, max_feature_count: int, pair_scores: PairScores
) -> Ints:
    """Run stage one: mRMR within every signal at once.

    `relevance` and `is_usable` are (signals, features). Returns (signals, `max_feature_count`)
    indices into the flattened `relevance`, best first, padded with `NO_FEATURE`.
    """
    signal_count, feature_count = relevance.shape
    feature_indices = np.arange(relevance.size).reshape(relevance.shape)
    selected = np.full((signal_count, max_feature_count), NO_FEATURE)
    is_remaining = is_usable.copy()
    redundancy = np.zeros((max_feature_count, signal_count, feature_count))
    for rank in range(max_feature_count):
        scores = relevance
        if rank > 0:
            scores = score_mrmr(relevance, redundancy[:rank], conditional=np.empty(0))
        best = np.where(is_remaining, scores, -np.inf).argmax(axis=1)
        has_remaining = is_remaining.any(axis=1)
        selected[has_remaining, rank] = feature_indices[has_remaining, best[has_remaining]]
        is_remaining[np.arange(signal_count), best] = False
        if rank + 1 < max_feature_count:
            remaining_signals, _ = is_remaining.nonzero()
            redundancy[rank][is_remaining], _ = pair_scores.score_pairs(
                feature_indices[is_remaining], selected[remaining_signals, rank]
            )
    return selected


@dataclass(frozen=True)
class TwoStageSearch:
    """Runs stage two: a greedy search among the features that stage one kept."""

    features: Ints
    """The result of `select_features_per_signal`."""
    relevance: Floats
    duplicates: Mask
    """(signals, signals). The duplicates of a selected signal are not selected."""
    pair_scores: PairScores

    def select_signals(
        self,
        criterion: Criterion,
        constraints: SelectionConstraints,
        eligible: Mask,
        published: Collection[int] = (),
    ) -> list[int]:
        """Select features until no signal can be added, and return their signals in order.

        A further feature of a selected signal costs nothing, and counts against later candidates.
        """
        relevance = self.relevance.ravel()[self.features]
        is_published = indices_to_mask(len(relevance), published)
        bonus = np.where(is_published[:, None], HYSTERESIS_BONUS * relevance, 0)
        is_remaining = self.features != NO_FEATURE
        eligible = eligible.copy()
        selected: list[int] = []
        last_feature = NO_FEATURE
        # For each selected feature, every candidate's redundancy and conditional information.
        pair_results: list[Floats] = []
        while True:
            allowed = constraints.get_candidate_mask(selected, eligible) & is_remaining.any(axis=1)
            if not allowed.any():
                return selected
            allowed[selected] = True

            scores = relevance
            if selected:
                is_candidate = is_remaining & (eligible | allowed)[:, None]
                pair_results.append(self._score_candidates(is_candidate, last_feature))
                redundancy, conditional = np.stack(pair_results, axis=1)
                scores = criterion(relevance, redundancy, conditional)
            scores = np.where(is_remaining & allowed[:, None], scores + bonus, -np.inf)

            signal_scores = constraints.scale_by_cost(scores.max(axis=1), selected)
            signal = int(np.argmax(np.where(allowed, signal_scores, -np.inf)))
            column = int(scores[signal].argmax())
            last_feature = int(self.features[signal, column])
            is_remaining[signal, column] = False
            if signal not in selected:
                selected.append(signal)
                eligible &= ~self.duplicates[signal]

    def _score_candidates(self, is_candidate: Mask, selected_feature: int) -> Floats:
        """Return redundancy and conditional information, stacked, with 0 for a non-candidate."""
        scores = np.zeros((2, *is_candidate.shape))
        candidates = self.features[is_candidate]
        scores[:, is_candidate] = self.pair_scores.score_pairs(candidates, selected_feature)
        return scores
