from itertools import combinations

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from sigsift.selectors.study.extra_trees import predict_held_out

ROUND_COUNT = 20


def predict_with_scikit_learn(features, targets, class_count, folds):
    """Return held-out predictions from as many trees, with the same settings and training sets."""
    model_class = ExtraTreesClassifier if class_count else ExtraTreesRegressor
    predictions = np.zeros((len(targets), class_count or 1))
    for seed, held_out_folds in enumerate(combinations(range(5), 2)):
        is_test = np.isin(folds, held_out_folds)
        model = model_class(ROUND_COUNT, min_samples_leaf=10, max_features=0.3, random_state=seed)
        model.fit(features[~is_test], targets[~is_test])
        if class_count:
            predictions[is_test] += model.predict_proba(features[is_test])
        else:
            predictions[is_test, 0] += model.predict(features[is_test])
    return predictions / 4  # Each fold is in four of the pairs.


@pytest.mark.parametrize("class_count", [0, 3])
def test_error_is_at_most_3_percent_above_scikit_learns_extra_trees(class_count):
    # With 20 features, `max_features=0.3` is a whole number, so scikit-learn does not round it.
    features = np.random.default_rng(0).standard_normal((3000, 20)).astype(np.float32)
    targets = np.sin(2 * features[:, 0]) + features[:, 1] * (features[:, 2] > 0)
    expected_outputs = targets[:, None]
    if class_count:
        targets = np.digitize(targets, [-0.5, 0.5])
        expected_outputs = np.eye(class_count)[targets]
    folds = np.arange(3000) % 5

    predictions = predict_held_out(
        features, targets.astype(float), class_count, folds, ROUND_COUNT, seed=0
    )

    reference = predict_with_scikit_learn(features, targets, class_count, folds)
    error = np.mean((predictions - expected_outputs) ** 2)
    reference_error = np.mean((reference - expected_outputs) ** 2)
    # A much lower error would mean that held-out targets have leaked into training.
    assert 0.9 < error / reference_error < 1.03


def test_predictions_for_a_fold_do_not_use_its_targets():
    folds = np.arange(1000) % 5
    features = np.float32(folds)[:, None]
    targets = np.float64(folds == 2)
    predictions = predict_held_out(
        features, targets, class_count=0, folds=folds, round_count=1, seed=0
    )
    assert not predictions[folds == 2].any()
