"""Finds which units send which signals, from the windows in the reservoir."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigsift.batches import Hashes, Ints, Mask, Values

MIN_REFERENCE_UNITS = 5
"""One reference unit for each fold."""
REFERENCE_SIGNAL_SHARE = 0.9
"""A reference unit sends this share of the fleet's signals. A few sensors may have failed."""
MIN_EXCLUSIVE_SIGNAL_SHARE = 1 / 3
"""A fleet has applied a selection if this share of its signals come from reference units alone. A
smaller share is more likely to be optional equipment."""


@dataclass(frozen=True)
class Senders:
    """The presence of each signal, by window and by unit."""

    is_present: Mask
    """(windows, signals): whether the window's last step has a reading."""
    unit_indices: Ints
    """Each window's unit, as a row of `is_sent`."""
    is_sent: Mask
    """(units, signals): whether any of the unit's windows has a reading."""

    @classmethod
    def from_windows(cls, units: Hashes, values: Values) -> Self:
        """Read the presence of signals from `values`, which is (windows, steps, signals)."""
        is_present = ~np.isnan(values[:, -1])
        _, unit_indices, window_counts = np.unique(units, return_inverse=True, return_counts=True)
        first_windows = np.cumsum(window_counts) - window_counts
        is_sent = np.logical_or.reduceat(is_present[np.argsort(unit_indices)], first_windows)
        return cls(is_present, unit_indices, is_sent)

    @property
    def unit_counts(self) -> Ints:
        """How many units send each signal."""
        return self.is_sent.sum(axis=0)

    @property
    def window_counts(self) -> Ints:
        """How many windows have each signal."""
        return self.is_present.sum(axis=0)

    def find_reference_windows(self) -> Mask:
        """Return the windows of the units that send everything, if the rest send a selection.

        Signals can only be compared on units that send them all. Unless the fleet is split in this
        way, every window is returned.
        """
        is_sent = self.is_sent[:, self.is_sent.any(axis=0)]
        signal_count = is_sent.shape[1]
        is_reference = is_sent.sum(axis=1) >= REFERENCE_SIGNAL_SHARE * signal_count
        exclusive_count = np.count_nonzero(~is_sent[~is_reference].any(axis=0))
        if (
            np.count_nonzero(is_reference) >= MIN_REFERENCE_UNITS
            and exclusive_count >= MIN_EXCLUSIVE_SIGNAL_SHARE * signal_count
        ):
            return is_reference[self.unit_indices]
        return np.ones(len(self.unit_indices), np.bool_)
