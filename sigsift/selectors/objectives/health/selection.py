"""Builds the health result: signals that track degradation in every unit, most relevant first.

It has no validation. The index is computed from the signals, so predicting it proves nothing.
"""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from sigsift.batches import Floats, Mask, Values
from sigsift.config_base import matches_any_pattern
from sigsift.message import Health, ObjectiveResult, Reason, Signal
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.objectives.health.estimators import (
    ESTIMATORS,
    compute_kde_mutual_information,
)
from sigsift.selectors.objectives.health.index import HealthIndex
from sigsift.selectors.objectives.health.quality import MIN_UNITS_FOR_TREND_TEST, HealthIndexQuality
from sigsift.selectors.objectives.health.unit_trends import MIN_FAILURE_MODE_FRACTION, UnitTrends
from sigsift.selectors.ranking import explanations
from sigsift.selectors.ranking.signal_scores import SignalScores
from sigsift.selectors.ranking.two_stage_search import HYSTERESIS_BONUS
from sigsift.selectors.sketches.sketch import Sketch

ESTIMATOR_SAMPLE_WINDOWS = 1024
"""The windows whose raw values are scored. The time of a kernel estimate is quadratic in this."""
REDUNDANT_PAIR_CANDIDATES = 5
"""Only this many of the most correlated pairs get the expensive kernel estimate."""
_MIN_BEST_SCORE = 1e-12
"""Avoids a division by 0."""


def select_health_signals(
    sketch: Sketch,
    index: HealthIndex,
    config: SelectionConfig,
    blocked: Mapping[int, Reason],
    published: Collection[int],
) -> ObjectiveResult:
    """Select the signals that best track `index`, or none if it shows no degradation."""
    names = sketch.names
    reservoir = sketch.reservoir
    entries = reservoir.entries[reservoir.get_slots_by_age()]
    quality = HealthIndexQuality.from_index(entries["unit"], entries["step"], entries["target"])
    context = index.conditions.context.tolist()
    trends = UnitTrends.from_reservoir(reservoir, index)
    is_degrading = trends.find_consistent_signals()
    is_degrading[: len(index.tracks_degradation)] |= index.tracks_degradation
    degrading = np.flatnonzero(is_degrading).tolist() if quality.degrades else []
    blocked = {**blocked, **dict.fromkeys(context, "context")}
    scores = SignalScores(sketch, config, blocked, published, informative=degrading)

    slots = reservoir.draw_slots(ESTIMATOR_SAMPLE_WINDOWS)
    z_scores = index.transform_values(reservoir.values[slots, -1:])[:, 0]
    rankings = {method: scores.rank_signals(method) for method in ("mrmr", "cmim")}
    if config.estimator == "bins":
        relevance = scores.relevance.max(axis=1)
        covering = _select_covering_signals(scores, relevance, trends)
        if config.method == "auto":
            selected = _select_by_relevance(scores, relevance, covering)
        else:
            selected = scores.select_signals(config.method, covering)
        signals = list(explanations.describe_selected(scores, selected))
    else:
        index_values = reservoir.entries["target"][slots]
        relevance = _estimate_relevance(config.estimator, z_scores, index_values, scores)
        covering = _select_covering_signals(scores, relevance, trends)
        selected = _select_by_relevance(scores, relevance, covering)
        rankings[config.estimator] = selected
        signals = list(_describe_with_relevance(scores, selected, relevance))

    # Signals that appeared after the last fit have no loading.
    loadings = zip(names, index.loadings.round(4).tolist(), strict=False)
    return ObjectiveResult(
        signals=signals,
        dropped=list(explanations.describe_dropped(scores, selected)),
        warnings=list(_get_warnings(quality, index, names)),
        rankings={
            method: [names[signal] for signal in ranking] for method, ranking in rankings.items()
        },
        context=[names[signal] for signal in context],
        health=Health(
            degrades=quality.degrades,
            monotonicity=round(quality.monotonicity, 4),
            trendability=round(quality.trendability, 4),
            prognosability=round(quality.prognosability, 4),
            conditions=len(index.conditions),
            loadings={name: loading for name, loading in loadings if loading},
            most_redundant=[names[signal] for signal in _find_redundant_pair(z_scores, scores)],
        ),
    )


def _get_warnings(
    quality: HealthIndexQuality, index: HealthIndex, names: tuple[str, ...]
) -> Iterator[str]:
    if not quality.degrades:
        yield "No degradation found: the index does not rise with age in most units."
    elif quality.unit_count < MIN_UNITS_FOR_TREND_TEST:
        yield (
            f"With under {MIN_UNITS_FOR_TREND_TEST} units (here {quality.unit_count}), "
            "degradation cannot be distinguished from any other slow drift."
        )
    for signal, name in enumerate(names):
        is_requested = matches_any_pattern(name, index.context_patterns)
        if is_requested and signal not in index.conditions.context:
            yield f'"{name}" is not used as context: it is constant, or missing too often.'


