"""Finds the few units in which signals that agree across the fleet do not agree.

The filters look for near-exact relations, which one unit with random readings would hide.
"""

import numpy as np

from sigsift.batches import Hashes, Mask, Values

MIN_PAIR_CORRELATION = 0.8
"""Pairs this correlated may be copies, with a few faulty units accounting for the difference."""
MAX_FAULTY_UNIT_SHARE = 0.05
"""A disagreement in more of the units than this is a property of the signals, not a fault."""
MIN_DISAGREEMENT = 0.05
"""The least mean squared difference of ranks in a faulty unit. Random ranks differ by 2/3."""
MIN_DISAGREEMENT_RATIO = 25
"""A faulty unit's differences are also five times as large as those of nearly all other units."""


def find_faulty_windows(units: Hashes, ranks: Values, correlation: Values) -> Mask:
    """Return the windows of the faulty units.

    `ranks` is (signals, windows), from -1 to 1 or NaN, and `correlation` is that of its rows, with
    a diagonal of 0.
    """
    partners = np.abs(correlation).argmax(axis=1)
    partner_correlations = correlation[np.arange(len(partners)), partners]
    signals = np.flatnonzero(np.abs(partner_correlations) >= MIN_PAIR_CORRELATION)
    _, unit_indices, window_counts = np.unique(units, return_inverse=True, return_counts=True)
    max_faulty_count = int(MAX_FAULTY_UNIT_SHARE * len(window_counts))
    if not len(signals) or not max_faulty_count:
        return np.zeros(len(units), np.bool_)

    signs = np.sign(partner_correlations[signals, None])
    differences = np.nan_to_num(ranks[signals] - signs * ranks[partners[signals]])
    first_windows = np.cumsum(window_counts) - window_counts
    unit_sums = np.add.reduceat(
        differences[:, np.argsort(unit_indices)] ** 2, first_windows, axis=1
    )
    disagreements = unit_sums / window_counts
    usual = np.sort(disagreements, axis=1)[:, -max_faulty_count - 1, None]
    thresholds = np.maximum(MIN_DISAGREEMENT_RATIO * usual, MIN_DISAGREEMENT)
    excesses = (disagreements / thresholds).max(axis=0)
    worst_units = np.argsort(-excesses, kind="stable")[:max_faulty_count]
    return np.isin(unit_indices, worst_units[excesses[worst_units] > 1])
