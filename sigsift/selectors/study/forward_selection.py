"""Builds a set one signal at a time, scoring each method's candidates on held-out groups.

A model's choices are noisier than the sketch's, so the search first follows the sketch's ranking,
and departs from it only on significant evidence. The published set gets the same preference. If
that leaves k unused and the set is not yet as good as all signals, the model alone completes it.
With very few labels the sketch's tables are too sparse to rank, and the model chooses throughout.
"""

from itertools import islice

import numpy as np

from sigsift.batches import Floats, Mask
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.study.residuals import score_residual_agreement
from sigsift.selectors.study.study_input import StudyInput
from sigsift.selectors.study.subset_evaluator import (
    SubsetEvaluator,
    get_duplicate_control,
    get_shifted_control,
)

# A z-score here is a loss reduction divided by its standard error across groups.
OVERRIDE_Z_SCORE = 2.0
"""A candidate needs this to precede the sketch's top-ranked signal when labels are few. A wrong
override only swaps two useful signals, so it is the lowest of the three thresholds."""
REPLACEMENT_Z_SCORE = 3.0
"""A new set needs this to replace the published one. The test is repeated at every study, and each
change reconfigures a fleet, so false positives must be rare."""
CONTROL_Z_SCORE = 3.0
"""A signal that the sketch does not support needs this against a control. The candidates are the
best of many signals, so a lower threshold would admit noise."""

SMALL_SAMPLE_WINDOWS = 1024
"""Above this effective sample size, `OVERRIDE_Z_SCORE` falls in inverse proportion to the size,
because the model becomes more reliable than the sketch's ranking."""
MIN_LOSS_REDUCTION = 0.01
"""The fraction of the baseline loss that an unsupported signal must remove. A large sample makes
even a negligible reduction significant."""
PUBLISHED_THRESHOLD_FACTOR = 0.5
"""Scales both control thresholds for a published signal, so that one near them does not flap."""
RESIDUAL_CANDIDATE_COUNT = 4
"""How many signals become candidates by their fit to the residuals. Each costs one fit a step."""

MIN_SKETCH_LABELS = 1024
"""With fewer labels, a pair table has under 8 windows in a cell, and its ranking is not used."""
SKILL_Z_SCORE = 3.0
"""Predictions from all signals must follow the target this clearly for the model alone to choose
any signal. It is what keeps the set empty for an unrelated target."""
TRAILING_Z_SCORE = 1.0
"""A set trails all signals if their loss is lower by more than the error."""
COMPLETION_Z_SCORE = 2.0
"""While the set trails, some signal is known to be missing, so a candidate needs only this against
its control. With few labels little can be shown to help, and the search instead continues until
further signals are shown not to help, at the same confidence."""
MAX_COMPLETION_CANDIDATES = 32
"""How many signals the model tries in a step of its own. Each costs one fit."""


