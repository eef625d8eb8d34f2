"""The coverage objective: its moments, its selection and its held-out R2."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from sigsift.selectors.sketches.covariance import summarize_rows
from sigsift.selectors.windowing.timeline_batch import TIMELINE_BIT
from testing.pipelines import get_drop_reasons, run_pipeline
from testing.synthetic import to_row_batch

COVERAGE = {"field": None}


@pytest.fixture(scope="module")
def rows():
    """Three independent signals, noisy functions of them, a constant and a counter."""
    speed, load, heat, *noise = np.random.default_rng(0).standard_normal((9, 150, 40))
    signals = {
        "speed": speed,
        **{f"wheel_{n}": 3 * speed + noise[n] for n in range(3)},
        "load": load,
        "torque": 2 * load + noise[3],
        "power": 1e4 + speed + load + noise[4],
        "heat": heat,
        "flat": np.zeros_like(heat),
        "tick": np.indices(heat.shape)[0] % 16,
    }
    return to_row_batch(signals, heat)


def test_moments_match_pandas_with_missing_values_and_offsets():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((1000, 3)) @ rng.random((3, 3)) + [0, 1e8, -5]
    values[rng.random(1000) < 0.2, 0] = np.nan
    values[:300, 2] = np.nan
    summary = summarize_rows(values, np.ones(1000))
    frame = pd.DataFrame(values)
    sample_covariance = summary.covariance * summary.weights / (summary.weights - 1)
    assert_allclose(summary.means, frame.mean())
    assert_allclose(sample_covariance, frame.cov(), rtol=1e-6)


def test_independent_signals_are_selected_and_non_sensor_signals_dropped(rows):
    result = run_pipeline(rows, target=COVERAGE, k=3).compute_selection()
    assert result.target.kind == "coverage"
    assert result.names == ["speed", "load", "heat"]
    assert get_drop_reasons(result)["flat"] == "constant"
    assert get_drop_reasons(result)["tick"] == "counter"
    assert result.validation.selected > result.validation.random


def test_dropped_signal_reports_its_sources_and_the_r2_of_scikit_learn(rows):
    result = run_pipeline(rows, target=COVERAGE, k=3).compute_selection()
    [power] = [dropped for dropped in result.dropped if dropped.name == "power"]
    frame = pd.DataFrame(rows.values.astype(float), columns=rows.names)
    folds = PredefinedSplit((rows.units & ~TIMELINE_BIT) % 5)
    predicted = cross_val_predict(LinearRegression(), frame[result.names], frame["power"], cv=folds)
    assert power.r2 == pytest.approx(r2_score(frame["power"], predicted), abs=1e-3)
    assert power.reason == "redundant"
    assert sorted(power.sources) == ["load", "speed"]


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"k": 3, "keep": ["wheel_0"]}, {"wheel_0", "load", "heat"}),
        ({"budget": 2, "costs": {"load": 5}}, {"speed", "torque"}),
        ({"k": "auto", "share": 0.8}, {"speed", "load", "heat"}),
    ],
)
def test_selection_satisfies_the_constraints(rows, selection, expected):
    result = run_pipeline(rows, target=COVERAGE, **selection).compute_selection()
    assert set(result.names) == expected


@pytest.mark.filterwarnings("error")
def test_kept_constant_is_selected_when_no_signal_varies():
    constant = np.ones((50, 8))
    rows = to_row_batch({"a": constant, "b": constant}, constant)
    pipeline = run_pipeline(rows, target=COVERAGE, keep=["a"], k="auto")
    assert pipeline.compute_selection().names == ["a"]
