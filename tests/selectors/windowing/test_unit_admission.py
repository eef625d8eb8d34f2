"""Which units are read when there are more of them than the memory cap holds."""

from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import (
    build_windows,
    count_array_bytes,
    make_config,
    make_rows,
    split_randomly,
)

FEW_SLOTS = {"memory_caps": {"unit_bytes": "128KiB"}, "hop": 1}


def make_large_fleet(is_interleaved):
    """Return 40 steps of 600 units, in time order or one unit after another."""
    times, units = np.meshgrid(range(40), range(600), indexing="ij" if is_interleaved else "xy")
    signals = {f"s{n}": times.ravel() for n in range(20)}
    return make_rows(times.ravel(), units=[f"v{unit}" for unit in units.ravel()], **signals)


def test_fleet_too_large_for_memory_is_sampled_by_unit_with_a_warning():
    windows = build_windows(
        make_large_fleet(is_interleaved=True), memory_caps={"unit_bytes": "1MiB"}, hop=1
    )
    builder = windows["window_builder"]
    assert count_array_bytes(builder._ring_buffers.state_dict()) <= 1 << 20
    assert len(set(windows["units"][windows["filled_steps"] == 32])) > 100
    assert "of the units are read" in next(builder.get_warnings())


def test_consecutive_units_are_all_read_within_the_cap():
    windows = build_windows(
        make_large_fleet(is_interleaved=False), memory_caps={"unit_bytes": "1MiB"}, hop=1
    )
    assert count_array_bytes(windows["window_builder"].state_dict()) <= 1 << 20
    assert len(windows["values"]) == 600 * 40


@pytest.mark.parametrize("rows_per_transient_id", [1, 4])
def test_transient_unit_ids_neither_evict_real_units_nor_block_a_late_one(rows_per_transient_id):
    late_unit = 99  # Real units have lower ids, and transient ones higher.
    indices = np.arange(40_000)
    units = np.where(indices % 8 == 0, indices // 8 % 20, 100 + indices // rows_per_transient_id)
    units[(indices % 400 == 0) & (indices > 20_000)] = late_unit
    rows = make_rows(indices // 160, units=units.tolist(), x=units)
    windows = build_windows(rows, **FEW_SLOTS)
    window_units = windows["values"][:, -1, 0]
    assert (window_units < late_unit).sum() >= (units < late_unit).sum() - 4 * 20
    assert (window_units == late_unit).sum() >= (units == late_unit).sum() - 2
    assert (window_units > late_unit).sum() < 500
    assert "once it recurs" in next(windows["window_builder"].get_warnings())
    rebatched = build_windows(split_randomly(rows, 0), **FEW_SLOTS)
    assert_array_equal(rebatched["values"], windows["values"])


def test_checkpoints_change_no_window_while_units_are_rejected():
    units = np.random.default_rng(0).integers(0, 2000, 12_000)
    rows = make_rows(range(12_000), units=units.tolist(), x=units)
    state = None
    values = []
    for part in split_randomly(rows, 0, cut_count=8):
        builder = STREAM_MODE.create_window_builder(make_config(**FEW_SLOTS))
        if state:
            builder.load_state_dict(state)
        values += [windows.values for windows in builder.add_rows(part)]
        state = deepcopy(builder.state_dict())
    assert "of the units are read" in next(builder.get_warnings())
    assert_array_equal(np.concatenate(values), build_windows(rows, **FEW_SLOTS)["values"])
