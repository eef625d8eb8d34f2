"""Gives 1% of a synthetic fleet's units faulty sensors, or a far higher rate."""

import numpy as np

from sigsift.batches import RowBatch

FAULTS = ("stuck", "stuck_at_sentinel", "random", "random_and_large", "fast_and_random")
RATE_FACTOR = 100


def inject_unit_faults(rows: RowBatch, fault: str, seed: int) -> RowBatch:
    """Return a copy of `rows` in which every signal of 1% of the units has the given `fault`."""
    rng = np.random.default_rng(seed)
    units = np.unique(rows.units)
    is_faulty = np.isin(rows.units, rng.choice(units, len(units) // 100, replace=False))
    repeats = np.where(is_faulty, RATE_FACTOR if fault == "fast_and_random" else 1, 1)
    indices = np.repeat(np.arange(len(rows)), repeats)
    repeat_indices = np.arange(len(indices)) - np.searchsorted(indices, indices)
    times = rows.times[indices] + repeat_indices / RATE_FACTOR
    values = rows.values[indices]
    is_faulty = is_faulty[indices]

    means = rows.values.mean(axis=0)
    noise = rows.values.std(axis=0) * rng.standard_normal(values[is_faulty].shape)
    values[is_faulty] = {
        "stuck": means + 3 * noise[0],
        "stuck_at_sentinel": 65535,
        "random": means + 2 * noise,
        "random_and_large": means + 100 * noise,
        "fast_and_random": means + 2 * noise,
    }[fault]
    order = np.argsort(times, kind="stable")
    return RowBatch(
        names=rows.names,
        values=values[order],
        units=rows.units[indices[order]],
        times=times[order],
        targets=rows.targets[indices[order]],
    )
