"""Makes some units of a synthetic fleet faulty, in the ways that real vehicles fail."""

from dataclasses import replace

import numpy as np

from sigsift.batches import RowBatch
from testing.synthetic import SyntheticFleet

FAULTS = ("stuck_label", "stuck_sensors", "random_sensors", "high_rate")
HIGH_RATE_FACTOR = 100


def make_faulty_rows(fleet: SyntheticFleet, fault: str, faulty_unit_count: int = 1) -> RowBatch:
    """Return the rows of `fleet` in time order, with `fault` in its first units.

    A stuck label is the fleet's highest. A unit with a high rate has a stuck label too.
    """
    rows = fleet.generate_rows()
    faulty_units = rows.units[:faulty_unit_count]
    is_faulty = np.isin(rows.units, faulty_units)
    rng = np.random.default_rng(fleet.seed)
    if fault == "stuck_label":
        rows.targets[is_faulty] = rows.targets.max()
    elif fault == "stuck_sensors":
        rows.values[is_faulty] = rows.values[0]
    elif fault == "random_sensors":
        shape = rows.values[is_faulty].shape
        rows.values[is_faulty] = rng.uniform(rows.values.min(0), rows.values.max(0), shape)
    else:
        step_count = HIGH_RATE_FACTOR * fleet.step_count
        fast_fleet = replace(fleet, unit_count=faulty_unit_count, step_count=step_count)
        fast = fast_fleet.generate_rows()
        times = np.concatenate([rows.times[~is_faulty], fast.times / HIGH_RATE_FACTOR])
        rows = RowBatch(
            names=rows.names,
            values=np.concatenate([rows.values[~is_faulty], fast.values]),
            units=np.concatenate([rows.units[~is_faulty], fast.units]),
            times=times,
            targets=np.concatenate([rows.targets[~is_faulty], [rows.targets.max()] * len(fast)]),
        )[np.argsort(times, kind="stable")]
    return rows


def apply_selection(rows: RowBatch, names, reference_units) -> RowBatch:
    """Return `rows` as a fleet sends them when only `reference_units` send more than `names`."""
    values = rows.values.copy()
    values[np.ix_(~np.isin(rows.units, reference_units), ~np.isin(rows.names, names))] = np.nan
    return replace(rows, values=values)
