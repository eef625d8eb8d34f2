"""Compare `auto` with plain forward selection on the yardstick's tasks, cut to a few labels.

Each method selects on the cut training set, and the scorer's model is trained on it too.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold
from sklearn.tree import ExtraTreeRegressor

import sigsift
from benchmarks.yardstick_tasks import get_training_path, import_scorer_class, read_task_names
from sigsift.batches import Floats, Values

LABEL_COUNTS = (100, 200, 500)
SELECTED_SIGNAL_COUNT = 8
FOLD_COUNT = 3
TREES_PER_FOLD = 20


def keep_labels(task: str, label_count: int, seed: int) -> pd.DataFrame:
    """Return the training rows of `task`, with all but `label_count` random labels removed."""
    rows = pd.read_parquet(get_training_path(task))
    labelled = np.flatnonzero(rows["target"].notna())
    kept = np.random.default_rng(seed).choice(labelled, label_count, replace=False)
    return rows.assign(target=rows["target"].where(np.isin(np.arange(len(rows)), kept)))


def select_forward(
    features: dict[str, Values], targets: Floats, units: pd.Series, is_class: bool
) -> list[str]:
    """Add the signal that scikit-learn's extra-trees cross-validate best, until there are 8."""
    features = {name: _fill_with_medians(columns) for name, columns in features.items()}
    outputs = (
        pd.get_dummies(targets).to_numpy(float) if is_class else targets[:, None].astype(float)
    )
    if is_class and units.nunique() <= outputs.shape[1]:  # Each unit is one class.
        folds = list(KFold(FOLD_COUNT, shuffle=True, random_state=0).split(outputs))
    else:
        folds = list(GroupKFold(FOLD_COUNT).split(outputs, groups=units))

    def score_signals(names: list[str]) -> float:
        columns = np.hstack([features[name] for name in names])
        predictions = np.zeros_like(outputs)
        rng = np.random.RandomState(0)
        for train, test in folds * TREES_PER_FOLD:
            tree = ExtraTreeRegressor(min_samples_leaf=5, max_features=0.3, random_state=rng)
            tree.fit(columns[train], outputs[train], check_input=False)
            predictions[test] += tree.predict(columns[test], check_input=False).reshape(
                len(test), -1
            )
        if outputs.shape[1] == 2:
            return roc_auc_score(outputs[:, 1], predictions[:, 1])
        return -((predictions / TREES_PER_FOLD - outputs) ** 2).sum()

    selected: list[str] = []
    while len(selected) < SELECTED_SIGNAL_COUNT:
        candidates = [name for name in features if name not in selected]
        selected.append(max(candidates, key=lambda name: score_signals([*selected, name])))
    return selected


def _fill_with_medians(columns: Values) -> Values:
    frame = pd.DataFrame(columns)
    return frame.fillna(frame.median()).fillna(0).to_numpy(np.float32)


def main() -> None:
    """Print both methods' skill for each task and label count, and the means."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    seeds = parser.parse_args().seeds
    results = []
    for task in read_task_names():
        scorer = import_scorer_class()(task)
        is_class = scorer.spec["kind"] != "number"
        for label_count, seed in pd.MultiIndex.from_product([LABEL_COUNTS, seeds]):
            rows = keep_labels(task, label_count, seed)
            scorer.train = scorer.summarise(rows)
            selection = sigsift.select(
                rows, unit="unit", time="time", target="target", window=scorer.spec["windows"]
            )
            forward = select_forward(*scorer.train, rows["unit"][rows["target"].notna()], is_class)
            skills = [float(np.mean(scorer.curve(names))) for names in (selection.names, forward)]
            results.append([task, label_count, *skills])
            print(*results[-1], flush=True)
    table = pd.DataFrame(results, columns=["task", "labels", "auto", "forward"])
    for key in ("task", "labels"):
        print(table.groupby(key)[["auto", "forward"]].mean().round(3))


if __name__ == "__main__":
    main()
