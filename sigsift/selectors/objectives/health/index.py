"""Fits the health index: z-scores within each condition, principal components, and smoothing.

Smoothing is kernel regression over a window's own steps with a half-Gaussian. So the index never
looks ahead, and it can be recomputed for any window in the reservoir after a refit.
"""

from dataclasses import replace

import numpy as np

from sigsift.batches import Floats, Ints, Mask, StateDict, Values
from sigsift.config_base import matches_any_pattern
from sigsift.selectors.filters.duplicates import DUPLICATE_CORRELATION
from sigsift.selectors.filters.non_sensor import find_non_sensor_signals
from sigsift.selectors.numerics.arrays import indices_to_mask, resize_array
from sigsift.selectors.numerics.jit import jit_kernel, jit_reduction
from sigsift.selectors.objectives.health.conditions import OperatingConditions
from sigsift.selectors.sketches.covariance import CovarianceSummary, sum_arrays, summarize_rows
from sigsift.selectors.sketches.outliers import mask_outliers, mask_sensor_faults
from sigsift.selectors.sketches.reservoir import WindowReservoir
from sigsift.selectors.sketches.row_sample import RowSample
from sigsift.selectors.sketches.transform import WindowTransform

CONDITION_SAMPLE_WINDOWS = 2048
"""Conditions are detected from this many windows: 128 for each cluster, at a bounded cost."""
CANDIDATE_COMPONENT_COUNT = 3
"""Of this many principal components, the index is the one that best follows age.

It is not always the first, because load can cause more variance than degradation.
"""
MIN_COMBINATION_GAIN = 0.1
"""The components are combined instead if that adds this to the units' mean correlation with age.

One component is then blind to a failure mode. Otherwise, the others would only add noise.
"""
TYPICAL_AGE_QUANTILE = 0.9
MAX_AGE_FACTOR = 2
"""Ages are capped at this multiple of that quantile. A unit that sends far faster than the others
counts far more steps, and would otherwise dominate every correlation with age."""
MAX_Z_SCORE = 20
"""A larger z-score is a glitch or a misassigned condition, and is treated as missing."""
MIN_DEGRADATION_CORRELATION = 0.2
"""A signal is noise unless it correlates this much with age or with the rest of the index.

Every signal is part of the index, so its information about the index does not show that.
"""

# These avoid divisions by 0.
_MIN_SPREAD = 1e-30
_MIN_CONDITION_WEIGHT = 1e-300
_MIN_KERNEL_WEIGHT = 1e-12


