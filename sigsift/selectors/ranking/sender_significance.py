"""Tests the values of each partly missing signal on the windows and units that send it."""

import numpy as np

from sigsift.batches import Floats, Mask
from sigsift.selectors.numerics.arrays import split_into_blocks
from sigsift.selectors.numerics.group_folds import assign_groups_to_folds
from sigsift.selectors.sketches.discretizer import MISSING_BIN
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.senders import Senders
from sigsift.selectors.sketches.significance import compute_significance_scores
from sigsift.selectors.sketches.sketch import Sketch

MIN_HASHED_UNITS = 4 * FOLD_COUNT
"""Hashing fewer senders than this leaves folds empty or very uneven, so they go round-robin."""
SAME_PRESENCE_CORRELATION = 0.95
"""Two signals whose presence correlates this strongly are missing for the same reason."""
MAX_PRESENCE_WINDOWS = 1024
"""The sample in which presence is compared, at a cost of windows x signals squared."""


def compute_value_significance(sketch: Sketch, senders: Senders, signals: Mask) -> Floats:
    """Return (signals, features) scores that ignore missing values, or 0 outside `signals`."""
    counts = sketch.tables.target_tables.counts
    counts = counts.reshape(len(signals), len(sketch.features), *counts.shape[1:])
    unit_counts = senders.unit_counts
    has_few_senders = unit_counts < min(MIN_HASHED_UNITS, len(senders.is_sent))
    view = sketch.create_reservoir_view() if (signals & has_few_senders).any() else None
    scores = np.zeros(counts.shape[:2])
    indices = np.flatnonzero(signals & (unit_counts > 0))
    for block in split_into_blocks(len(indices), counts[0].nbytes):
        block_counts = counts[indices[block]]
        for tables, signal in zip(block_counts, indices[block], strict=True):
            if view and has_few_senders[signal] and sketch.folds.by_unit:
                is_present = senders.is_present[view.slots, signal]
                slots = view.slots[is_present]
                _, units = np.unique(senders.unit_indices[slots], return_inverse=True)
                cells = (
                    np.arange(len(tables))[:, None],
                    assign_groups_to_folds(units, FOLD_COUNT),
                    sketch.reservoir.codes[slots, signal].T,
                    view.outcomes[is_present],
                )
                tables[:] = 0
                weights = np.tile(view.weights[is_present], (len(tables), 1))
                np.add.at(tables, cells, weights)
        block_counts[:, :, :, MISSING_BIN] = 0
        flat_counts = block_counts.reshape(-1, *counts.shape[2:])
        flat_scores = compute_significance_scores(flat_counts, sketch.is_number)
        scores[indices[block]] = flat_scores.reshape(len(block_counts), -1)
    return scores


def find_repeated_presence(
    sketch: Sketch, senders: Senders, by_presence: Mask, by_value: Mask
) -> Mask:
    """Return the signals in `by_presence` that are missing together with a preferable signal.

    Being missing can predict the target, but one signal is enough to show it. A signal that is
    informative `by_value` is preferred, and then the first in `by_presence`.
    """
    is_repeated = np.zeros_like(by_presence)
    if not by_presence.any():
        return is_repeated
    ordered = np.concatenate([np.flatnonzero(by_value), np.flatnonzero(by_presence)])
    slots = sketch.reservoir.draw_slots(MAX_PRESENCE_WINDOWS)
    with np.errstate(all="ignore"):  # A signal that is always present has no correlation.
        correlation = np.corrcoef(senders.is_present[np.ix_(slots, ordered)].T, dtype=np.float32)
    is_same = np.abs(np.atleast_2d(correlation)) >= SAME_PRESENCE_CORRELATION
    is_repeated[ordered] = np.tril(is_same, -1).any(axis=1)
    return is_repeated & by_presence
