"""Extracts single steps from the reservoir's windows, for the objectives without labels.

Their statistics are computed from this sample on demand. Accumulated ones could not forget a value
that only later proves to be invalid.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, Mask, Values
from sigsift.selectors.sketches.reservoir import MAX_RESERVOIR_WINDOWS, WindowReservoir

ROW_SPACING_STEPS = 8
"""The distance between rows from one window. Closer steps add memory and little information."""


@dataclass(frozen=True)
class RowSample:
    """Weighted rows of raw values."""

    values: Values
    """(rows, signals)."""
    units: Hashes
    steps: Ints
    weights: Floats

    @classmethod
    def from_reservoir(cls, reservoir: WindowReservoir) -> Self:
        """Take each window's last step, and earlier steps too if memory keeps the windows few."""
        slots = reservoir.get_slots_by_age()
        rows_per_window = (
            1 if reservoir.is_complete else MAX_RESERVOIR_WINDOWS // max(len(slots), 1)
        )
        lags = np.arange(0, reservoir.values.shape[1], ROW_SPACING_STEPS)[:rows_per_window]
        is_filled = lags < reservoir.entries["filled"][slots, None]
        window_indices, lag_indices = np.nonzero(is_filled)
        row_slots = slots[window_indices]
        row_lags = lags[lag_indices]
        return cls(
            values=reservoir.values[row_slots, -1 - row_lags],
            units=reservoir.entries["unit"][row_slots],
            steps=reservoir.entries["step"][row_slots] - row_lags,
            weights=reservoir.compute_weights()[row_slots] / is_filled.sum(axis=1)[window_indices],
        )

    @classmethod
    def from_last_steps(cls, reservoir: WindowReservoir, slots: Ints) -> Self:
        """Take the last step of the windows in `slots`, which were drawn by weight."""
        return cls(
            values=reservoir.values[slots, -1],
            units=reservoir.entries["unit"][slots],
            steps=reservoir.entries["step"][slots],
            weights=np.ones(len(slots)),
        )

    def take_rows(self, is_included: Mask) -> Self:
        """Return a copy of the rows at which `is_included` is True."""
        return type(self)(
            values=self.values[is_included],
            units=self.units[is_included],
            steps=self.steps[is_included],
            weights=self.weights[is_included],
        )
