"""Measure the CPU time of ranking alone, against fast-select, mrmr_selection and scikit-learn."""

import argparse
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from fast_select import mRMR
from mrmr import mrmr_classif
from scipy.signal import lfilter
from sklearn.feature_selection import mutual_info_classif
from threadpoolctl import threadpool_limits

import sigsift
from benchmarks.arguments import parse_arguments
from benchmarks.report import measure_seconds, print_duration_comparison, print_heading
from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.sketches.contingency_tables import BinnedWindows, PairTables
from sigsift.selectors.sketches.information import Dependence
from testing.pipelines import get_sketch, run_pipeline
from testing.synthetic import to_row_batch

ROW_COUNT = 20_000
ROWS_PER_UNIT = 200
BIN_COUNT = 16
"""The number of bins in sigsift's tables."""

FACTOR_COUNT = 50
CAUSAL_FACTOR_COUNT = 20

PAIR_COLUMN_COUNT = 200
SELECTED_COUNT = 15
BASELINE_FEATURE_COUNT = 1000
FEATURES_PER_SIGNAL = 15
"""With the default windows. So 67 signals are as many features as the baselines' 1,000 columns."""

UPDATE_TARGET_BY_SIGNAL_COUNT = {200: "20", 2000: ""}
"""The target speedup of an incremental ranking over a recount, for each stream that is timed."""

measure_cpu_seconds = partial(measure_seconds, clock=time.process_time)


class ClassificationData(NamedTuple):
    """Columns of shape (rows, columns), raw and as quantile bins, and a binary class."""

    values: np.ndarray
    bins: np.ndarray
    classes: np.ndarray


def generate_classification_data(column_count: int) -> ClassificationData:
    """Return noisy copies of `FACTOR_COUNT` latent factors, some of which determine the class."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((ROW_COUNT, FACTOR_COUNT))
    noise = rng.standard_normal((ROW_COUNT, column_count))
    values = factors[:, np.arange(column_count) % FACTOR_COUNT] + noise
    ranks = values.argsort(axis=0).argsort(axis=0)
    bins = (ranks * BIN_COUNT // ROW_COUNT).astype(np.uint8)
    classes = (factors[:, :CAUSAL_FACTOR_COUNT].sum(axis=1) > 0).astype(np.int64)
    return ClassificationData(values, bins, classes)


def fit_fast_select(bins: np.ndarray, classes: np.ndarray, k: int) -> mRMR:
    """Fit fast-select's mRMR, which counts the table of every pair of columns."""
    return mRMR(k, backend="cpu").fit(bins, classes)


def benchmark_pair_tables() -> None:
    """Compare the time to compute the mutual information of all column pairs."""
    data = generate_classification_data(PAIR_COLUMN_COUNT)
    second_columns, first_columns = np.tril_indices(PAIR_COLUMN_COUNT, -1)
    pairs = np.column_stack([first_columns, second_columns])

    def compute_mutual_information() -> np.ndarray:
        weights = np.ones(ROW_COUNT)
        folds = np.zeros(ROW_COUNT, np.int64)
        binned = BinnedWindows(data.bins, data.classes, weights, folds)
        tables = PairTables(merge_bins=False, max_bytes=2**30).get_tables(pairs, lambda: binned)
        return Dependence.from_tables(tables[..., 0]).mutual_information

    fit_baseline = partial(fit_fast_select, data.bins, data.classes, SELECTED_COUNT)
    # This check that both compute the same values also compiles both before they are timed.
    expected_bits = fit_baseline().redundancy_matrix_[first_columns, second_columns]
    np.testing.assert_allclose(compute_mutual_information() / np.log(2), expected_bits, atol=1e-4)

    seconds = measure_cpu_seconds(compute_mutual_information, repeat_count=3)
    baseline_seconds = measure_cpu_seconds(fit_baseline, repeat_count=2)
    label = f"all pair tables of {PAIR_COLUMN_COUNT} columns, against fast-select"
    print_duration_comparison(label, seconds, baseline_seconds, target="10")


