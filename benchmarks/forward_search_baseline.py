"""Select 8 signals from a Parquet file by an exhaustive forward search, and print their names.

This is the baseline for `sigsift select --method auto`. It tries every signal at every step, with
the sample and the model settings of sigsift's forward selection.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np

from sigsift.batches import Floats, Ints, Values
from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.daemon.system import get_cpu_count
from sigsift.offline import ingest_files
from sigsift.selectors.study import extra_trees, subset_evaluator

SELECTED_SIGNAL_COUNT = 8


def predict_with_scikit_learn(
    features: Values, targets: Floats, class_count: int, folds: Ints, round_count: int, seed: int
) -> Floats:
    """Replace `extra_trees.predict_held_out`, with the same tree count, settings and rows."""
    # The search with sigsift's forest is timed as a whole process, and must not pay this import.
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    model_class = ExtraTreesClassifier if class_count else ExtraTreesRegressor
    predictions = np.zeros((len(targets), max(class_count, 1)))
    for is_held_out in extra_trees.HELD_OUT_FOLD_MASKS[:, folds]:
        model = model_class(
            n_estimators=round_count,
            min_samples_leaf=extra_trees.get_min_leaf_windows(len(features)),
            max_features=extra_trees.FEATURE_SHARE,
            random_state=seed,
        )
        model.fit(features[~is_held_out], targets[~is_held_out])
        if class_count:
            cells = np.ix_(is_held_out, model.classes_.astype(int))
            predictions[cells] += model.predict_proba(features[is_held_out])
        else:
            predictions[is_held_out, 0] += model.predict(features[is_held_out])
    models_per_window = extra_trees.HELD_OUT_FOLD_MASKS[:, 0].sum()
    return predictions / models_per_window


def search_forward(path: Path, window_lengths: list[int]) -> list[str]:
    """Return the signals of the file at `path` in the order in which the search adds them."""
    overrides = {
        "input.unit": "unit",
        "input.time": "time",
        "target.field": "target",
        "selection.windows": window_lengths,
    }
    config = load_config(Config, None, overrides)
    sample = ingest_files([path], config, print).create_study_input().sample
    selected = []
    with ThreadPoolExecutor(get_cpu_count()) as pool:
        evaluator = subset_evaluator.SubsetEvaluator(sample, config.selection.windows, 0, pool)
        while len(selected) < SELECTED_SIGNAL_COUNT:
            candidates = [index for index in range(len(sample.names)) if index not in selected]
            losses = evaluator.compute_losses([*selected, index] for index in candidates)
            selected.append(candidates[losses.argmin()])
    return [sample.names[index] for index in selected]


def main() -> None:
    """Print the selection for the file and the forest that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--forest", choices=["sigsift", "scikit-learn"], required=True)
    parser.add_argument("--windows", type=int, nargs="+", required=True)
    arguments = parser.parse_args()
    predict = extra_trees.predict_held_out
    if arguments.forest == "scikit-learn":
        predict = predict_with_scikit_learn
    # Unlike an assignment, `patch.object` fails if the function is renamed.
    with patch.object(subset_evaluator, "predict_held_out", predict):
        print(*search_forward(arguments.path, arguments.windows))


if __name__ == "__main__":
    main()
