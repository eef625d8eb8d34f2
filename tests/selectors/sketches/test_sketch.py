import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score, normalized_mutual_info_score

from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.ranking.pair_scores import PairScores
from sigsift.selectors.sketches.discretizer import SKIPPED_BIN
from sigsift.selectors.sketches.information import Dependence
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.sketches.transform import WindowTransform
from testing.pipelines import get_sketch, make_config, make_rows, run_pipeline, split_randomly
from testing.synthetic import SyntheticFleet

FEATURE_PAIRS = np.array([[0, 3], [9, 20], [40, 9], [100, 200]])


@pytest.fixture(scope="module", params=[None, 0.3], ids=["number", "class"])
def updated_sketch(request):
    """A sketch whose tables were counted from its first windows, then updated with the rest."""
    config = make_config()
    fleet = SyntheticFleet(unit_count=20, step_count=150, positive_fraction=request.param)
    rows = fleet.generate_rows()
    rows.values[np.random.default_rng(0).random(rows.values.shape) < 0.01] = np.nan
    window_builder = STREAM_MODE.create_window_builder(config)
    sketch = Sketch(config.selection, config.memory, WindowTransform())
    for windows in window_builder.add_rows(rows[:1000]):
        sketch.update(windows)
    sketch.refit_bins()
    for tables in (sketch.tables.within_signal, sketch.tables.between_signals):
        tables.track_pairs(
            FEATURE_PAIRS, tables.get_tables(FEATURE_PAIRS, sketch.create_reservoir_view)
        )
    for batch in split_randomly(rows[1000:], 0):
        for windows in window_builder.add_rows(batch):
            sketch.update(windows)
    return sketch


def compute_target_information(sketch):
    return Dependence.from_tables(sketch.tables.target_tables.get_joint_counts()).mutual_information


def score_tracked_pairs(tables):
    """Score `FEATURE_PAIRS`, with no windows from which to count an untracked pair."""
    pair_scores = PairScores(tables, get_windows=None)
    return pair_scores.score_pairs(FEATURE_PAIRS[:, 0], FEATURE_PAIRS[:, 1])


def test_mutual_information_with_the_target_matches_scikit_learn(updated_sketch):
    information = compute_target_information(updated_sketch)
    windows = updated_sketch.create_reservoir_view()
    codes = windows.codes[windows.slots]
    assert len(codes) == 3000
    for feature in range(0, len(information), 7):
        is_filled = codes[:, feature] != SKIPPED_BIN
        expected = mutual_info_score(codes[is_filled, feature], windows.outcomes[is_filled])
        assert information[feature] == pytest.approx(expected, abs=1e-12)


def test_redundancy_and_conditional_information_match_scikit_learn(updated_sketch):
    redundancy, _ = score_tracked_pairs(updated_sketch.tables.within_signal)
    _, conditional = score_tracked_pairs(updated_sketch.tables.between_signals)
    windows = updated_sketch.create_reservoir_view()
    codes = windows.codes[windows.slots]
    for index, pair in enumerate(FEATURE_PAIRS):
        is_filled = (codes[:, pair] != SKIPPED_BIN).all(axis=1)
        x, z = codes[is_filled][:, pair].T.astype(int)
        y = windows.outcomes[is_filled]
        assert redundancy[index] == pytest.approx(normalized_mutual_info_score(x, z))
        # The tables between signals merge neighbouring bins.
        joint_codes = x // 2 * 10 + z // 2
        gain = mutual_info_score(joint_codes, y) - mutual_info_score(z // 2, y)
        assert conditional[index] == pytest.approx(gain / entropy(np.bincount(y)))


def test_constant_signal_has_exactly_zero_mutual_information():
    targets = np.random.default_rng(0).random(900)
    sketch = get_sketch(run_pipeline(make_rows(range(900), targets, flat=[0.1] * 900)))
    names = ("value", "mean_32", "std_32", "min_32")
    features = [sketch.features.names.index(name) for name in names]
    assert not compute_target_information(sketch)[features].any()


def test_pair_table_count_grows_at_most_linearly_with_the_signal_count():
    table_counts = []
    signal_counts = []
    for decoy_count in (2, 30):
        rows = SyntheticFleet(step_count=70, decoy_count=decoy_count).generate_rows()
        sketch = get_sketch(run_pipeline(rows, mode=STREAM_MODE))
        table_counts.append(len(sketch.tables.within_signal) + len(sketch.tables.between_signals))
        signal_counts.append(len(sketch.names))
    assert 0 < table_counts[1] / table_counts[0] <= signal_counts[1] / signal_counts[0]
