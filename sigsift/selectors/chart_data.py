"""Computes the arrays behind the report's charts, without changing the sketch.

They hold ranks, shares and the health index: never a reading, and nothing that identifies a unit.
A result may come from another process, so any of its signals that the sketch lacks is left out.
"""

from itertools import chain, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Hashes, Ints
from sigsift.message import SelectionResult
from sigsift.selectors.ranking.pair_scores import PairScores
from sigsift.selectors.results import DegradationCurves, RedundancyMatrix
from sigsift.selectors.sketches.discretizer import MISSING_BIN
from sigsift.selectors.sketches.information import Dependence
from sigsift.selectors.sketches.sketch import Sketch

Scalar = TypeVar("Scalar", bound=np.generic)

# These limits keep the charts legible and the page small, whatever the size of the fleet.
MAX_MATRIX_SIGNALS = 26
MAX_MATRIX_SELECTED_SIGNALS = 18
"""Selected signals have priority up to this count, so that some dropped ones are always shown."""
MAX_UNIT_CURVES = 30
MAX_CURVE_POINTS = 40
AGE_BIN_COUNT = 24

CURVE_PERCENTILES = (10, 50, 90)
MIN_AGE_BIN_UNITS = 8
"""An age with fewer units, in a fleet that has more, does not represent the fleet."""


def compute_redundancy_matrix(
    sketch: Sketch, result: SelectionResult, feature: str | None = None
) -> RedundancyMatrix:
    """Return the redundancy between the selected signals and their closest alternatives.

    Signals are compared by the named `feature`, or else each by its best one.
    """
    signals = sketch.get_signal_indices(_choose_matrix_signals(result))
    feature_names = [feature or _get_best_feature_name(sketch, each, result) for each in signals]
    features = np.zeros(len(signals), np.int64)
    for index, signal in enumerate(signals):
        features[index] = _get_feature_index(sketch, signal, feature_names[index])
    rows, columns = np.tril_indices(len(signals), -1)
    pair_scores = PairScores(sketch.tables.between_signals, sketch.create_reservoir_view)
    redundancy, _ = pair_scores.score_pairs(features[rows], features[columns])
    matrix = np.eye(len(signals))
    matrix[rows, columns] = redundancy
    matrix[columns, rows] = redundancy
    return RedundancyMatrix([sketch.names[signal] for signal in signals], feature_names, matrix)


def compute_response_curves(sketch: Sketch, result: SelectionResult) -> dict[str, Floats]:
    """Return, by selected signal, the target's mean in each occupied bin of its best feature.

    A numeric target counts as its bin. A class counts as 1, or as 0 if it is the most frequent.
    """
    curves = {}
    for signal in sketch.get_signal_indices(result.names):
        feature = _get_feature_index(sketch, signal, _get_best_feature_name(sketch, signal, result))
        [table] = sketch.tables.target_tables.get_joint_counts(np.array([feature]))
        outcomes: Ints = np.arange(table.shape[1])
        outcome_values = outcomes if sketch.is_number else outcomes != table.sum(axis=0).argmax()
        value_bins = table[:MISSING_BIN]
        occupied_bins = value_bins[value_bins.sum(axis=1) > 0]
        curves[sketch.names[signal]] = occupied_bins @ outcome_values / occupied_bins.sum(axis=1)
    return curves


def compute_degradation_curves(sketch: Sketch) -> DegradationCurves:
    """Return the health index against age, for some units and as percentiles of all."""
    entries = sketch.reservoir.entries
    entries = entries[np.lexsort((entries["index"], entries["step"], entries["unit"]))]
    points = np.column_stack([entries["step"], entries["target"]])
    _, starts, window_counts = np.unique(entries["unit"], return_index=True, return_counts=True)
    units_by_size = np.argsort(window_counts, kind="stable")
    units_with_curve = units_by_size[window_counts[units_by_size] >= 2]
    unit_curves = []
    for unit in _take_evenly_spaced(units_with_curve, MAX_UNIT_CURVES):
        unit_points = points[starts[unit] : starts[unit] + window_counts[unit]]
        unit_curves.append(_take_evenly_spaced(unit_points, MAX_CURVE_POINTS))
    percentiles = _compute_percentile_curves(entries["step"], entries["target"], entries["unit"])
    return DegradationCurves(unit_curves, percentiles, unit_count=len(window_counts))


def _choose_matrix_signals(result: SelectionResult) -> list[str]:
    """Return the selected signals, then those redundant with each, the outranked, and noise.

    The groups of alternatives are sampled round-robin, so that one cannot fill the matrix.
    """
    selected = result.names
    groups: dict[str | None, list[str]] = {name: [] for name in [*selected, None]}
    for signal in result.dropped:
        if signal.reason in ("redundant", "outranked", "over_budget"):
            groups.setdefault(signal.twin, []).append(signal.name)
    noise = [signal.name for signal in result.dropped if signal.reason == "noise"]
    interleaved = chain.from_iterable(zip_longest(*groups.values()))
    by_priority = [
        *selected[:MAX_MATRIX_SELECTED_SIGNALS],
        *(name for name in interleaved if name is not None),
        *selected[MAX_MATRIX_SELECTED_SIGNALS:],
        *noise,
    ]
    shown = set(by_priority[:MAX_MATRIX_SIGNALS])
    return [name for name in chain(selected, *groups.values(), noise) if name in shown]


def _get_best_feature_name(sketch: Sketch, signal: int, result: SelectionResult) -> str:
    """Return the first feature that `result` lists for `signal`, or else its most relevant."""
    feature_names = sketch.features.names
    for selected in result.signals:
        if selected.name == sketch.names[signal]:
            for name in selected.features:
                if name in feature_names:
                    return name
    first = signal * len(feature_names)
    tables = sketch.tables.target_tables.get_joint_counts(slice(first, first + len(feature_names)))
    return feature_names[int(Dependence.from_tables(tables).uncertainty_coefficient.argmax())]


def _get_feature_index(sketch: Sketch, signal: int, feature_name: str) -> int:
    return signal * len(sketch.features) + sketch.features.names.index(feature_name)


def _compute_percentile_curves(ages: Ints, health_index: Floats, units: Hashes) -> Floats:
    """Return (percentiles, age bins, 2) of age and index, for the bins that have enough units."""
    age_bins = (ages - ages.min()) * AGE_BIN_COUNT // (np.ptp(ages) + 1)
    min_unit_count = min(len(np.unique(units)), MIN_AGE_BIN_UNITS)
    masks = [age_bins == age_bin for age_bin in range(AGE_BIN_COUNT)]
    masks = [is_in_bin for is_in_bin in masks if len(np.unique(units[is_in_bin])) >= min_unit_count]
    curves = np.empty((len(CURVE_PERCENTILES), len(masks), 2))
    for point, is_in_bin in enumerate(masks):
        curves[:, point, 0] = ages[is_in_bin].mean()
        curves[:, point, 1] = np.percentile(health_index[is_in_bin], CURVE_PERCENTILES)
    return curves


def _take_evenly_spaced(rows: NDArray[Scalar], max_count: int) -> NDArray[Scalar]:
    """Return up to `max_count` evenly spaced rows, including the first and the last.

    >>> _take_evenly_spaced(np.arange(9), 3).tolist(), _take_evenly_spaced(np.arange(2), 3).tolist()
    ([0, 4, 8], [0, 1])
    """
    indices = np.linspace(0, len(rows) - 1, min(len(rows), max_count))
    return rows[indices.round().astype(np.int64)]
