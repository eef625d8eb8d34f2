"""Compare the rows of unedited public files with what numpy and pandas read."""

import numpy as np
import pandas as pd

from sigsift.connectors.cells import KeyFields
from testing.tables import read_files


def assert_signal_values(rows, expected):
    actual = np.column_stack(list(rows.signals.values()))
    np.testing.assert_array_equal(actual, np.asarray(expected, np.float64))
    assert not rows.rejected


def test_headerless_turbofan_file_matches_numpy(data_directory):
    path = data_directory / "data/cmapss/train_FD001.txt.gz"
    rows = read_files(path, fields=KeyFields("c1", "c2", "c26"))
    expected = np.loadtxt(path)
    assert_signal_values(rows, expected[:, 2:-1])
    np.testing.assert_array_equal(rows.times, expected[:, 1])
    assert len(set(rows.units)) == 100


def test_trips_with_times_of_day_and_spelling_variants_match_pandas(data_directory):
    paths = sorted((data_directory / "data/obd_seat").iterdir())
    rows = read_files(*paths, fields=KeyFields(None, "Time", "Accelerator Pedal Position E [%]"))
    expected = np.vstack([pd.read_csv(path) for path in paths])
    assert_signal_values(rows, expected[:, 1:-1])
    np.testing.assert_allclose(rows.times, pd.to_timedelta(expected[:, 0]).total_seconds())
    assert len(rows.warnings) == 3


def test_trips_with_trailing_commas_and_short_rows_match_pandas(data_directory):
    paths = sorted((data_directory / "data/obd_toyota").iterdir())
    rows = read_files(*paths, fields=KeyFields(None, None, "ENGINE_RPM ()"))
    expected = pd.concat(pd.read_csv(path, index_col=False) for path in paths)
    assert_signal_values(rows, expected.drop(columns="ENGINE_RPM ()"))
    assert len(set(rows.units)) == 5
