"""Measures how each signal changes with age within each unit.

Units fail in different ways. Pooled over the fleet, a signal that is strong in some units and flat
in the others looks as good as one that tracks degradation in all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Floats, Ints, Mask, Values
from sigsift.selectors.numerics.jit import jit_reduction
from sigsift.selectors.objectives.health.index import HealthIndex
from sigsift.selectors.sketches.reservoir import WindowReservoir

MAX_MEASURED_UNITS = 400
"""Bounds the time of a selection. The smallest failure mode then has 20 units."""
MAX_WINDOWS_PER_UNIT = 16
"""Spread evenly over a unit's life, these suffice for a correlation, as all their steps count."""
MIN_TREND_READINGS = 24
"""With fewer readings, noise too often correlates with age."""

MIN_TREND_CORRELATION = 0.3
"""A weaker correlation with age within a unit is no trend."""
MIN_FRACTION_OF_BEST_TREND = 0.5
"""A signal tracks a unit's degradation if it has this fraction of the unit's best correlation."""
MIN_FAILURE_MODE_FRACTION = 0.05
"""A smaller fraction of the units may just have faulty sensors, and gets no signal of its own."""
STRONG_TREND_CORRELATION = 0.5
"""Only trends this strong vote on a signal's direction, so that unaffected units abstain."""
MIN_SIGN_TEST_Z_SCORE = 3
"""Random walks have strong trends too, but in both directions. Nine unanimous units reach this."""


@dataclass(frozen=True)
class UnitTrends:
    """The correlation of each signal's z-score with age, in a sample of the units."""

    correlations: Floats
    """(units, signals), with NaN where a unit has too few readings."""

    @classmethod
    def from_reservoir(cls, reservoir: WindowReservoir, index: HealthIndex) -> Self:
        """Measure the units with the smallest hashes, which are a stable random sample."""
        slots = reservoir.get_slots_by_age()
        entries = reservoir.entries[slots]
        units = np.unique(entries["unit"])[:MAX_MEASURED_UNITS]
        correlations = np.empty((len(units), reservoir.values.shape[2]))
        for row, unit in enumerate(units):
            unit_slots = slots[entries["unit"] == unit]
            window_count = min(len(unit_slots), MAX_WINDOWS_PER_UNIT)
            # Counting from the newest window includes it, where degradation is furthest.
            indices = np.linspace(len(unit_slots) - 1, 0, window_count).astype(np.int64)
            unit_slots = unit_slots[indices]
            z_scores = index.transform_values(reservoir.values[unit_slots])
            ages = reservoir.entries["step"][unit_slots]
            correlations[row] = _correlate_with_age(z_scores, ages - ages.min())
        return cls(correlations)

    def find_consistent_signals(self) -> Mask:
        """Return which signals have a strong trend in one direction in a group of units."""
        rising_counts = (self.correlations >= STRONG_TREND_CORRELATION).sum(axis=0)
        falling_counts = (self.correlations <= -STRONG_TREND_CORRELATION).sum(axis=0)
        sender_counts = (~np.isnan(self.correlations)).sum(axis=0)
        margins = np.abs(rising_counts - falling_counts)
        is_significant = margins >= MIN_SIGN_TEST_Z_SCORE * np.sqrt(rising_counts + falling_counts)
        is_consistent: Mask = is_significant & (margins > MIN_FAILURE_MODE_FRACTION * sender_counts)
        return is_consistent

    def find_tracked_units(self, is_eligible: Mask) -> Mask:
        """Return (units, signals): whether a signal tracks the unit's degradation.

        Each is compared with the unit's best signal among those in `is_eligible`.
        """
        strengths = np.abs(np.nan_to_num(self.correlations))
        best_strengths = (strengths * is_eligible).max(axis=1, keepdims=True)
        is_comparable = strengths >= MIN_FRACTION_OF_BEST_TREND * best_strengths
        is_tracked: Mask = is_comparable & (best_strengths >= MIN_TREND_CORRELATION)
        return is_tracked


@jit_reduction
def _correlate_with_age(z_scores: Values, ages: Ints) -> Floats:
    """Return each signal's correlation with age over all steps of one unit's windows."""
    window_count, step_count, signal_count = z_scores.shape
    correlations = np.full(signal_count, np.nan)
    for signal in range(signal_count):
        count = age_sum = value_sum = age_squares = value_squares = products = 0.0
        for window in range(window_count):
            for step in range(step_count):
                value = np.float64(z_scores[window, step, signal])
                if not np.isnan(value):
                    age = np.float64(ages[window] + step)
                    count += 1
                    age_sum += age
                    value_sum += value
                    age_squares += age**2
                    value_squares += value**2
                    products += age * value
        if count >= MIN_TREND_READINGS:
            age_scatter = age_squares - age_sum**2 / count
            value_scatter = value_squares - value_sum**2 / count
            covariation = products - age_sum * value_sum / count
            scale = np.sqrt(max(age_scatter * value_scatter, 0))
            correlations[signal] = covariation / scale if scale > 0 else 0
    return correlations
