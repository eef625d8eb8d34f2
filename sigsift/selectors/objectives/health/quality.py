"""Measures whether the health index behaves like degradation, from each unit's trajectory."""

from dataclasses import dataclass

import numpy as np

from sigsift.batches import Floats, Hashes, Ints

MIN_UNITS_FOR_TREND_TEST = 5
"""With fewer units, the standard error of their mean trend is unreliable."""
MIN_TREND_IN_SMALL_FLEET = 0.8
"""A few units can all drift one way by chance, so each of them must have a trend this strong."""
MIN_MEAN_TREND = 0.4
"""In a large fleet a slight trend is significant, but is too weak to select signals by."""
MIN_TREND_Z_SCORE = 3
"""The mean trend must also be this many standard errors above 0, which random walks rarely are."""
_MIN_MEAN_CHANGE = 1e-12
"""Avoids a division by 0."""


@dataclass(frozen=True)
class HealthIndexQuality:
    """The standard prognostic metrics of an index, and whether it shows degradation."""

    monotonicity: float
    """The mean, over units, of the fraction of increases minus the fraction of decreases."""
    trendability: float
    """The mean, over units, of the rank correlation with age."""
    prognosability: float
    """exp(-spread of the last values / mean absolute change): 1 if all units end alike."""
    degrades: bool
    """Whether the index rises with age consistently across units."""
    unit_count: int
    """The number of units that have at least two windows. Only they are measured."""

    @classmethod
    def from_index(cls, units: Hashes, ages: Ints, index: Floats) -> "HealthIndexQuality":
        """Measure the `index` of windows that may be in any order."""
        _, unit_indices, window_counts = np.unique(units, return_inverse=True, return_counts=True)
        order = np.lexsort((ages, unit_indices))
        order = order[window_counts[unit_indices[order]] >= 2]
        if not len(order) or np.ptp(index) == 0:
            return cls(
                monotonicity=0, trendability=0, prognosability=0, degrades=False, unit_count=0
            )

        _, first_windows, unit_indices, window_counts = np.unique_all(unit_indices[order])
        index = index[order]
        is_same_unit = np.diff(unit_indices) == 0
        directions = np.where(is_same_unit, np.sign(np.diff(index)), 0)
        monotonicities = np.bincount(unit_indices[1:], directions) / (window_counts - 1)
        trends = _compute_trends(unit_indices, window_counts, index)
        last_values = index[first_windows + window_counts - 1]
        mean_change = np.abs(last_values - index[first_windows]).mean()
        return cls(
            monotonicity=float(monotonicities.mean()),
            trendability=float(trends.mean()),
            prognosability=float(np.exp(-last_values.std() / max(mean_change, _MIN_MEAN_CHANGE))),
            degrades=_is_trend_consistent(trends),
            unit_count=len(trends),
        )


def _compute_trends(unit_indices: Ints, window_counts: Ints, index: Floats) -> Floats:
    """Return each unit's Spearman correlation with age, for windows sorted by unit and age."""
    rank_differences = np.lexsort((index, unit_indices)) - np.arange(len(index))
    squared_sums = np.bincount(unit_indices, rank_differences**2.0)
    return 1 - 6 * squared_sums / (window_counts * (window_counts**2.0 - 1))


def _is_trend_consistent(trends: Floats) -> bool:
    if len(trends) < MIN_UNITS_FOR_TREND_TEST:
        return bool(trends.min() >= MIN_TREND_IN_SMALL_FLEET)
    min_significant_trend = MIN_TREND_Z_SCORE * trends.std(ddof=1) / np.sqrt(len(trends))
    return bool(trends.mean() >= max(MIN_MEAN_TREND, min_significant_trend))