class HealthIndex(WindowTransform):
    """Replaces each window's values by z-scores, and its target by the health index."""

    def __init__(self, context_patterns: tuple[str, ...]) -> None:
        self.context_patterns = context_patterns
        self.conditions = OperatingConditions.create_single()
        self._means: Values = np.zeros((1, 0), np.float32)
        self._inverse_spreads: Values = np.zeros((1, 0), np.float32)
        self.loadings: Floats = np.zeros(0)
        """Each signal's weight. The unsmoothed index has a spread of 1, and rises with age."""
        self.tracks_degradation: Mask = np.zeros(0, np.bool_)
        """Which signals reach `MIN_DEGRADATION_CORRELATION`."""

    def refit_from_reservoir(self, reservoir: WindowReservoir, names: tuple[str, ...]) -> bool:
        """Refit the index, and replace the conditions unless the new ones are equivalent."""
        slots = reservoir.draw_slots(CONDITION_SAMPLE_WINDOWS)
        non_sensors = find_non_sensor_signals(names, reservoir.values, slots)
        is_sensor = ~indices_to_mask(len(names), non_sensors)
        condition_rows = mask_sensor_faults(RowSample.from_last_steps(reservoir, slots)).values
        detected = self._detect_conditions(condition_rows, names, is_sensor)
        if reservoir.is_complete or not detected.agrees_with(self.conditions, condition_rows):
            self.conditions = detected

        sample = _cap_ages(RowSample.from_reservoir(reservoir))
        conditions = self.conditions.assign_conditions(sample.values)
        summaries = [
            _summarize_with_age(sample.take_rows(conditions == condition))
            for condition in range(len(self.conditions))
        ]
        self._fit_index(sample, summaries, is_sensor)
        return True

    def transform_values(self, values: Values) -> Values:
        """Return z-scores within each step's condition: 0 for a constant, NaN for an outlier."""
        signal_count = values.shape[2]
        rows = np.ascontiguousarray(values).reshape(-1, signal_count)
        # The padding gives NaN for signals that are new since the fit, and for condition -1.
        shape = (len(self.conditions) + 1, signal_count)
        means = resize_array(self._means, shape, np.nan)
        inverse_spreads = resize_array(self._inverse_spreads, shape)
        conditions = self.conditions.assign_conditions(rows)
        return _compute_z_scores(rows, conditions, means, inverse_spreads).reshape(values.shape)

    def compute_targets(self, transformed: Values, labels: Floats) -> Floats:
        """Return each window's smoothed index. The kernel's sigma is half of the window."""
        step_count = transformed.shape[1]
        lags = np.arange(step_count)[::-1] / step_count
        return _compute_smoothed_index(transformed, self.loadings, np.exp(-2 * lags**2))

    def erase_signals(self, signals: list[int]) -> None:
        fitted_signals = [signal for signal in signals if signal < self._means.shape[1]]
        self._means[:, fitted_signals] = np.nan
        self.conditions.centres[:, np.isin(self.conditions.context, signals)] = 0

    def _detect_conditions(
        self, sample: Values, names: tuple[str, ...], is_sensor: Mask
    ) -> OperatingConditions:
        if not self.context_patterns:
            return OperatingConditions.from_values(sample, is_sensor, is_context_given=False)
        is_context = np.array([matches_any_pattern(name, self.context_patterns) for name in names])
        return OperatingConditions.from_values(sample, is_context, is_context_given=True)

    def _fit_index(
        self, sample: RowSample, summaries: list[CovarianceSummary], is_sensor: Mask
    ) -> None:
        """Derive the normalisation and the loadings from each condition's moments."""
        self._means = np.array([summary.means[1:] for summary in summaries], np.float32)
        spreads = np.array([summary.standard_deviations[1:] for summary in summaries])
        spreads = np.where(spreads > _MIN_SPREAD, spreads, np.inf)
        self._inverse_spreads = (1 / spreads).astype(np.float32)

        # The weighted mean of the correlations within the conditions.
        pooled = sum_arrays(
            summary.correlation * (summary.weights + _MIN_CONDITION_WEIGHT) for summary in summaries
        )
        pooled /= sum_arrays(summary.weights + _MIN_CONDITION_WEIGHT for summary in summaries)
        age_correlation = pooled[0, 1:]
        correlation = pooled[1:, 1:]

        duplicates_sensor = (np.abs(correlation) >= DUPLICATE_CORRELATION) & is_sensor[:, None]
        is_later_duplicate = np.triu(duplicates_sensor, 1).any(axis=0)
        is_included = is_sensor & ~is_later_duplicate
        single, combined = _compute_candidate_loadings(correlation, age_correlation, is_included)
        z_scores = np.nan_to_num(self.transform_values(sample.values[:, None])[:, 0])
        single_trend = _compute_mean_unit_trend(sample, z_scores @ single)
        combined_trend = _compute_mean_unit_trend(sample, z_scores @ combined)
        self.loadings = combined if combined_trend > single_trend + MIN_COMBINATION_GAIN else single

        rest_correlation = correlation @ self.loadings - np.diag(correlation) * self.loadings
        max_correlation = np.maximum(np.abs(rest_correlation), np.abs(age_correlation))
        self.tracks_degradation = max_correlation >= MIN_DEGRADATION_CORRELATION

    def state_dict(self) -> StateDict:
        return {
            "conditions": self.conditions.state_dict(),
            "means": self._means,
            "inverse_spreads": self._inverse_spreads,
            "loadings": self.loadings,
            "tracks_degradation": self.tracks_degradation,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.conditions = OperatingConditions.from_state_dict(state["conditions"])
        self._means = state["means"]
        self._inverse_spreads = state["inverse_spreads"]
        self.loadings = state["loadings"]
        self.tracks_degradation = state["tracks_degradation"]


def _cap_ages(sample: RowSample) -> RowSample:
    """Return `sample` with its steps capped at `MAX_AGE_FACTOR` times the typical age."""
    typical_age = np.quantile(
        sample.steps, TYPICAL_AGE_QUANTILE, weights=sample.weights, method="inverted_cdf"
    )
    return replace(sample, steps=np.minimum(sample.steps, MAX_AGE_FACTOR * typical_age))


def _summarize_with_age(sample: RowSample) -> CovarianceSummary:
    """Return the moments of the rows' ages in steps (column 0) and of their valid values."""
    rows = np.column_stack([sample.steps.astype(np.float32), mask_outliers(sample).values])
    return summarize_rows(rows, sample.weights)


def _compute_candidate_loadings(
    correlation: Floats, age_correlation: Floats, is_included: Mask
) -> tuple[Floats, Floats]:
    """Return the leading principal component, and the combination of them, that best follow age.

    Both are signed to rise with age.
    """
    # scipy can solve for only the largest eigenvalues, but fails if one of them is repeated.
    variances, vectors = np.linalg.eigh(correlation * np.outer(is_included, is_included))
    spreads = np.sqrt(np.maximum(variances[-CANDIDATE_COMPONENT_COUNT:], 1))
    components = vectors[:, -CANDIDATE_COMPONENT_COUNT:] / spreads * is_included[:, None]
    age_trends = age_correlation @ components
    best = int(np.abs(age_trends).argmax())
    sign = 1 if age_trends[best] >= 0 else -1
    combined = components @ age_trends / max(float(np.linalg.norm(age_trends)), _MIN_SPREAD)
    return components[:, best] * sign, combined


def _compute_mean_unit_trend(sample: RowSample, index: Floats) -> float:
    """Return the mean, over the units with several rows, of the correlation of `index` with age."""
    _, unit_indices, row_counts = np.unique(sample.units, return_inverse=True, return_counts=True)
    ages = sample.steps - (np.bincount(unit_indices, sample.steps) / row_counts)[unit_indices]
    index = index - (np.bincount(unit_indices, index) / row_counts)[unit_indices]
    scales = np.sqrt(np.bincount(unit_indices, ages**2) * np.bincount(unit_indices, index**2))
    trends = np.bincount(unit_indices, ages * index) / np.maximum(scales, _MIN_SPREAD)
    return float(trends.sum() / max(np.count_nonzero(row_counts > 1), 1))


@jit_kernel
def _compute_z_scores(
    rows: Values, conditions: Ints, means: Values, inverse_spreads: Values
) -> Values:
    z_scores = np.empty_like(rows)
    for row, condition in enumerate(conditions):
        row_means = means[condition]
        row_inverse_spreads = inverse_spreads[condition]
        for signal in range(len(row_means)):
            z_score = (rows[row, signal] - row_means[signal]) * row_inverse_spreads[signal]
            z_scores[row, signal] = z_score if abs(z_score) <= MAX_Z_SCORE else np.float32(np.nan)
    return z_scores


@jit_reduction
def _compute_smoothed_index(z_scores: Values, loadings: Floats, step_weights: Floats) -> Floats:
    """Return the weighted mean of each window's index, over the steps that have a reading."""
    smoothed = np.empty(len(z_scores))
    for window in range(len(z_scores)):
        weighted_sum = 0.0
        weight_sum = 0.0
        for step, weight in enumerate(step_weights):
            index = 0.0
            reading_count = 0
            for signal in range(min(len(loadings), z_scores.shape[2])):
                z_score = z_scores[window, step, signal]
                is_present = not np.isnan(z_score)
                index += loadings[signal] * (z_score if is_present else 0)
                reading_count += is_present
            weighted_sum += weight * index
            if reading_count > 0:
                weight_sum += weight
        smoothed[window] = weighted_sum / max(weight_sum, _MIN_KERNEL_WEIGHT)
    return smoothed
