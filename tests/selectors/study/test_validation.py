import numpy as np
import pytest
from sklearn import metrics

from sigsift.batches import WindowSample
from sigsift.selectors.study.validation import compute_skill

WINDOW_COUNT = 300


def test_validation_matches_the_theoretical_r2(three_sensor_pipeline):
    validation = three_sensor_pipeline.compute_selection().validation
    assert (validation.metric, validation.held_out) == ("r2", "units")
    # The target's variance is 1, and those of the sensors' noise are 1/4, 1/4 and 2.25.
    assert validation.selected == pytest.approx(1 / (1 + 0.25), abs=0.05)
    assert validation.all_signals == pytest.approx(1 - 1 / (1 + 4 + 4 + 1 / 2.25), abs=0.05)
    assert validation.curve == [validation.selected]


def make_sample(targets, class_count):
    return WindowSample(
        names=("a",),
        values=np.zeros((WINDOW_COUNT, 1, 1), np.float32),
        targets=targets.astype(np.float64),
        class_count=class_count,
        groups=np.arange(WINDOW_COUNT),
    )


def make_tied_scores(rng, classes, class_count):
    scores = rng.random((WINDOW_COUNT, class_count)) + 0.3 * np.eye(class_count)[classes]
    return scores.round(1)


def test_r2_matches_scikit_learn():
    rng = np.random.default_rng(0)
    targets = rng.integers(0, 50, WINDOW_COUNT)
    predictions = targets + rng.normal(3, 9, WINDOW_COUNT)
    skill = compute_skill(make_sample(targets, class_count=0), predictions)
    assert skill == pytest.approx(metrics.r2_score(targets, predictions))


def test_auc_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(2)
    classes = rng.integers(0, 2, WINDOW_COUNT)
    scores = make_tied_scores(rng, classes, class_count=2)
    skill = compute_skill(make_sample(classes, class_count=2), scores)
    assert skill == pytest.approx(metrics.roc_auc_score(classes, scores[:, 1]))


def test_balanced_accuracy_with_ties_and_an_absent_class_matches_scikit_learn():
    rng = np.random.default_rng(5)
    classes = rng.integers(0, 4, WINDOW_COUNT)
    scores = make_tied_scores(rng, classes, class_count=5)
    expected = metrics.recall_score(
        classes, scores.argmax(axis=1), labels=range(4), average="macro"
    )
    assert compute_skill(make_sample(classes, class_count=5), scores) == pytest.approx(expected)
