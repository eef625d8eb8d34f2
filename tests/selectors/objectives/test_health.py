"""The health objective: its index, operating conditions, estimators and selection."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gaussian_kde, spearmanr
from sklearn.feature_selection import f_regression
from sklearn.metrics import adjusted_rand_score

from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.objectives.health.conditions import OperatingConditions
from sigsift.selectors.objectives.health.estimators import (
    compute_f_statistic,
    compute_kde_mutual_information,
)
from sigsift.selectors.objectives.health.quality import HealthIndexQuality
from testing.degrading_fleet import make_degrading_fleet
from testing.pipelines import get_drop_reasons, get_sketch, make_config, make_rows, run_pipeline
from testing.synthetic import SyntheticFleet, split_batches, to_row_batch

HEALTH = {"field": None, "kind": "health"}
DEGRADING_SIGNALS = ["pressure", "temperature", "vibration"]
TURBOFAN_SIGNALS = ["setting1", "setting2", "setting3", *(f"s{n}" for n in range(1, 22))]


def read_turbofan_data(data_directory, subset):
    """Return the training set of a C-MAPSS `subset`, such as "FD001"."""
    path = data_directory / "data" / "cmapss" / f"train_{subset}.txt.gz"
    return pd.read_csv(path, sep=r"\s+", names=["unit", "cycle", *TURBOFAN_SIGNALS])


def compute_health_index(pipeline, rows):
    """Return the pipeline's index at each row, from the steps up to that row only."""
    index = get_sketch(pipeline).transform
    builder = STREAM_MODE.create_window_builder(make_config(HEALTH, hop=1))
    parts = [
        index.compute_targets(index.transform_values(windows.values), windows.targets)
        for windows in builder.add_rows(rows)
    ]
    return np.concatenate(parts)


@pytest.mark.parametrize(("subset", "condition_count"), [("FD001", 1), ("FD002", 6)])
def test_streamed_index_follows_remaining_life(data_directory, subset, condition_count):
    """Each engine is scored by the index as it was before that engine was streamed."""
    pipeline = run_pipeline([], mode=STREAM_MODE, target=HEALTH)
    correlations = []
    for _, engine in read_turbofan_data(data_directory, subset).groupby("unit"):
        rows = make_rows(engine["cycle"], units=engine["unit"].tolist(), **engine[TURBOFAN_SIGNALS])
        has_windows = pipeline.get_stats().window_count > 0
        index = compute_health_index(pipeline, rows) if has_windows else np.zeros(len(rows))
        remaining_life = engine["cycle"].max() - engine["cycle"]
        correlations.append(-spearmanr(index, remaining_life).statistic if index.any() else 0)
        pipeline.add_rows(rows)
    result = pipeline.compute_selection()
    print(subset, np.median(correlations), result.names, result.context)
    assert np.median(correlations) >= 0.97
    assert result.health.conditions == condition_count
    assert result.validation is None
    assert len(result.names) == 8
    assert not {"s1", "s5", "s18", "s19", *result.context} & set(result.names)
    assert get_drop_reasons(result).get("s8") != "constant"


@pytest.mark.parametrize("candidates", [["s9", "s11", "s12"], TURBOFAN_SIGNALS])
def test_clustering_recovers_the_six_turbofan_conditions(data_directory, candidates):
    frame = read_turbofan_data(data_directory, "FD002")
    values = frame[TURBOFAN_SIGNALS].to_numpy(np.float32)
    conditions = OperatingConditions.from_values(
        values[::25],
        is_candidate=np.isin(TURBOFAN_SIGNALS, candidates),
        is_context_given=candidates != TURBOFAN_SIGNALS,
    )
    assert adjusted_rand_score(frame["setting1"].round(), conditions.assign_conditions(values)) == 1


def test_degradation_is_found_under_much_larger_condition_effects():
    rows = make_degrading_fleet(load=np.random.default_rng(1).integers(0, 3, (200, 30)))
    pipeline = run_pipeline(split_batches(rows, 700), mode=STREAM_MODE, target=HEALTH)
    result = pipeline.compute_selection()
    assert sorted(result.names) == DEGRADING_SIGNALS
    assert result.context == ["load"]
    assert result.health.conditions == 3
    expected = {"load": "context", "flow": "noise", "radio": "noise", "odometer": "accumulator"}
    assert get_drop_reasons(result) == expected
    assert result.health.loadings["pressure"] < 0 < result.health.loadings["temperature"]


