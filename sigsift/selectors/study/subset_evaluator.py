"""Cross-validates sets of signals, and tests whether one set has a lower loss than another."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cache

import numpy as np

from sigsift.batches import Floats, Values, WindowSample
from sigsift.limits import MAX_SIGNALS
from sigsift.selectors.numerics.group_folds import assign_groups_to_folds
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.window_features import WindowFeatures
from sigsift.selectors.study.extra_trees import predict_held_out

MAX_WINDOW_ROUNDS = 4 * 8192
"""Windows x rounds of trees in one fit. A full sample gets 4 rounds; a smaller one is noisier and
cheaper, so it gets more."""
MAX_ROUND_COUNT = 16
"""Bounds the rounds for a very small sample, whose error more trees cannot reduce."""
CONTROL_SHIFT_FRACTION = 0.382
"""How far a control is shifted, as a fraction of the sample. This is the golden section, which is
far from every simple ratio, so units of equal length do not line up again after the shift."""
MIN_PROBABILITY_SUM = 1e-12
"""Avoids a division by zero for a window that no tree could predict."""


def get_shifted_control(signal: int) -> int:
    """Return the index that denotes `signal` circularly shifted along the sample.

    The shifted copy has the signal's distribution and no information about the target.
    """
    return ~signal


def get_duplicate_control(signal: int) -> int:
    """Return the index that denotes a second, exact copy of `signal`."""
    return signal + MAX_SIGNALS


@dataclass(frozen=True)
class LossReduction:
    """A decrease in loss, as a fraction of the loss of a constant prediction."""

    mean: float
    standard_error: float
    """Measured across groups, because the windows of one group are not independent."""
    group_count: int

    def is_significant(self, z_score: float) -> bool:
        """Return whether the mean is above 0 at the confidence that `z_score` stands for.

        The Cornish-Fisher expansion converts the normal quantile to that of Student's t.
        """
        degrees_of_freedom = self.group_count - 1
        first_term = (z_score**3 + z_score) / (4 * degrees_of_freedom)
        second_term = (5 * z_score**5 + 16 * z_score**3 + 3 * z_score) / (
            96 * degrees_of_freedom**2
        )
        t_quantile = z_score + first_term + second_term
        return self.mean > t_quantile * self.standard_error


class SubsetEvaluator:
    """Fits extra-trees to sets of signals in parallel, and caches the held-out predictions.

    The loss is the squared error, or for classes the Brier score with all classes weighted
    equally. A set may hold control indices as well as signal indices.
    """

    def __init__(
        self, sample: WindowSample, window_lengths: Sequence[int], seed: int, executor: Executor
    ) -> None:
        self._sample = sample
        self._seed = seed
        self._executor = executor
        self.folds = assign_groups_to_folds(sample.groups, FOLD_COUNT)
        step_count = sample.values.shape[1]
        self._features = WindowFeatures(tuple(window_lengths)).limit_to_steps(step_count)
        self._get_columns = cache(self._compute_columns)
        self._predictions: dict[frozenset[int], Future[Floats]] = {}

        if sample.class_count:
            classes = sample.targets.astype(np.int64)
            self._targets = sample.targets
            self._weights = 1 / np.bincount(classes)[classes]
            self._expected_outputs = np.eye(sample.class_count)[classes]
        else:
            self._targets = (sample.targets - sample.targets.mean()) / sample.targets.std()
            self._weights = np.ones(len(sample))
            self._expected_outputs = self._targets[:, None]

        self.effective_sample_size = float(self._weights.sum() ** 2 / (self._weights**2).sum())
        """Kish's effective size: the window count, reduced by any imbalance of classes."""
        self._group_shares = np.bincount(sample.groups, self._weights) / self._weights.sum()
        constant_prediction = np.average(self._expected_outputs, axis=0, weights=self._weights)
        self._baseline_loss = self._compute_group_losses(constant_prediction).sum()

    def submit_subsets(self, subsets: Iterable[Sequence[int]]) -> list[Future[Floats]]:
        """Start a fit for each subset that has none yet, and return without waiting."""
        keys = [frozenset(signals) for signals in subsets]
        for key in keys:
            if key not in self._predictions:
                self._predictions[key] = self._executor.submit(self._cross_validate, key)
        return [self._predictions[key] for key in keys]

    def predict_subsets(self, subsets: Iterable[Sequence[int]]) -> list[Floats]:
        """Return each subset's held-out predictions. A numeric target is standardised."""
        futures = self.submit_subsets(subsets)
        try:
            return [future.result() for future in futures]
        finally:
            # After an error or Ctrl-C, do not wait for the fits that are still queued.
            for future in futures:
                future.cancel()

    def compute_losses(self, subsets: Iterable[Sequence[int]]) -> Floats:
        """Return each subset's loss: 0 is perfect, and 1 is that of a constant prediction."""
        predictions = self.predict_subsets(subsets)
        losses = [self._compute_group_losses(prediction).sum() for prediction in predictions]
        return np.array(losses) / self._baseline_loss

    def compute_loss_reduction(
        self, signals: Sequence[int], reference: Sequence[int]
    ) -> LossReduction:
        """Return how much lower the loss of `signals` is than that of `reference`."""
        predictions, reference_predictions = self.predict_subsets([signals, reference])
        losses = self._compute_group_losses(predictions)
        reference_losses = self._compute_group_losses(reference_predictions)
        return self._estimate_total((reference_losses - losses) / self._baseline_loss)

    def compute_covariance(self, signals: Sequence[int]) -> LossReduction:
        """Return the covariance of the target with its held-out predictions from `signals`.

        With few labels, noisy predictions can have a higher loss than a constant and still follow
        the target, so this detects skill sooner than a loss reduction does.
        """
        [predictions] = self.predict_subsets([signals])
        products = self._center(predictions) * self._center(self._expected_outputs)
        covariances = np.bincount(self._sample.groups, products.sum(axis=1) * self._weights)
        return self._estimate_total(covariances / self._baseline_loss)

    def compute_residuals(self, signals: Sequence[int]) -> Floats:
        """Return the centred and weighted errors of `signals`, as (windows, outputs)."""
        [predictions] = self.predict_subsets([signals])
        return self._center(self._expected_outputs - predictions) * self._weights[:, None]

    def _center(self, outputs: Floats) -> Floats:
        return outputs - np.average(outputs, axis=0, weights=self._weights)

    def _estimate_total(self, group_terms: Floats) -> LossReduction:
        """Sum the groups' terms, which are weighted by their shares, and estimate the error."""
        group_count = len(group_terms)
        total = group_terms.sum()
        deviations = group_terms - total * self._group_shares
        variance = (deviations**2).sum() * group_count / (group_count - 1)
        return LossReduction(float(total), float(np.sqrt(variance)), group_count)

    def _compute_group_losses(self, predictions: Floats) -> Floats:
        errors = ((predictions - self._expected_outputs) ** 2).sum(axis=1)
        return np.asarray(np.bincount(self._sample.groups, errors * self._weights), np.float64)

    def _cross_validate(self, signals: frozenset[int]) -> Floats:
        window_count = len(self._sample)
        class_count = self._sample.class_count
        round_count = min(MAX_WINDOW_ROUNDS // window_count, MAX_ROUND_COUNT)
        no_columns = np.zeros((window_count, 0), np.float32)
        features = np.hstack([no_columns, *map(self._get_columns, sorted(signals))])
        predictions = predict_held_out(
            features, self._targets, class_count, self.folds, round_count, self._seed
        )
        if class_count:
            # Replace the sample's class priors by equal ones.
            predictions /= self._expected_outputs.mean(axis=0)
            predictions /= np.maximum(predictions.sum(axis=1, keepdims=True), MIN_PROBABILITY_SUM)
        return predictions

    def _compute_columns(self, signal: int) -> Values:
        """Return (windows, features) of a signal or control, with missing values at the median."""
        if signal >= MAX_SIGNALS:
            return self._get_columns(signal - MAX_SIGNALS)
        if signal < 0:
            shift = int(CONTROL_SHIFT_FRACTION * len(self._sample))
            return np.roll(self._get_columns(~signal), shift, axis=0)
        columns = self._features.compute_features(self._sample.values[:, :, signal, None])[:, :, 0]
        for column in columns.T:
            is_finite = np.isfinite(column)
            column[~is_finite] = np.median(column[is_finite]) if is_finite.any() else 0
        return columns