class ForwardSelector:
    """Selects signals greedily. The candidates come from CMIM, JMI, mRMR, NFS and the residuals."""

    def __init__(
        self, study_input: StudyInput, evaluator: SubsetEvaluator, nfs_ranking: list[int]
    ) -> None:
        self._input = study_input
        self._config = study_input.config
        self._constraints = study_input.constraints
        self._evaluator = evaluator
        self._nfs_ranking = nfs_ranking
        self._signal_count = len(study_input.admissible)
        self._all_signals = np.flatnonzero(study_input.admissible).tolist()
        self._has_few_labels = study_input.window_count < MIN_SKETCH_LABELS
        self._sketch_ranking = _fuse_rankings(
            list(study_input.rankings.values()), self._signal_count
        )

    def select_signals(self) -> list[int]:
        """Return the signals to publish, best first."""
        if self._input.pinned is not None and self._config.k != "auto":
            return self._input.pinned
        best_set = self._find_best_set()
        selected = self._truncate_to_share(best_set, self._config.share, best_set)
        if self._input.published and self._constraints.is_feasible(self._input.published):
            published = self._reselect_published(best_set)
            if not self._should_replace_published(selected, published, best_set):
                selected = published
        return self._sort_by_merit(selected)

    # Whole sets

    def _find_best_set(self) -> list[int]:
        """Return the best set within the constraints, before `k = "auto"` truncates it."""
        required = self._constraints.required
        if self._input.pinned is not None:
            optional = [signal for signal in self._input.pinned if signal not in required]
            return [*required, *optional]
        sets = [self._search_among(self._input.admissible)]
        if self._config.budget is not None and self._config.method == "auto":
            sets.append(self._search_among(self._input.admissible, scale_by_cost=True))
        return sets[int(self._evaluator.compute_losses(sets).argmin())]

    def _reselect_published(self, best_set: list[int]) -> list[int]:
        """Return the published signals that are still useful."""
        is_published = indices_to_mask(self._signal_count, self._input.published)
        signals = self._search_among(is_published & self._input.admissible)
        # Hysteresis: the set shrinks only if that loses half of what `share` allows, or less.
        shrink_share = (1 + self._config.share) / 2
        return self._truncate_to_share(signals, shrink_share, best_set)

    def _should_replace_published(
        self, candidate_set: list[int], published: list[int], best_set: list[int]
    ) -> bool:
        if self._config.k == "auto":
            # Hysteresis: the set stays until it loses 1.5 times what `share` allows.
            min_share = (3 * self._config.share - 1) / 2
            published_skill, best_skill = 1 - self._evaluator.compute_losses([published, best_set])
            if published_skill >= min_share * best_skill:
                return False
        if not published:
            return True
        reduction = self._evaluator.compute_loss_reduction(candidate_set, published)
        return reduction.is_significant(REPLACEMENT_Z_SCORE)

    def _truncate_to_share(
        self, signals: list[int], share: float, best_set: list[int]
    ) -> list[int]:
        """With `k = "auto"`, return the shortest prefix that has `share` of the best skill."""
        if self._config.k != "auto" or not signals:
            return signals
        best_losses = self._evaluator.compute_losses(_get_prefixes(best_set, min_size=1))
        best_skill = 1 - best_losses.min(initial=1)
        prefixes = _get_prefixes(signals, min_size=max(len(self._constraints.required), 1))
        is_sufficient = 1 - self._evaluator.compute_losses(prefixes) >= share * best_skill
        return prefixes[int(is_sufficient.argmax())] if is_sufficient.any() else signals

    def _sort_by_merit(self, signals: list[int]) -> list[int]:
        """Reorder greedily by loss if `keep` or `budget` has affected the order of the search."""
        if not self._constraints.required and self._config.budget is None:
            return signals
        ordered: list[int] = []
        remaining = list(signals)
        while remaining:
            losses = self._evaluator.compute_losses([*ordered, signal] for signal in remaining)
            ordered.append(remaining.pop(int(losses.argmin())))
        return ordered

    # Steps of the search. Each `_choose_` method returns the signals to add, or an empty list.

    def _search_among(self, available: Mask, scale_by_cost: bool = False) -> list[int]:
        """Add `available` signals to the required ones until none helps or none is allowed."""
        selected = list(self._constraints.required)
        choosers = [self._choose_additions]
        if self._config.method == "auto":
            is_sketch_used = not self._has_few_labels or not self._has_skill()
            choosers = (
                [*choosers, self._choose_by_model] if is_sketch_used else [self._choose_by_model]
            )
        for choose_additions in choosers:
            while (allowed := self._constraints.get_candidate_mask(selected, available)).any():
                additions = choose_additions(selected, allowed, scale_by_cost)
                if not additions:
                    break
                selected += additions
        return selected

    def _choose_by_model(
        self, selected: list[int], allowed: Mask, scale_by_cost: bool
    ) -> list[int]:
        """Choose the signal with the lowest loss, if `selected` is not yet good enough."""
        allowed = allowed & ~self._input.duplicates[selected].any(axis=0)
        if not allowed.any() or not self._is_incomplete(selected) or not self._has_skill():
            return []
        candidates = self._get_candidates(
            selected, allowed, scale_by_cost, MAX_COMPLETION_CANDIDATES
        )
        best = self._sort_by_gain(list(dict.fromkeys(candidates)), selected, scale_by_cost)[0]
        if not self._has_few_labels:
            return [best] if self._beats_control(best, selected, COMPLETION_Z_SCORE) else []
        reduction = self._evaluator.compute_loss_reduction([*selected, best], selected)
        upper_bound = reduction.mean + COMPLETION_Z_SCORE * reduction.standard_error
        return [best] if not selected or upper_bound > 0 else []

    def _is_incomplete(self, selected: list[int]) -> bool:
        """Return whether `selected` trails all signals or, with few labels, might do so."""
        if not self._has_few_labels:
            reduction = self._evaluator.compute_loss_reduction(self._all_signals, selected)
            return reduction.is_significant(TRAILING_Z_SCORE)
        lead = self._evaluator.compute_loss_reduction(selected, self._all_signals)
        return not selected or not lead.is_significant(CONTROL_Z_SCORE)

    def _has_skill(self) -> bool:
        """Return whether the signals together are shown to predict the target."""
        return self._evaluator.compute_covariance(self._all_signals).is_significant(SKILL_Z_SCORE)

    def _choose_additions(
        self, selected: list[int], allowed: Mask, scale_by_cost: bool
    ) -> list[int]:
        """Choose one signal or a pair, whichever gains more per signal."""
        if self._config.method == "nfs":
            single = self._choose_by_nfs_rank(selected, allowed)
        else:
            single = self._choose_by_loss(selected, allowed, scale_by_cost)
        pair = self._choose_interacting_pair(selected, allowed)
        if not pair or not single:
            return pair or single
        if self._compute_gain(pair, selected) > 2 * self._compute_gain(single, selected):
            return pair
        return single

    def _choose_by_nfs_rank(self, selected: list[int], allowed: Mask) -> list[int]:
        """Choose NFS's first signal that is neither noise nor a duplicate."""
        ranking = [signal for signal in self._nfs_ranking if allowed[signal]]
        for rank, signal in enumerate(ranking):
            if self._is_supported_by_sketch(signal, selected):
                return [signal]
            if rank < self._constraints.max_signal_count and self._beats_control(signal, selected):
                return [signal]
        return []

    def _choose_by_loss(self, selected: list[int], allowed: Mask, scale_by_cost: bool) -> list[int]:
        """Choose the sketch's top-ranked signal, unless a candidate is significantly better."""
        supported = (
            signal
            for signal in self._sketch_ranking
            if allowed[signal] and self._is_supported_by_sketch(signal, selected)
        )
        top_ranked = list(islice(supported, 1))
        candidates = top_ranked + self._get_candidates(selected, allowed, scale_by_cost)
        for signal in self._sort_by_gain(list(dict.fromkeys(candidates)), selected, scale_by_cost):
            if signal in top_ranked:
                return [signal]
            is_supported = self._is_supported_by_sketch(signal, selected)
            if not is_supported and not self._beats_control(signal, selected):
                continue
            if scale_by_cost or not top_ranked:
                return [signal]
            if self._beats_top_ranked(signal, top_ranked[0], selected):
                return [signal]
        return []

    def _choose_interacting_pair(self, selected: list[int], allowed: Mask) -> list[int]:
        """Choose two signals that are informative only together, which only NFS can find."""
        is_unsupported = allowed & ~self._input.eligible
        leading_signals = self._nfs_ranking[: 2 * self._constraints.max_signal_count]
        pair = [signal for signal in leading_signals if is_unsupported[signal]][:2]
        if len(pair) < 2 or not self._constraints.is_feasible(selected + pair):
            return []
        first, second = pair
        is_useful = (
            self._compute_gain(pair, selected) > MIN_LOSS_REDUCTION
            and self._beats_control(first, [*selected, second])
            and self._beats_control(second, [*selected, first])
        )
        return pair if is_useful else []

    def _get_candidates(
        self,
        selected: list[int],
        allowed: Mask,
        scale_by_cost: bool,
        residual_count: int = RESIDUAL_CANDIDATE_COUNT,
    ) -> list[int]:
        """Return each ranking's next signal, and the signals that best explain the residuals."""
        candidates = []
        for ranking in [*self._input.rankings.values(), self._nfs_ranking]:
            candidates += [signal for signal in ranking if allowed[signal]][:1]
        residuals = self._evaluator.compute_residuals(selected)
        scores = score_residual_agreement(self._input.codes, residuals, self._evaluator.folds)
        if scale_by_cost:
            scores = self._constraints.scale_by_cost(scores, selected)
        residual_ranking = [signal for signal in np.argsort(-scores).tolist() if allowed[signal]]
        return candidates + residual_ranking[:residual_count]

    def _sort_by_gain(
        self, candidates: list[int], selected: list[int], scale_by_cost: bool
    ) -> list[int]:
        extended_sets = [[*selected, signal] for signal in candidates]
        losses = self._evaluator.compute_losses([selected, *extended_sets])
        gains: Floats = np.zeros(self._signal_count)
        gains[candidates] = losses[0] - losses[1:]
        if scale_by_cost:
            gains = self._constraints.scale_by_cost(gains, selected)
        return sorted(candidates, key=lambda signal: -gains[signal])

    # Tests of one candidate

    def _is_supported_by_sketch(self, candidate: int, selected: list[int]) -> bool:
        """Return whether `candidate` is significant and duplicates no selected signal.

        A marginal candidate must also reduce the loss, unless it would be the first signal.
        """
        if not self._input.eligible[candidate] or self._input.duplicates[candidate, selected].any():
            return False
        if selected and self._input.marginal[candidate]:
            return self._compute_gain([candidate], selected) > 0
        return True

    def _beats_top_ranked(self, candidate: int, top_ranked: int, selected: list[int]) -> bool:
        size_factor = min(SMALL_SAMPLE_WINDOWS / self._evaluator.effective_sample_size, 1)
        reduction = self._evaluator.compute_loss_reduction(
            [*selected, candidate], [*selected, top_ranked]
        )
        return reduction.is_significant(OVERRIDE_Z_SCORE * size_factor)

    def _beats_control(
        self, candidate: int, selected: list[int], z_score: float = CONTROL_Z_SCORE
    ) -> bool:
        """Return whether adding `candidate` to `selected` reduces the loss more than a control.

        Extra columns can improve a forest without adding information. The control is a copy of the
        selected signal that `candidate` duplicates, or otherwise `candidate` circularly shifted.
        """
        factor = PUBLISHED_THRESHOLD_FACTOR if candidate in self._input.published else 1
        min_reduction = MIN_LOSS_REDUCTION * factor
        if self._compute_gain([candidate], selected) <= min_reduction:
            return False
        duplicated = [signal for signal in selected if self._input.duplicates[candidate, signal]]
        if duplicated:
            control = get_duplicate_control(duplicated[0])
        else:
            control = get_shifted_control(candidate)
        reduction = self._evaluator.compute_loss_reduction(
            [*selected, candidate], [*selected, control]
        )
        return reduction.mean > min_reduction and reduction.is_significant(z_score * factor)

    def _compute_gain(self, additions: list[int], selected: list[int]) -> float:
        """Return the mean loss reduction from adding `additions` to `selected`."""
        return self._evaluator.compute_loss_reduction(selected + additions, selected).mean


def _get_prefixes(signals: list[int], min_size: int) -> list[list[int]]:
    return [signals[:size] for size in range(min_size, len(signals) + 1)]


def _fuse_rankings(rankings: list[list[int]], signal_count: int) -> list[int]:
    """Return every signal, ordered by the sum of its reciprocal ranks."""
    scores = np.zeros(signal_count)
    for ranking in rankings:
        scores[ranking] += 1 / (1 + np.arange(len(ranking)))
    return np.argsort(-scores, kind="stable").tolist()
