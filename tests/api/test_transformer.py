"""Test `sigsift.SelectSignals`, alone and in river pipelines."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, linear_model, metrics, optim, preprocessing

from sigsift import InputError, SelectSignals
from sigsift.api import transformer
from testing.synthetic import FIRST_CAUSES, SECOND_CAUSES, SyntheticFleet, resolve_copies

ROLES = {"unit": "vin", "time": "t"}


def learn_row_by_row(model, frame):
    for x in frame.to_dict("records"):
        y = x.pop("y", None)
        model.learn_one(x, y)
    return model


def dump_selection(model):
    return model.selection.model_dump(exclude={"created_at"})


@pytest.fixture(scope="module")
def messy_fleet(fleet):
    """A fleet with categories, gaps, stray text, timestamps, a late signal and missing units."""
    row = fleet.index.to_numpy()
    return fleet.assign(
        gear=np.where(row % 5, (row % 3).astype(str), "R"),
        level=fleet["level"].mask(row % 11 == 0),
        white_0=fleet["white_0"].astype(object).mask(row % 500 == 499, "ERR"),
        late=fleet["trend_2"].astype("Float64").mask(row < 700),
        logged=pd.to_datetime(fleet["t"], unit="s"),
        vin=fleet["vin"].mask(row % 1000 == 999),
        y=fleet["y"].mask(row % 13 == 0),
    )[:2100]


@pytest.fixture(scope="module")
def expected(messy_fleet):
    return dump_selection(learn_row_by_row(SelectSignals(**ROLES), messy_fleet))


@pytest.mark.parametrize(
    "model",
    [
        SelectSignals(),
        pytest.param(SelectSignals(2, kind="coverage", keep=()), marks=pytest.mark.soak),
        pytest.param(SelectSignals(kind="health"), marks=pytest.mark.soak),
    ],
    ids=lambda model: model.kind,
)
def test_passes_rivers_checks_with_none_skipped(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_selects_the_causes_and_outputs_only_them(fleet):
    model = learn_row_by_row(SelectSignals(3, **ROLES, refresh=1000), fleet)
    x = fleet.iloc[0].to_dict()
    assert resolve_copies(model.selection.names) == sorted(FIRST_CAUSES)
    assert model.transform_one(x) == {name: x[name] for name in model.selection.names}
    assert model.transform_one({"white_0": 1.0}) == {}
    pd.testing.assert_frame_equal(model.transform_many(fleet), fleet[model.selection.names])
    assert model.transform_many(pl.from_pandas(fleet)).columns == model.selection.names


def test_messy_features_are_read_like_the_fields_of_a_record(expected):
    signal_names = {signal["name"] for signal in expected["signals"] + expected["dropped"]}
    assert signal_names >= {"gear", "late", "level", "white_0"}
    assert signal_names.isdisjoint({"vin", "t", "logged"})
    assert expected["warnings"][:3] == [
        '"logged" holds times or row numbers, and is not read as a signal.',
        '"white_0" has text among its numbers, which is read as missing.',
        "Rows skipped as no_unit: 2.",
    ]


def test_batch_size_does_not_change_the_selection(messy_fleet, expected, monkeypatch):
    monkeypatch.setattr(transformer, "MAX_BATCH_CELLS", 700)
    assert dump_selection(learn_row_by_row(SelectSignals(**ROLES), messy_fleet)) == expected


def test_mixing_calls_and_pickling_does_not_change_the_selection(messy_fleet, expected):
    model = SelectSignals(**ROLES)
    cut_indices = np.sort(np.random.default_rng(0).integers(0, len(messy_fleet), 14))
    boundaries = [0, *cut_indices, len(messy_fleet)]
    for index, (start, end) in enumerate(pairwise(boundaries)):
        batch = messy_fleet[start:end]
        if index % 3 == 0:
            learn_row_by_row(model, batch)
        elif index % 3 == 1:
            model.learn_many(batch.drop(columns="y").set_index("vin"), batch["y"])
        else:
            frame = pl.from_pandas(batch.astype({"white_0": str}))
            model.learn_many(frame.drop("y"), frame["y"])
        model.transform_one({"level": 0.0})
        model = pickle.loads(pickle.dumps(model))
    assert dump_selection(model) == expected


def test_pipeline_learns_better_from_the_selected_signals():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2500, 30))
    labels = values[:, 3] - values[:, 7] + 0.3 * rng.standard_normal(2500) > 0

    def compute_log_loss(model):
        metric = metrics.LogLoss()
        for row, (x, y) in enumerate(zip(values, labels.tolist(), strict=True)):
            if row > 1500:
                metric.update(y, model.predict_proba_one(dict(enumerate(x))))
            model.learn_one(dict(enumerate(x)), y)
        return metric.get()

    baseline = preprocessing.StandardScaler() | linear_model.PAClassifier()
    with_selection = SelectSignals(2) | baseline.clone()
    assert compute_log_loss(with_selection) < compute_log_loss(baseline)
    assert set(with_selection["SelectSignals"].transform_one(dict(enumerate(values[0])))) == {3, 7}


def test_pipeline_learns_from_mini_batches(fleet):
    model = (
        SelectSignals(**ROLES)
        | preprocessing.StandardScaler()
        | linear_model.LogisticRegression(optim.SGD(0.5))
    )
    x = fleet.drop(columns="y")
    y = fleet["y"] == "misfire"
    for start in range(0, len(x), 100):
        model.learn_many(x[start : start + 100], y[start : start + 100])
    probabilities = model.predict_proba_many(x)[True]
    assert probabilities[y].mean() > probabilities[~y].mean() + 0.05


@pytest.mark.soak
def test_selection_follows_a_change_of_cause():
    rows = SyntheticFleet(step_count=800, decoy_count=0, change_step=400).generate_rows()
    x = pl.DataFrame(rows.values, list(rows.names)).with_columns(vin=rows.units)
    model = SelectSignals(3, unit="vin", refresh=4000, half_life=4096)
    half = len(rows) // 2
    model.learn_many(x[:half], rows.targets[:half])
    assert resolve_copies(model.selection.names) == sorted(FIRST_CAUSES)
    model.learn_many(x[half:], rows.targets[half:])
    assert resolve_copies(model.selection.names) == sorted(SECOND_CAUSES)


def test_coverage_needs_no_label(fleet):
    model = SelectSignals(2, kind="coverage")
    model.learn_many(fleet[["level", "level_rescaled", "white_0"]][:512])
    assert not model._supervised
    assert resolve_copies(model.selection.names) == ["level", "white_0"]


def test_before_a_selection_all_but_roles_and_excluded_features_pass():
    model = SelectSignals(**ROLES, exclude="radio_*")
    assert model.transform_one({"vin": 1, "t": 2, "radio_volume": 3, "rpm": 4}) == {"rpm": 4}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k: should be greater than or equal to 1."),
        ({"k": "auto"}, "SelectSignals runs no study"),
        ({"method": "nfs"}, "SelectSignals runs no study"),
        ({"window": (1, 8)}, "window: should be greater than or equal to 2."),
        ({"half_life": 1}, "half_life: should be greater than or equal to 4096."),
        ({"memory_limit": "1MiB"}, "memory_limit: should be at least"),
        ({"kind": "unknown"}, "kind: should be 'auto'"),
        ({"refresh": 0}, "refresh: should be a number of rows"),
    ],
)
def test_error_names_the_invalid_argument(arguments, message):
    with pytest.raises(InputError) as raised:
        SelectSignals(**arguments)
    assert str(raised.value).startswith(message)


def test_unusable_rows_are_rejected(fleet):
    with pytest.raises(InputError, match=r'no feature "vin" \(unit=\). Closest: "VIN"'):
        SelectSignals(**ROLES).learn_one({"VIN": 1, "t": 0}, 1)
    with pytest.raises(InputError, match=r'no feature "t" \(time=\)'):
        SelectSignals(**ROLES).learn_many(fleet.drop(columns="t"), fleet["y"])
    with pytest.raises(InputError, match="y: 3 labels for the 4000 rows of X"):
        SelectSignals().learn_many(fleet, [1, 2, 3])
    with pytest.raises(InputError, match="None of 128 rows has a usable unit and time"):
        learn_row_by_row(SelectSignals(**ROLES), fleet.assign(t="noon"))
