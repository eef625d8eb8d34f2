"""Select 8 signals from a Parquet file with pandas and fast-select, and print their names.

This is the baseline for `sigsift select --method mrmr`: the script that an analyst would write
instead. Its one argument is the file's path.
"""

import sys

import numpy as np
import pandas as pd
from fast_select import mRMR

SELECTED_SIGNAL_COUNT = 8
SELECTED_FEATURE_COUNT = 40
"""mRMR ranks features, and several belong to one signal, so it must select more than 8."""

WINDOW_LENGTHS = (8, 32)
FEATURE_BIN_COUNT = 16
TARGET_BIN_COUNT = 8


def compute_features(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each unit's rolling statistics, in columns keyed by (statistic, signal)."""
    signals = rows.drop(columns=["unit", "time", "target"])
    signals_by_unit = signals.groupby(rows["unit"])
    features = {"value": signals, "diff": signals_by_unit.diff()}
    for length in WINDOW_LENGTHS:
        windows = signals_by_unit.rolling(length, min_periods=1)
        for statistic in ("mean", "std", "min", "max"):
            features[f"{statistic}_{length}"] = getattr(windows, statistic)().droplevel(0)
    return pd.concat(features, axis=1).fillna(0)


def to_quantile_bins(values: pd.DataFrame | pd.Series, bin_count: int) -> np.ndarray:
    """Return each value's quantile bin, from 0 to `bin_count - 1`."""
    scale = bin_count - 0.001  # The highest percentile rank, 1, must fall in the last bin.
    return (values.rank(pct=True) * scale).astype(np.int32).to_numpy()


def main() -> None:
    """Print the selection for the file that the command line names."""
    rows = pd.read_parquet(sys.argv[1])
    features = compute_features(rows)
    feature_bins = to_quantile_bins(features, FEATURE_BIN_COUNT)
    target_bins = to_quantile_bins(rows["target"], TARGET_BIN_COUNT)
    selector = mRMR(SELECTED_FEATURE_COUNT, backend="cpu").fit(feature_bins, target_bins)
    signal_names = features.columns.get_level_values(1)[selector.top_features_].unique()
    print(*signal_names[:SELECTED_SIGNAL_COUNT])


if __name__ == "__main__":
    main()
