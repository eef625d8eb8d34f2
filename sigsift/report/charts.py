"""Compute chart coordinates as percentages of the chart's width and height.

With percentages, a chart stretches to any screen while its text and strokes keep their size.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Floats
from sigsift.message import Validation
from sigsift.selectors.results import DegradationCurves

MAX_VALUE_INTERVALS = 5
"""How many tick steps the data on a value axis can span. More would crowd a small chart."""

MAX_RANK_TICKS = 8
"""The default k, so that each selected signal usually has its own tick."""

TICK_DECIMALS = 6
"""Rounding to this removes floating-point error, which could add a tick or lengthen a label."""

MIN_SEGMENT_FRACTION = 1 / 200
"""The narrowest segment of a stacked bar. It is about two pixels on a phone."""

MIN_SPARKLINE_RANGE = 1e-9
"""Prevents a division by zero when every curve is flat."""


@dataclass(frozen=True)
class Axis:
    """A linear scale from `low` to `high`, with the values to label."""

    low: float
    high: float
    ticks: list[float]

    @classmethod
    def from_values(cls, values: Sequence[float] | Floats, min_step: float) -> Self:
        """Return an axis that contains `values`, with round numbers for its ticks and ends.

        >>> Axis.from_values([0.62, 0.93], 0.01).ticks, Axis.from_values([3], 1).ticks
        ([0.6, 0.7, 0.8, 0.9, 1.0], [2.0, 3.0])
        """
        low = min(values)
        high = max(values)
        step = _round_step_up(max((high - low) / MAX_VALUE_INTERVALS, min_step))
        last_index = math.ceil(round(high / step, TICK_DECIMALS))
        first_index = min(math.floor(round(low / step, TICK_DECIMALS)), last_index - 1)
        ticks = [round(index * step, TICK_DECIMALS) for index in range(first_index, last_index + 1)]
        return cls(ticks[0], ticks[-1], ticks)

    @classmethod
    def for_ranks(cls, count: int) -> Self:
        """Return an axis for the ranks 1 to `count`, with a margin of 0.5 at each end."""
        step = int(_round_step_up(max(count / MAX_RANK_TICKS, 1)))
        return cls(0.5, count + 0.5, list(range(step, count + 1, step)))

    def to_fraction(self, value: float) -> float:
        """Return the position of `value`, from 0 at `low` to 1 at `high`."""
        return float((value - self.low) / (self.high - self.low))


@dataclass(frozen=True)
class Chart:
    """Converts data coordinates to SVG percentages, whose origin is the top left corner."""

    x_axis: Axis
    y_axis: Axis

    def scale_x(self, value: float) -> float:
        """Return the distance of `value` from the left edge, in percent."""
        return round(100 * self.x_axis.to_fraction(value), 2)

    def scale_y(self, value: float) -> float:
        """Return the distance of `value` from the top edge, in percent."""
        return round(100 - 100 * self.y_axis.to_fraction(value), 2)

    def format_points(self, points: Iterable[Sequence[float]]) -> str:
        """Return (x, y) pairs as the `points` attribute of an SVG polyline."""
        return " ".join(f"{self.scale_x(x):g},{self.scale_y(y):g}" for x, y in points)


def create_skill_chart(validation: Validation, include_all_signals: bool) -> Chart:
    """Return the axes for skill against the number of selected signals."""
    skills = [*validation.curve, validation.random]
    if include_all_signals:
        skills.append(validation.all_signals)
    return Chart(Axis.for_ranks(len(validation.curve)), Axis.from_values(skills, min_step=0.01))


def create_reconstruction_chart(signal_count: int) -> Chart:
    """Return the axes for the R² of each dropped signal."""
    return Chart(Axis.for_ranks(signal_count), Axis.from_values([0, 1], min_step=0.1))


def create_degradation_chart(curves: DegradationCurves) -> Chart:
    """Return the axes for the health index against age. They include the origin."""
    ages, index_values = np.vstack([[0, 0], *curves.unit_curves, *curves.percentile_curves]).T
    return Chart(Axis.from_values(ages, min_step=1), Axis.from_values(index_values, min_step=0.1))


def format_sparklines(curves: dict[str, Floats]) -> dict[str, str]:
    """Return the polyline points of each curve with at least two values, on a shared y axis.

    >>> format_sparklines({"steep": np.array([0, 4]), "gentle": np.array([1, 2, 3])})
    {'steep': '0,100 100,0', 'gentle': '0,75 50,50 100,25'}
    """
    drawable = {name: curve for name, curve in curves.items() if len(curve) > 1}
    low = min((curve.min() for curve in drawable.values()), default=0)
    high = max((curve.max() for curve in drawable.values()), default=0)
    y_axis = Axis(low, max(high, low + MIN_SPARKLINE_RANGE), ticks=[])
    return {
        name: Chart(Axis(0, len(curve) - 1, ticks=[]), y_axis).format_points(enumerate(curve))
        for name, curve in drawable.items()
    }


def compute_bar_segments(groups: Mapping[str, Sized]) -> Iterator[tuple[str, float, float]]:
    """Return each group's name, start and width in a stacked bar. Tiny groups are widened.

    >>> list(compute_bar_segments({"selected": "a", "noise": "bcd"}))
    [('selected', 0.0, 25.0), ('noise', 25.0, 75.0)]
    """
    sizes = np.array([len(group) for group in groups.values()], np.float64)
    sizes = np.maximum(sizes, sizes.sum() * MIN_SEGMENT_FRACTION)
    widths = 100 * sizes / sizes.sum()
    starts = np.cumsum(widths) - widths
    return zip(groups, starts.round(2).tolist(), widths.round(2).tolist(), strict=True)


def _round_step_up(min_step: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
