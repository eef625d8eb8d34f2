"""Builds the coverage result: the selected signals, the dropped ones and the validation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import numpy as np

from sigsift.batches import Mask
from sigsift.message import Dropped, ObjectiveResult, Reason, Signal, Validation
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.filters.result import FilterResult
from sigsift.selectors.objectives.coverage.reconstruction import (
    ReconstructionScorer,
    search_covering_set,
)
from sigsift.selectors.ranking.two_stage_search import HYSTERESIS_BONUS
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.sketch import Sketch

MIN_REDUNDANT_R2 = 0.5
"""A dropped signal is `redundant` if the selection explains at least half of its variance."""
MIN_SOURCE_WEIGHT_FRACTION = 0.2
"""Sources with less than this fraction of the largest weight are omitted, to keep lists short."""
RANDOM_SET_COUNT = 20
"""The random baseline is a mean over this many sets, each of which costs a regression per fold."""


def select_coverage_signals(
    sketch: Sketch, filters: FilterResult, config: SelectionConfig
) -> ObjectiveResult:
    """Select the signals from which the unfiltered, varying signals are best reconstructed."""
    names = sketch.names
    constraints = filters.constraints
    scorer = ReconstructionScorer.from_sketch(sketch)
    is_eligible = (scorer.pooled.standard_deviations > 0) & ~filters.to_mask(filters.filtered)
    hysteresis_factors = np.where(filters.to_mask(filters.published), 1 + HYSTERESIS_BONUS, 1.0)
    selected = list(search_covering_set(scorer, is_eligible, constraints, hysteresis_factors))
    if config.k == "auto" and selected:
        sufficient_count = _find_sufficient_count(scorer, is_eligible, selected, config.share)
        selected = selected[: max(sufficient_count, len(constraints.required))]

    # Search the chosen set again, so that its order does not depend on costs or on hysteresis.
    only_selected = replace(
        constraints, required=tuple(selected), budget=np.inf, max_signal_count=len(selected)
    )
    contributions = search_covering_set(scorer, is_eligible, only_selected, np.ones(len(names)))
    selected = list(contributions)
    signals = [
        Signal(
            name=names[signal],
            features=["value"],
            relevance=round(contribution.r2_gain, 4),
            redundancy=round(contribution.redundancy, 4),
        )
        for signal, contribution in contributions.items()
    ]
    return ObjectiveResult(
        signals=signals,
        dropped=list(_describe_dropped(sketch, scorer, filters, is_eligible, selected)),
        rankings={"coverage": [names[signal] for signal in selected]},
        validation=_validate_selection(sketch, scorer, is_eligible, selected, config.seed),
    )


def _find_sufficient_count(
    scorer: ReconstructionScorer, is_eligible: Mask, ranking: list[int], share: float
) -> int:
    """Return the length of the shortest prefix with `share` of the best prefix's mean R2."""
    skills = np.array(
        [scorer.compute_skill(prefix, is_eligible) for prefix in _get_prefixes(ranking)]
    )
    is_sufficient = skills >= share * skills.max()
    return int(is_sufficient.argmax()) + 1


def _describe_dropped(
    sketch: Sketch,
    scorer: ReconstructionScorer,
    filters: FilterResult,
    is_eligible: Mask,
    selected: list[int],
) -> Iterator[Dropped]:
    """Yield the signals that are not selected, best reconstructed first."""
    names = filters.names
    r2 = scorer.compute_r2(selected)
    all_weights = np.abs(scorer.compute_regression_weights(selected))
    is_affordable = filters.constraints.get_affordable_mask(selected)
    for signal in np.argsort(-r2, kind="stable").tolist():
        if signal in selected:
            continue
        if not is_eligible[signal]:
            reason = filters.filtered.get(signal) or _explain_zero_variance(sketch, signal)
            yield Dropped(name=names[signal], reason=reason)
            continue
        weights = all_weights[:, signal]
        sources = [
            names[selected[index]]
            for index in np.argsort(-weights)
            if weights[index] >= MIN_SOURCE_WEIGHT_FRACTION * weights.max()
        ]
        if r2[signal] >= MIN_REDUNDANT_R2:
            reason = "redundant"
        elif is_affordable[signal]:
            reason = "outranked"
        else:
            reason = "over_budget"
        yield Dropped(
            name=names[signal],
            reason=reason,
            twin=sources[0] if reason == "redundant" else None,
            r2=round(float(r2[signal]), 4),
            sources=sources if r2[signal] > 0 else [],
        )


def _explain_zero_variance(sketch: Sketch, signal: int) -> Reason:
    """Return why `signal` has no variance among its valid, sampled values."""
    readings = sketch.reservoir.values[:, :, signal]
    minimum = np.fmin.reduce(readings, axis=None)
    maximum = np.fmax.reduce(readings, axis=None)
    if np.isnan(minimum):
        return "missing"
    return "constant" if minimum == maximum else "insufficient_data"


def _validate_selection(
    sketch: Sketch, scorer: ReconstructionScorer, is_eligible: Mask, selected: list[int], seed: int
) -> Validation:
    """Compare the skill of `selected` with that of all signals and of random sets."""

    def compute_skill(signals: list[int]) -> float:
        return round(scorer.compute_skill(signals, is_eligible), 4)

    rng = np.random.default_rng(seed)
    eligible = np.flatnonzero(is_eligible)
    random_sets = [rng.permutation(eligible)[: len(selected)] for _ in range(RANDOM_SET_COUNT)]
    random_skills = [compute_skill(signals.tolist()) for signals in random_sets]
    # A further signal can overfit the regression, but a receiver need not use it as a source.
    curve = list(accumulate(map(compute_skill, _get_prefixes(selected)), max))
    return Validation(
        metric="r2",
        selected=curve[-1] if curve else compute_skill([]),
        all_signals=compute_skill(eligible.tolist()),
        random=round(float(np.mean(random_skills)), 4),
        curve=curve,
        held_out=sketch.folds.group_kind,
        groups=FOLD_COUNT,
        windows=sketch.window_count,
    )


def _get_prefixes(ranking: list[int]) -> list[list[int]]:
    return [ranking[:count] for count in range(1, len(ranking) + 1)]
