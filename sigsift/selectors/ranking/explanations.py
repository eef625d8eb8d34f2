"""Builds the message's entries for selected and dropped signals, and the ranking's warnings."""

from collections.abc import Iterator, Sequence

import numpy as np

from sigsift.batches import Floats
from sigsift.message import Dropped, Signal
from sigsift.selectors.ranking.signal_scores import SignalScores
from sigsift.selectors.ranking.two_stage_search import NO_FEATURE
from sigsift.selectors.sketches.folds import MIN_UNIT_COUNT, MIN_UNITS_PER_CLASS
from sigsift.selectors.sketches.information import Dependence, compute_conditional_information
from sigsift.selectors.sketches.sketch import Sketch

REDUNDANT_RELEVANCE_SHARE = 0.5
"""A dropped signal is reported as redundant if it has less than this share of its relevance left
given one selected signal: that signal then carries most of its information."""
MIN_REDUNDANT_DEPENDENCE = 0.5
"""The two must also be dependent themselves, at least as much as two normal variables with this
correlation. A signal that merely adds little to a selected one is outranked, not redundant."""
MIN_REDUNDANT_OVERLAP = 0.5
"""The selected signal must be present in this share of the windows that have the dropped one."""


def describe_selected(scores: SignalScores, selected: Sequence[int]) -> Iterator[Signal]:
    """Yield each signal's best features, relevance, and highest redundancy with an earlier one."""
    top_features = scores.best_features[:, 0]
    feature_names = scores.features.names
    for rank, signal in enumerate(selected):
        earlier_features = top_features[list(selected[:rank])]
        redundancy, _ = scores.between_signals.score_pairs(
            np.repeat(top_features[signal], rank), earlier_features
        )
        features = [feature for feature in scores.best_features[signal] if feature != NO_FEATURE]
        yield Signal(
            name=scores.names[signal],
            features=[feature_names[feature % len(feature_names)] for feature in features],
            relevance=round(float(scores.relevance.flat[top_features[signal]]), 4),
            redundancy=round(float(redundancy.max(initial=0)), 4),
        )


def describe_dropped(scores: SignalScores, selected: Sequence[int]) -> Iterator[Dropped]:
    """Yield every other signal with the reason for dropping it, the most relevant first."""
    substitutes = _find_substitutes(scores, selected)
    is_affordable = scores.constraints.get_affordable_mask(selected)
    for signal in np.argsort(-scores.relevance.max(axis=1), kind="stable").tolist():
        name = scores.names[signal]
        if signal in selected:
            continue
        if signal in scores.filtered:
            yield Dropped(name=name, reason=scores.filtered[signal])
        elif scores.is_constant[signal]:
            yield Dropped(name=name, reason="constant")
        elif signal in substitutes:
            yield Dropped(name=name, reason="redundant", twin=scores.names[substitutes[signal]])
        elif not scores.is_significant[signal]:
            yield Dropped(name=name, reason="noise")
        elif is_affordable[signal]:
            yield Dropped(name=name, reason="outranked")
        else:
            yield Dropped(name=name, reason="over_budget")


def get_ranking_warnings(
    scores: SignalScores, selected: Sequence[int], sketch: Sketch
) -> Iterator[str]:
    """Yield the reasons why `selected` may be unreliable."""
    if not sketch.can_test_significance:
        yield "The target has varied in too few units or time blocks to test any signal."
        return
    if not sketch.folds.by_unit:
        yield (
            f"Holding out units requires {MIN_UNIT_COUNT} of them, and {MIN_UNITS_PER_CLASS} in "
            "most classes, so significance is tested across time blocks. A signal that only "
            "identifies units, or only drifts, may appear relevant."
        )
    if not selected and not scores.is_significant.any():
        yield "No signal predicts the target better than noise does."
    for signal in scores.close_to_target.tolist():
        if signal in selected:
            yield (
                f'"{scores.names[signal]}" follows the target closely. '
                "Exclude it if it will be unavailable at prediction time."
            )


def _find_substitutes(scores: SignalScores, selected: Sequence[int]) -> dict[int, int]:
    """Map each redundant signal to the selected one that it duplicates or that best explains it."""
    if not selected:
        return {}
    top_features = scores.best_features[:, 0]
    dropped = np.flatnonzero(scores.eligible & ~scores.to_mask(selected))
    dropped_features = top_features[dropped]
    remaining_shares = np.array(
        [
            _compute_remaining_shares(scores.between_signals.get_counts(dropped_features, feature))
            for feature in top_features[list(selected)]
        ]
    )
    is_redundant = remaining_shares.min(axis=0) < REDUNDANT_RELEVANCE_SHARE
    closest = np.array(selected)[remaining_shares.argmin(axis=0)]
    substitutes = dict(
        zip(dropped[is_redundant].tolist(), closest[is_redundant].tolist(), strict=True)
    )
    # In reverse, so that a duplicate of several selected signals names the best of them.
    for signal in reversed(selected):
        for duplicate in np.flatnonzero(scores.duplicates[signal]).tolist():
            substitutes[duplicate] = signal
    return substitutes


def _compute_remaining_shares(counts: Floats) -> Floats:
    """Return the share of each dropped feature's relevance that is left given the selected one.

    `counts` is (pairs, dropped bin, selected bin, outcome), and the last bins are missing. The
    share is 1 unless the two features are dependent and are mostly present together.
    """
    both_present = counts[:, :-1, :-1]
    totals = both_present.sum(axis=(1, 2, 3))
    overlaps = totals > MIN_REDUNDANT_OVERLAP * counts[:, :-1].sum(axis=(1, 2, 3))
    dependence = Dependence.from_tables(both_present.sum(axis=3))
    normal_information = -np.log(1 - MIN_REDUNDANT_DEPENDENCE**2) / 2
    # A feature with few values cannot share more than its entropy.
    min_information = np.minimum(normal_information, dependence.x_entropy / 2)
    is_dependent = dependence.mutual_information > min_information
    relevance = Dependence.from_tables(both_present.sum(axis=2)).get_relevance("mi")
    shares = compute_conditional_information(both_present) / np.where(relevance > 0, relevance, 1)
    return np.where(overlaps & is_dependent, shares, 1.0)
