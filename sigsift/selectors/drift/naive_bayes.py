"""A naive Bayes predictor of the target that is read from the count tables, without training."""

from dataclasses import dataclass

import numpy as np

from sigsift.batches import Floats, Ints, StateDict
from sigsift.selectors.sketches.contingency_tables import BinnedWindows

SMOOTHING_MASS = 0.1
"""The probability mass spread over a feature's bins, so an empty bin cannot rule out an outcome."""
_MIN_TOTAL = 1e-9
"""Avoids a division by 0 for an outcome that has no counts."""


@dataclass(frozen=True)
class NaiveBayes:
    """Predicts the outcome from a few binned features, with a uniform prior."""

    features: Ints
    joint_counts: Floats
    """(features, bins, outcomes)."""

    @classmethod
    def create_empty(cls) -> "NaiveBayes":
        """Create a model that cannot predict."""
        return cls(np.zeros(0, np.int64), np.zeros((0, 1, 1)))

    @property
    def can_predict(self) -> bool:
        """Whether at least two outcomes have counts."""
        return bool(np.count_nonzero(self.joint_counts.sum(axis=(0, 1))) >= 2)

    def compute_losses(self, binned: BinnedWindows, is_ordinal: bool) -> Floats:
        """Return (2, windows): the class-balanced Brier scores of the model and a uniform baseline.

        Ordinal outcomes, the bins of a numeric target, get ranked probability scores instead.
        """
        totals = self.joint_counts.sum(axis=1, keepdims=True)
        outcome_totals = totals.sum(axis=(0, 1))
        is_known = outcome_totals > 0
        is_actual = binned.outcomes[:, None] == np.arange(len(outcome_totals))
        weights = (is_actual[:, is_known] / outcome_totals[is_known]).sum(axis=1) * binned.weights

        def compute_loss(odds: Floats) -> Floats:
            errors = odds / odds.sum(axis=-1, keepdims=True) - is_actual
            if is_ordinal:
                errors = errors.cumsum(axis=1)
            return (errors**2).sum(axis=1) * weights

        uniform_odds = is_known.astype(np.float64)
        model_odds = uniform_odds * self._compute_odds(binned, totals)
        return np.array([compute_loss(model_odds), compute_loss(uniform_odds)])

    def _compute_odds(self, binned: BinnedWindows, totals: Floats) -> Floats:
        """Return (windows, outcomes): probabilities that are not normalised."""
        feature_count, bin_count, _ = self.joint_counts.shape
        frequencies = self.joint_counts / np.maximum(totals, _MIN_TOTAL)
        likelihoods = frequencies + SMOOTHING_MASS / bin_count
        # The extra bin is that of a skipped feature, which is no evidence for any outcome.
        log_likelihoods = np.pad(np.log(likelihoods), ((0, 0), (0, 1), (0, 0)))
        codes = binned.codes[:, self.features]
        logits = log_likelihoods[np.arange(feature_count), codes].sum(axis=1)
        temperature = feature_count**0.5  # Correlated features would make the model overconfident.
        return np.exp((logits - logits.max(axis=1, keepdims=True)) / temperature)

    def state_dict(self) -> StateDict:
        return {"features": self.features, "joint": self.joint_counts}

    @classmethod
    def from_state_dict(cls, state: StateDict) -> "NaiveBayes":
        return cls(features=state["features"], joint_counts=state["joint"])
