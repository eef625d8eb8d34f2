"""A synthetic fleet whose units degrade, under a load that dominates its signals."""

import numpy as np

from testing.synthetic import to_row_batch


def make_degrading_fleet(load):
    """Return the rows of a fleet, given the `load` at each (step, unit).

    "temperature", "pressure" and "vibration" show the degradation, which is also the target.
    """
    step_count, unit_count = load.shape
    rng = np.random.default_rng(0)
    degradation = np.linspace(0, 1, step_count)[:, None] ** 2 * rng.uniform(3, 5, unit_count)
    noise = rng.standard_normal((6, step_count, unit_count))
    signals = {
        "load": load,
        "temperature": 40 * load + degradation + noise[0],
        "pressure": 25 * load - degradation + noise[1],
        "vibration": degradation + noise[2],
        "flow": 30 * load + noise[3],
        "radio": noise[4],
        "odometer": np.abs(noise[5]).cumsum(axis=0),
    }
    return to_row_batch(signals, degradation)
