"""Test that disordered rows are sorted, and that times that wrap or restart are not."""

import numpy as np
import pytest

from sigsift.connectors.cells import KeyFields
from testing.tables import format_csv, make_fleet_table, read_files, save_file

RNG = np.random.default_rng(1)
STEPS = np.arange(200)
SORTABLE_TIMES = {
    "cycles": STEPS,
    "uneven_epoch": 1.7e9 + RNG.uniform(0.05, 3, 200).cumsum(),
    "over_midnight": (86300 + STEPS) % 86400,
}
PERMUTATIONS = {
    "newest_first": STEPS[::-1],
    "shuffled": RNG.permutation(200),
    "halves_swapped": np.roll(STEPS, 70),
    "adjacent_rows_swapped": np.r_[:50, 51, 50, 52:200],
    "one_late_row": np.r_[:50, 51:200, 50],
}
RESTARTING_TIMES = {
    "midnight": SORTABLE_TIMES["over_midnight"],
    "morning_then_midnight": np.r_[28800:28900, 86350:86400, :50],
    "equal_trips": STEPS % 50,
    "uneven_trips": np.concatenate(
        [RNG.uniform(0.9, 1.1, size).cumsum() for size in (20, 120, 60)]
    ),
    "coarse_times_and_trips": STEPS % 100 // 10,
    "reset_from_uptime": np.r_[5000:5100, :100],
    "reset_to_1970": np.r_[1.7e9 + STEPS[:100], STEPS[:100]],
}


def read_step_order(directory, times, saved_order):
    """Save the steps in `saved_order`, and return the order in which they are read."""
    path = save_file(directory / "a", format_csv({"t": times[saved_order], "y": saved_order}))
    return read_files(path, fields=KeyFields(None, "t", "y")).targets.tolist()


@pytest.mark.parametrize("times", SORTABLE_TIMES.values(), ids=SORTABLE_TIMES)
@pytest.mark.parametrize("saved_order", PERMUTATIONS.values(), ids=PERMUTATIONS)
def test_disordered_rows_are_read_in_time_order(times, saved_order, tmp_path):
    assert read_step_order(tmp_path, times, saved_order) == STEPS.tolist()


@pytest.mark.parametrize("times", RESTARTING_TIMES.values(), ids=RESTARTING_TIMES)
@pytest.mark.parametrize("saved_order", [STEPS, STEPS[::-1]], ids=["oldest_first", "newest_first"])
def test_times_that_wrap_or_restart_keep_their_step_order(times, saved_order, tmp_path):
    assert read_step_order(tmp_path, times, saved_order) == STEPS.tolist()


def test_large_shuffled_file_is_sorted_within_units(
    format_text, fleet_rows, tmp_path, small_batches
):
    saved_order = [*np.random.default_rng(2).permutation(60), 0]
    table = {
        name: [cells[row] for row in saved_order] for name, cells in make_fleet_table().items()
    }
    table["unit"][-1] = None
    rows = read_files(save_file(tmp_path / "a", format_text(table)))
    unit_order = np.argsort(rows.units != fleet_rows.units[0], kind="stable")
    signals = {name: values[unit_order] for name, values in rows.signals.items()}
    np.testing.assert_equal(signals, fleet_rows.signals)
    np.testing.assert_equal(rows.targets[unit_order], fleet_rows.targets)
    assert rows.rejected == {"no_unit": 1}
    assert "time order" in rows.warnings[0]