def test_given_continuous_context_is_normalised():
    rows = make_degrading_fleet(load=np.random.default_rng(1).random((200, 30)))
    result = run_pipeline(rows, target=HEALTH | {"context": ["load"]}).compute_selection()
    assert sorted(result.names) == DEGRADING_SIGNALS


@pytest.mark.parametrize("seed", range(3))
def test_fleet_without_degradation_gets_a_warning_and_no_signals(seed):
    rows = SyntheticFleet(seed, unit_count=30, step_count=150).generate_rows()
    result = run_pipeline(rows, target=HEALTH).compute_selection()
    assert result.names == []
    assert result.health.degrades is False
    assert "No degradation found" in result.warnings[0]


def test_quality_metrics_match_a_worked_example():
    quality = HealthIndexQuality.from_index(
        units=np.uint64([1, 1, 1, 1, 2, 2, 2]),
        ages=np.array([0, 1, 2, 3, 0, 1, 2]),
        index=np.array([0, 2, 1, 4, 0, 1, 2.0]),
    )
    assert quality.monotonicity == pytest.approx((1 / 3 + 1) / 2)
    assert quality.trendability == pytest.approx((spearmanr(range(4), [0, 2, 1, 4])[0] + 1) / 2)
    assert quality.prognosability == pytest.approx(np.exp(-1 / 3))


def test_estimators_match_scipy_and_scikit_learn():
    x, noise = np.random.default_rng(0).standard_normal((2, 300))
    y = x**2 + x + noise

    def compute_log_density(points):
        return gaussian_kde(points, "silverman").logpdf(points).mean()

    expected = compute_log_density([x, y]) - compute_log_density(x) - compute_log_density(y)
    assert compute_kde_mutual_information(x, y) == pytest.approx(expected)
    assert compute_f_statistic(x, y) == pytest.approx(f_regression(x[:, None], y)[0][0])


def make_corrupted_rows(corruption):
    """Return a degrading fleet with six conditions. With None, it is not corrupted."""
    rows = make_degrading_fleet(load=np.random.default_rng(1).integers(0, 6, (200, 30)))
    rng = np.random.default_rng(2)
    match corruption:
        case "missing_values":
            rows.values[rng.random(rows.values.shape) < 0.05] = np.nan
        case "outliers":
            rows.values[3000] = 0
            rows.values[4000:4060:30, 3] = (3e38, -3e38)
        case "unrelated_signals":
            columns = [*rng.standard_normal((15, len(rows))), *rng.integers(0, 2, (6, len(rows)))]
            names = rows.names + tuple(f"x{n}" for n in range(len(columns)))
            values = np.column_stack([rows.values, *columns]).astype(np.float32)
            rows = replace(rows, names=names, values=values)
        case "time_gaps":
            rows = replace(rows, times=rows.times + 1e4 * (rows.times // 70))
    return rows


@pytest.mark.parametrize(
    "corruption", ["missing_values", "outliers", "unrelated_signals", "time_gaps"]
)
def test_corrupted_input_gives_the_selection_of_clean_input(corruption):
    expected = run_pipeline(make_corrupted_rows(None), target=HEALTH).compute_selection()
    result = run_pipeline(make_corrupted_rows(corruption), target=HEALTH).compute_selection()
    assert sorted(result.names) == sorted(expected.names)
    assert result.health.conditions == 6
    assert result.health.trendability == pytest.approx(expected.health.trendability, abs=0.02)


def test_small_fleet_and_constant_context_each_get_a_warning():
    a, b = np.linspace(0, 5, 400)[:, None] + np.random.default_rng(0).standard_normal((2, 400, 1))
    rows = to_row_batch({"a": a, "b": b, "mode": np.zeros_like(a)}, a)
    result = run_pipeline(rows, target=HEALTH | {"context": ["mode"]}).compute_selection()
    fleet_warning, context_warning = result.warnings
    assert "under 5 units" in fleet_warning
    assert '"mode" is not used' in context_warning


def test_one_hot_flags_with_a_repeated_eigenvalue_get_an_index():
    """Some eigensolvers fail on the correlation of the flags of a state that cycles evenly."""
    for state_count in range(48, 110, 4):
        states = np.tile(np.arange(state_count, dtype=float)[:, None], (1, 6))
        flags = {f"mode_{n}": (states == n).astype(float) for n in range(state_count)}
        pipeline = run_pipeline(to_row_batch(flags, states), target=HEALTH)
        loadings = get_sketch(pipeline).transform.loadings
        assert np.linalg.norm(loadings) == pytest.approx(1, abs=0.05)
