"""Runs the filters on a sample of the reservoir, before any signal is scored."""

from collections.abc import Collection, Mapping

import numpy as np

from sigsift.batches import Ints, Mask, Values
from sigsift.message import Reason
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.filters.duplicates import find_duplicate_signals
from sigsift.selectors.filters.faulty_units import find_faulty_windows
from sigsift.selectors.filters.non_sensor import find_non_sensor_signals
from sigsift.selectors.filters.target_copies import (
    find_class_target_copies,
    find_numeric_target_copies,
)
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.numerics.spearman import RankedColumns
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.sketches.discretizer import MISSING_BIN
from sigsift.selectors.sketches.sketch import Sketch

MAX_FILTER_WINDOWS = 1024
"""The filters' sample. They run at every ranking, at a cost of windows x signals squared."""


class FilterResult:
    """The filters' findings and the constraints. A signal's index is its column in the sketch.

    `has_labels` says that the target is a field of the input, of which a signal could be a copy.
    """

    def __init__(
        self,
        sketch: Sketch,
        config: SelectionConfig,
        blocked: Mapping[int, Reason],
        published: Collection[int],
        has_labels: bool,
    ) -> None:
        self.names = sketch.names
        self.published = published
        self.constraints = SelectionConstraints.from_config(config, sketch.names)

        slots = sketch.reservoir.draw_slots(MAX_FILTER_WINDOWS)
        raw_windows = sketch.reservoir.values
        transform_values = sketch.transform.transform_values
        last_steps, last_ranks, correlation = _correlate_last_steps(sketch, slots)
        units = sketch.reservoir.entries["unit"][slots]
        is_faulty = find_faulty_windows(units, last_ranks.get_ranks(), correlation)
        if is_faulty.any():
            slots = slots[~is_faulty]
            last_steps, last_ranks, correlation = _correlate_last_steps(sketch, slots)
        last_values = last_steps[:, -1]
        self.duplicates = find_duplicate_signals(
            last_steps, correlation, lambda: transform_values(raw_windows[slots])
        )
        """(signals, signals): the pairs that are copies of one reading."""

        target_copies: Ints = np.zeros(0, np.int64)
        self.close_to_target: Ints = np.zeros(0, np.int64)
        """The signals that nearly copy the target. They remain selectable."""
        if has_labels:
            target_copies, self.close_to_target = _find_target_copies(
                sketch, slots, last_values, last_ranks
            )

        self.filtered = find_non_sensor_signals(sketch.names, raw_windows, slots, sketch.offsets)
        """The reason for each signal that is ruled out. `keep` overrides every reason."""
        for signal in target_copies.tolist():
            self.filtered[signal] = "target_twin"
        self.filtered.update(blocked)
        for signal in self.constraints.required:
            self.filtered.pop(signal, None)

    def to_mask(self, signals: Collection[int]) -> Mask:
        """Return a mask over all signals that is True at `signals`."""
        return indices_to_mask(len(self.names), signals)


def _correlate_last_steps(sketch: Sketch, slots: Ints) -> tuple[Values, RankedColumns, Values]:
    """Return the windows' last two steps, and the last one's ranks and off-diagonal correlation."""
    last_steps = sketch.transform.transform_values(sketch.reservoir.values[slots, -2:])
    ranks = RankedColumns(last_steps[:, -1])
    correlation = ranks.compute_correlation()
    np.fill_diagonal(correlation, 0)
    return last_steps, ranks, correlation


def _find_target_copies(
    sketch: Sketch, slots: Ints, values: Values, ranks: RankedColumns
) -> tuple[Ints, Ints]:
    """Return the signals that copy the target, and those that are close to it."""
    entries = sketch.reservoir.entries[slots]
    if sketch.is_number:
        return find_numeric_target_copies(values, ranks, entries["target"])
    value_features = slice(0, None, len(sketch.features))  # A signal's first feature is its value.
    joint_counts = sketch.tables.target_tables.get_joint_counts(value_features)
    return find_class_target_copies(values, entries["stratum"], joint_counts[:, :MISSING_BIN])
