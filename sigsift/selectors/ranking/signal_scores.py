"""Scores every signal's relevance and significance from the sketch, and ranks signals by them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from sigsift.batches import Floats, Mask
from sigsift.message import Reason
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.filters.result import FilterResult
from sigsift.selectors.ranking.criteria import CRITERIA
from sigsift.selectors.ranking.pair_scores import PairScores
from sigsift.selectors.ranking.sender_significance import (
    compute_value_significance,
    find_repeated_presence,
)
from sigsift.selectors.ranking.two_stage_search import TwoStageSearch, select_features_per_signal
from sigsift.selectors.sketches.discretizer import MISSING_BIN
from sigsift.selectors.sketches.information import Dependence
from sigsift.selectors.sketches.significance import (
    compute_significance_scores,
    get_significance_threshold,
)
from sigsift.selectors.sketches.sketch import Sketch

STRICT_THRESHOLD_FACTOR = 1.5
"""Raises the significance threshold where chance is a likely explanation. No signal counts unless
one passes the strict threshold. An accumulator or a per-unit constant must pass it itself, because
its evidence amounts to one value a unit."""
WEAK_SIGNIFICANCE_THRESHOLD = 1.0
"""A held-out gain of one standard error. It is enough for a published signal to stay significant,
which prevents flapping, and for a feature of a significant signal to be used."""
MIN_DUPLICATE_RELEVANCE_SHARE = 0.98
"""A published signal replaces its selected duplicate if it has this share of the relevance. The
margin allows for differences in binning, but not for a noisier copy."""
MIN_MISSING_SHARE = 0.05
"""A signal that is missing in more windows than this is also tested on its values alone. Fewer
missing values change a score too little to repay the second test."""


class SignalScores(FilterResult):
    """The sketch's evidence about each signal. It is valid until the sketch is next updated.

    Where the target is computed from the signals, a significance test proves nothing, so the
    caller passes the `informative` signals instead. `record_tables` is passed to `PairScores`.
    """

    def __init__(
        self,
        sketch: Sketch,
        config: SelectionConfig,
        blocked: Mapping[int, Reason],
        published: Collection[int] = (),
        record_tables: bool = False,
        informative: Collection[int] | None = None,
    ) -> None:
        has_labels = informative is None
        super().__init__(sketch, config, blocked, published, has_labels=has_labels)
        self.features = sketch.features
        shape = (len(sketch.names), len(sketch.features))
        target_tables = sketch.tables.target_tables
        joint_counts = target_tables.get_joint_counts()
        relevance = Dependence.from_tables(joint_counts).get_relevance(config.relevance)
        self.relevance = relevance.reshape(shape)
        """(signals, features)."""
        significance = compute_significance_scores(target_tables.counts, sketch.is_number)
        self.significance = significance.reshape(shape)
        """(signals, features)."""
        if has_labels:
            self._test_values_of_incomplete_signals(sketch, joint_counts)

        is_bin_occupied = np.einsum("fby->fb", joint_counts[:, :MISSING_BIN]) > 0
        is_feature_constant = is_bin_occupied.sum(axis=-1).reshape(shape) <= 1
        is_unit_constant = is_feature_constant[:, self.features.get_longest_window_index("std")]
        is_accumulator = self.to_mask(
            [signal for signal, reason in self.filtered.items() if reason == "accumulator"]
        )
        self.is_significant, self.marginal = self._test_significance(
            identifies_units=is_accumulator | is_unit_constant
        )
        if informative is not None:
            self.is_significant = self.to_mask(informative)
        self.is_constant: Mask = is_feature_constant.all(axis=1) & ~self.is_significant

        self.admissible: Mask = ~self.to_mask(self.filtered) & ~self.is_constant
        """The signals that pass the filters. A study may select one that is not significant."""
        if sketch.folds.by_unit and has_labels:
            # Held-out units can show that an accumulator is useful. Time blocks cannot.
            self.admissible |= is_accumulator
        self.eligible: Mask = self.admissible & self.is_significant

        get_windows = cache(sketch.create_reservoir_view)
        self.within_signal = PairScores(sketch.tables.within_signal, get_windows, record_tables)
        self.between_signals = PairScores(sketch.tables.between_signals, get_windows, record_tables)
        self.best_features = select_features_per_signal(
            self.relevance, self._get_usable_features(), config.per_signal, self.within_signal
        )
        """(signals, `per_signal`): the feature indices that stage one keeps, best first."""
        self._search = TwoStageSearch(
            self.best_features, self.relevance, self.duplicates, self.between_signals
        )

    def rank_signals(self, criterion: str, runner_up_count: int = 0) -> list[int]:
        """Return the signals that `criterion` selects, followed by the next best."""
        max_signal_count = self.constraints.max_signal_count + runner_up_count
        constraints = replace(self.constraints, max_signal_count=max_signal_count)
        return self._search.select_signals(CRITERIA[criterion], constraints, self.eligible)

    def select_signals(self, criterion: str, initial: Collection[int] = ()) -> list[int]:
        """Return a set that contains `initial` and prefers published signals, best first."""
        score = CRITERIA[criterion]
        constraints = replace(self.constraints, required=(*self.constraints.required, *initial))
        selected = self._search.select_signals(score, constraints, self.eligible, self.published)

        # Search again among those, so that constraints and hysteresis do not affect the order.
        no_limits = replace(constraints, required=(), max_signal_count=len(selected), budget=np.inf)
        ordering_search = replace(self._search, duplicates=np.zeros_like(self.duplicates))
        return ordering_search.select_signals(score, no_limits, self.to_mask(selected))

    def prefer_published_duplicates(self, selected: list[int]) -> list[int]:
        """Return `selected` with new signals replaced by equally good published duplicates."""
        relevance = self.relevance.max(axis=1)
        selected = list(selected)
        for rank, signal in enumerate(selected):
            if signal in self.published:
                continue
            for published in self.published:
                can_replace = (
                    self.duplicates[signal, published]
                    and relevance[published] >= MIN_DUPLICATE_RELEVANCE_SHARE * relevance[signal]
                    and published not in selected
                    and self.eligible[published]
                )
                swapped = [*selected[:rank], published, *selected[rank + 1 :]]
                if can_replace and self.constraints.is_feasible(swapped):
                    selected[rank] = published
        return selected

    def _test_values_of_incomplete_signals(self, sketch: Sketch, joint_counts: Floats) -> None:
        """Correct `significance` for the signals that only some units or windows have."""
        value_counts = joint_counts[:: len(self.features)].sum(axis=2)
        is_incomplete = value_counts[:, MISSING_BIN] > MIN_MISSING_SHARE * value_counts.sum(axis=1)
        if not is_incomplete.any():
            return
        senders = sketch.find_senders()
        value_significance = compute_value_significance(sketch, senders, is_incomplete)
        threshold = get_significance_threshold(len(self.names))
        is_unfiltered = ~self.to_mask(self.filtered)
        by_value = is_unfiltered & (value_significance.max(axis=1) > threshold)
        by_presence = is_unfiltered & is_incomplete & ~by_value
        by_presence &= self.significance.max(axis=1) > WEAK_SIGNIFICANCE_THRESHOLD
        self.significance[find_repeated_presence(sketch, senders, by_presence, by_value)] = 0
        self.significance = np.maximum(self.significance, value_significance)

    def _test_significance(self, identifies_units: Mask) -> tuple[Mask, Mask]:
        """Return which signals are significant, and which are marginal.

        A study selects a marginal signal only if it also reduces the model's loss.
        """
        scores = self.significance.max(axis=1)
        threshold = get_significance_threshold(len(self.names))
        passes_strict = scores > STRICT_THRESHOLD_FACTOR * threshold
        passes_normal = (scores > threshold) & passes_strict.any()
        is_published = self.to_mask(self.published)
        is_significant = np.where(identifies_units, passes_strict, passes_normal)
        if scores.max() > threshold:  # Otherwise the published signals that pass do so by chance.
            is_significant |= is_published & (scores > WEAK_SIGNIFICANCE_THRESHOLD)
        is_marginal = (identifies_units | ~passes_strict) & ~is_published
        return is_significant, is_marginal

    def _get_usable_features(self) -> Mask:
        """Return each signal's features with a held-out gain, or else its most relevant one."""
        has_gain = self.significance > WEAK_SIGNIFICANCE_THRESHOLD
        is_usable: Mask = has_gain & self.is_significant[:, None]
        other_signals = np.flatnonzero(~is_usable.any(axis=1))
        is_usable[other_signals, self.relevance[other_signals].argmax(axis=1)] = True
        return is_usable