def benchmark_selection() -> None:
    """Compare `sigsift.select` with the baselines, at as many features and at as many signals."""
    data = generate_classification_data(BASELINE_FEATURE_COUNT)
    seconds_by_baseline = _measure_selection_baselines(data)
    equal_feature_signal_count = round(BASELINE_FEATURE_COUNT / FEATURES_PER_SIGNAL)
    targets = {(equal_feature_signal_count, "fast-select"): "100"}
    for signal_count in (equal_feature_signal_count, BASELINE_FEATURE_COUNT):
        frame = pd.DataFrame(data.values[:, :signal_count])
        frame = frame.assign(unit=np.arange(ROW_COUNT) // ROWS_PER_UNIT, y=data.classes)
        select_signals = partial(
            sigsift.select, frame, unit="unit", target="y", k=SELECTED_COUNT, method="mrmr"
        )
        seconds = measure_cpu_seconds(select_signals, repeat_count=2)
        for baseline, baseline_seconds in seconds_by_baseline.items():
            label = (
                f"{SELECTED_COUNT} of {FEATURES_PER_SIGNAL * signal_count:,} features, "
                f"against {baseline} on {BASELINE_FEATURE_COUNT:,}"
            )
            target = targets.get((signal_count, baseline), "")
            print_duration_comparison(label, seconds, baseline_seconds, target)


@threadpool_limits.wrap(1)
def benchmark_incremental_update() -> None:
    """Compare a ranking from the incremental tables with one that recounts the reservoir.

    BLAS has one thread, as in the daemon, because idle threads spin and would count as CPU time.
    """
    recount_functions = {
        "stored bins": _rank_from_stored_bins,
        "raw windows": _rank_from_raw_windows,
    }
    for signal_count, target in UPDATE_TARGET_BY_SIGNAL_COUNT.items():
        pipeline = _create_fitted_pipeline(signal_count)
        selected_count = len(pipeline.compute_selection().signals)
        assert selected_count == 8, f"The search stopped early, at {selected_count} of k=8 signals."
        seconds = measure_cpu_seconds(pipeline.compute_selection, repeat_count=3)
        for source, recount in recount_functions.items():
            baseline_seconds = measure_cpu_seconds(partial(recount, pipeline), repeat_count=2)
            label = f"ranking {signal_count:,} signals, against a recount from {source}"
            print_duration_comparison(label, seconds, baseline_seconds, target)


def _measure_selection_baselines(data: ClassificationData) -> dict[str, float]:
    def run_mrmr_selection() -> None:
        frame = pd.DataFrame(data.values)
        classes = pd.Series(data.classes)
        mrmr_classif(frame, classes, SELECTED_COUNT, n_jobs=1, show_progress=False)

    # A small fit compiles fast-select's kernels before they are timed.
    fit_fast_select(data.bins[:100, :20], data.classes[:100], k=2)
    baselines = {
        "fast-select": partial(fit_fast_select, data.bins, data.classes, SELECTED_COUNT),
        "mrmr_selection": run_mrmr_selection,
        "scikit-learn's MI": partial(
            mutual_info_classif, data.bins, data.classes, discrete_features=True
        ),
    }
    return {name: measure_cpu_seconds(function) for name, function in baselines.items()}


def _create_fitted_pipeline(signal_count: int) -> SelectionPipeline:
    """Stream 330 steps of AR(1) signals from 100 units. The target is the sum of 12 signals."""
    noise = np.random.default_rng(0).standard_normal((signal_count, 330, 100))
    values = lfilter([1], [1, -0.9], noise, axis=1)
    signals = {f"s{index}": column for index, column in enumerate(values)}
    target = values[:12].sum(axis=0)
    return run_pipeline(to_row_batch(signals, target), mode=STREAM_MODE)


def _rank_from_stored_bins(pipeline: SelectionPipeline) -> None:
    """Recount every table from the bins in the reservoir, then select."""
    sketch = get_sketch(pipeline)
    tables = sketch.tables
    all_features = np.ones(len(tables.target_tables.counts), np.bool_)
    tables.target_tables.recount_features(
        sketch.create_reservoir_view(), np.flatnonzero(all_features)
    )
    tables.within_signal.untrack_features(all_features)
    tables.between_signals.untrack_features(all_features)
    pipeline.compute_selection()


def _rank_from_raw_windows(pipeline: SelectionPipeline) -> None:
    """Recompute the features and their bins, recount every table, then select."""
    get_sketch(pipeline).refit_bins(everything=True)
    pipeline.compute_selection()


def main() -> None:
    """Run the benchmarks that the command line names."""
    benchmarks = {
        "pairs": benchmark_pair_tables,
        "selection": benchmark_selection,
        "update": benchmark_incremental_update,
    }
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), benchmarks)
    print_heading("CPU seconds")
    for name in arguments.names:
        benchmarks[name]()


if __name__ == "__main__":
    main()