def _estimate_relevance(
    estimator: str, z_scores: Values, index_values: Floats, scores: SignalScores
) -> Floats:
    """Return each selectable signal's score under `estimator`, as a fraction of the best."""
    relevance = np.zeros(z_scores.shape[1])
    is_selectable = scores.eligible | scores.to_mask(scores.constraints.required)
    for signal in np.flatnonzero(is_selectable):
        signal_values = z_scores[:, signal].astype(np.float64)
        relevance[signal] = ESTIMATORS[estimator](signal_values, index_values)
    return relevance / max(relevance.max(), _MIN_BEST_SCORE)


def _select_covering_signals(
    scores: SignalScores, relevance: Floats, trends: UnitTrends
) -> list[int]:
    """Return signals that together track degradation in nearly all units in which any signal does.

    Relevance alone would fill the set with the sensors of the largest failure mode. Here it only
    decides among the signals that cover about as many further units as the best one.
    """
    is_tracked = trends.find_tracked_units(scores.eligible)
    is_measured = ~np.isnan(trends.correlations) & is_tracked.any(axis=1, keepdims=True)
    sender_counts = np.maximum(is_measured.sum(axis=0), 1)
    # A published signal gets twice the tolerance, which prevents flapping.
    tolerances = np.where(scores.to_mask(scores.published), 2, 1) * MIN_FAILURE_MODE_FRACTION
    selected = list(scores.constraints.required)
    while True:
        is_candidate = _get_candidate_mask(scores, selected)
        is_covered = is_tracked[:, selected].any(axis=1)
        new_unit_counts = is_tracked[~is_covered].sum(axis=0)
        # One unit is discounted, so that it cannot decide in a small fleet either.
        best_gain = ((new_unit_counts - 1) / sender_counts)[is_candidate].max(initial=0)
        if best_gain <= MIN_FAILURE_MODE_FRACTION:
            return selected
        gains = new_unit_counts / sender_counts
        is_candidate &= (gains >= best_gain - tolerances) & (gains > 0)
        selected.append(_find_most_relevant(scores, relevance, selected, is_candidate))


def _select_by_relevance(scores: SignalScores, relevance: Floats, initial: list[int]) -> list[int]:
    """Return `initial` and the most relevant other signals, best first, without duplicates.

    CMIM is not the default here, as its later picks would only explain the noise in the index.
    """
    selected = list(initial)
    while True:
        is_candidate = _get_candidate_mask(scores, selected)
        if not is_candidate.any():
            return sorted(selected, key=lambda signal: -relevance[signal])
        selected.append(_find_most_relevant(scores, relevance, selected, is_candidate))


def _get_candidate_mask(scores: SignalScores, selected: list[int]) -> Mask:
    is_duplicate = scores.duplicates[selected].any(axis=0)
    return scores.constraints.get_candidate_mask(selected, scores.eligible & ~is_duplicate)


def _find_most_relevant(
    scores: SignalScores, relevance: Floats, selected: list[int], is_candidate: Mask
) -> int:
    """Return the candidate with the highest relevance per cost, preferring a published one."""
    hysteresis_factors = np.where(scores.to_mask(scores.published), 1 + HYSTERESIS_BONUS, 1.0)
    priorities = scores.constraints.scale_by_cost(relevance * hysteresis_factors, selected)
    return int(np.where(is_candidate, priorities, -np.inf).argmax())


def _describe_with_relevance(
    scores: SignalScores, selected: list[int], relevance: Floats
) -> Iterator[Signal]:
    """Describe the selected signals with a relevance that was estimated from their raw values."""
    descriptions = explanations.describe_selected(scores, selected)
    for description, value in zip(descriptions, relevance[selected].tolist(), strict=True):
        yield description.model_copy(update={"features": ["value"], "relevance": round(value, 4)})


def _find_redundant_pair(z_scores: Values, scores: SignalScores) -> list[int]:
    """Return, of the most correlated pairs, the one with the highest mutual information."""

    def compute_pair_information(pair: list[int]) -> float:
        first_values, second_values = z_scores[:, pair].T
        return compute_kde_mutual_information(first_values, second_values)

    signals = np.flatnonzero(scores.admissible)
    columns = np.nan_to_num(z_scores[:, signals]).astype(np.float64)
    firsts, seconds = np.triu_indices(len(signals), 1)
    products = np.abs(columns.T @ columns)[firsts, seconds]
    top_pairs = np.argsort(-products)[:REDUNDANT_PAIR_CANDIDATES]
    pairs = [[int(signals[firsts[pair]]), int(signals[seconds[pair]])] for pair in top_pairs]
    return max(pairs, key=compute_pair_information, default=[])
