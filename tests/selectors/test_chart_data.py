import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.message import Dropped
from sigsift.selectors.chart_data import (
    MAX_MATRIX_SIGNALS,
    MAX_UNIT_CURVES,
    compute_degradation_curves,
    compute_redundancy_matrix,
    compute_response_curves,
)
from testing.pipelines import get_sketch, make_rows, run_pipeline
from testing.report_fleets import (
    STEP_COUNT,
    TARGET_SECTIONS_BY_KIND,
    UNIT_COUNT,
    make_fleet_columns,
    make_page,
    make_pipeline,
)


def test_redundancy_of_binary_signals_matches_scikit_learn():
    rng = np.random.default_rng(0)
    source = rng.integers(0, 2, 600)
    signals = {
        f"s{index}": source ^ (rng.random(600) < flip_probability)
        for index, flip_probability in enumerate([0, 0.1, 0.5])
    }
    rows = make_rows(np.arange(600), **signals)
    pipeline = run_pipeline(rows, target=TARGET_SECTIONS_BY_KIND["coverage"], hop=1, k=1)

    matrix = compute_redundancy_matrix(get_sketch(pipeline), pipeline.compute_selection())

    assert sorted(matrix.names) == list(signals)
    assert matrix.features == ["value"] * 3
    columns = [signals[name] for name in matrix.names]
    expected = [[normalized_mutual_info_score(a, b) for a in columns] for b in columns]
    assert matrix.redundancy == pytest.approx(np.array(expected))


@pytest.mark.parametrize("kind", ["number", "class", "health"])
def test_redundancy_matrix_agrees_with_the_message_and_omits_filtered_signals(kind):
    pipeline = make_pipeline(kind)
    result = pipeline.compute_selection()
    matrix = compute_redundancy_matrix(get_sketch(pipeline), result)
    assert matrix.names[:2] == result.names
    assert set(matrix.names) == {"up", "down", "copy", "white"}
    assert matrix.redundancy[1, 0] == pytest.approx(result.signals[1].redundancy, abs=1e-4)
    assert matrix.redundancy[matrix.names.index("up"), matrix.names.index("copy")] > 0.99


def test_duplicates_of_one_signal_do_not_fill_the_redundancy_matrix():
    values = np.random.default_rng(0).normal(size=(60, 64))
    rows = make_rows(np.arange(64), **{f"s{index}": column for index, column in enumerate(values)})
    pipeline = run_pipeline(rows, target=TARGET_SECTIONS_BY_KIND["coverage"], k=2)
    result = pipeline.compute_selection()
    first, second = result.names
    *copies_of_first, copy_of_second = [signal.name for signal in result.dropped]
    dropped = [Dropped(name=name, reason="redundant", twin=first) for name in copies_of_first]
    dropped.append(Dropped(name=copy_of_second, reason="redundant", twin=second))
    result = result.model_copy(update={"dropped": dropped})

    matrix = compute_redundancy_matrix(get_sketch(pipeline), result)

    shown_copies = copies_of_first[: MAX_MATRIX_SIGNALS - 3]
    assert matrix.names == [first, second, *shown_copies, copy_of_second]


@pytest.mark.parametrize("kind", ["number", "class"])
def test_response_curve_rises_for_a_positive_cause_and_falls_for_a_negative_one(kind):
    pipeline = make_pipeline(kind)
    curves = compute_response_curves(get_sketch(pipeline), pipeline.compute_selection())
    falling = curves.pop("down")
    [rising] = curves.values()
    assert np.corrcoef(rising, np.arange(len(rising)))[0, 1] > 0.85
    assert np.corrcoef(falling, np.arange(len(falling)))[0, 1] < -0.85


def test_unit_curves_span_each_units_life_and_percentiles_are_ordered():
    curves = compute_degradation_curves(get_sketch(make_pipeline("health")))
    assert len(curves.unit_curves) == curves.unit_count == UNIT_COUNT
    for curve in curves.unit_curves:
        ages, health_index = curve.T
        assert (np.diff(ages) > 0).all()
        assert np.ptp(ages) == STEP_COUNT - 1
        assert np.corrcoef(ages, health_index)[0, 1] > 0.95
    low, median, high = curves.percentile_curves[:, :, 1]
    assert ((low < median) & (median < high)).all()
    assert median[-1] - median[0] > 2


def test_unit_curves_are_limited_and_one_old_unit_does_not_extend_the_percentiles():
    columns = make_fleet_columns("health")
    columns["times"] = np.arange(UNIT_COUNT * STEP_COUNT)
    # 50 units have 20 steps each, and one has all the others.
    columns["units"] = np.minimum(columns["times"] // 20, 50).tolist()
    pipeline = run_pipeline(make_rows(**columns), target=TARGET_SECTIONS_BY_KIND["health"])

    curves = compute_degradation_curves(get_sketch(pipeline))

    assert len(curves.unit_curves) == MAX_UNIT_CURVES
    assert curves.unit_count == 51
    assert curves.percentile_curves[:, :, 0].max() <= 20
    assert curves.unit_curves[-1][-1, 0] > 190


@pytest.mark.parametrize("kind", TARGET_SECTIONS_BY_KIND)
def test_computing_charts_does_not_change_the_pipelines_state(kind, tmp_path):
    pipeline = make_pipeline.__wrapped__(kind)  # Not the cached one, which has drawn charts before.
    store = CheckpointStore(tmp_path)

    def serialize_state():
        store.save_state(pipeline.state_dict())
        with np.load(store.checkpoint_path) as archive:
            return {name: array.tobytes() for name, array in archive.items()}

    state_before = serialize_state()
    make_page(pipeline)
    assert serialize_state() == state_before
    store.close()
