import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score

from sigsift.selectors.ranking.pair_scores import PairScores
from sigsift.selectors.ranking.two_stage_search import select_features_per_signal
from sigsift.selectors.sketches.information import Dependence
from testing.pipelines import get_sketch, run_pipeline
from testing.studies import make_normal_columns
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies, to_row_batch


def select_by_reference_mrmr(codes, outcomes, features, count):
    """Return `count` of `features`, by greedy mRMR on scikit-learn's symmetric uncertainty."""
    selected = []

    def score_feature(feature):
        column = codes[:, feature]
        redundancies = [normalized_mutual_info_score(column, codes[:, other]) for other in selected]
        return normalized_mutual_info_score(column, outcomes) - np.mean(redundancies or 0)

    for _ in range(count):
        remaining = [feature for feature in features if feature not in selected]
        selected.append(max(remaining, key=score_feature))
    return selected


def test_stage_one_matches_a_reference_mrmr():
    fleet = SyntheticFleet(unit_count=20, step_count=100, decoy_count=0, positive_fraction=0.3)
    rows = fleet.generate_rows()
    rows.targets[: 20 * 32] = np.nan  # Only full windows have a label.
    sketch = get_sketch(run_pipeline(rows))
    dependence = Dependence.from_tables(sketch.tables.target_tables.get_joint_counts())
    relevance = dependence.symmetric_uncertainty.reshape(9, 15)
    pair_scores = PairScores(sketch.tables.within_signal, sketch.create_reservoir_view)

    selected = select_features_per_signal(relevance, relevance >= 0, 4, pair_scores)

    windows = sketch.create_reservoir_view()
    codes = windows.codes[windows.slots]
    for signal in (0, 4):
        features = range(15 * signal, 15 * (signal + 1))
        expected = select_by_reference_mrmr(codes, windows.outcomes, features, count=4)
        assert selected[signal].tolist() == expected


@pytest.mark.parametrize("method", ["mrmr", "cmim"])
@pytest.mark.parametrize(("seed", "positive_fraction"), [(0, None), (1, 0.2), (2, None)])
def test_only_the_true_causes_are_selected_among_decoys(method, seed, positive_fraction):
    rows = SyntheticFleet(seed, positive_fraction=positive_fraction).generate_rows()
    result = run_pipeline(rows, method=method).compute_selection()
    assert resolve_copies(result.names) == sorted(FIRST_CAUSES)


def test_best_feature_of_each_signal_is_the_one_that_causes_the_target():
    rows = SyntheticFleet().generate_rows()
    result = run_pipeline(rows, exclude=["*_rescaled", "*_negated"]).compute_selection()
    statistics = {signal.name: signal.features[0].split("_")[0] for signal in result.signals}
    assert statistics["spread"] == "std"
    assert statistics["trend"] in ("slope", "diff")


@pytest.mark.parametrize("method", ["mrmr", "cmim"])
def test_weak_independent_signal_outranks_a_noisy_copy_of_a_strong_one(method):
    strong, weak, noise = make_normal_columns(3, step_count=200)
    signals = {"strong": strong, "noisy_copy": strong + 0.3 * noise, "weak": weak}
    rows = to_row_batch(signals, 2 * strong + weak)
    result = run_pipeline(rows, method=method, k=2).compute_selection()
    assert result.names == ["strong", "weak"]
    assert (result.dropped[0].reason, result.dropped[0].twin) == ("redundant", "strong")
