"""Compares one-stage and two-stage mRMR by cost and skill, as the two-stage paper does."""

from collections import defaultdict
from functools import cache

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sigsift.batches import Ints, Mask, Values, WindowBatch, WindowSample
from sigsift.selectors.config import MemoryCaps, SelectionConfig
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.numerics.group_folds import assign_groups_to_folds
from sigsift.selectors.ranking.pair_scores import PairScores
from sigsift.selectors.ranking.signal_scores import SignalScores
from sigsift.selectors.ranking.two_stage_search import NO_FEATURE, select_features_per_signal
from sigsift.selectors.results import StageScores
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.sketches.information import Dependence
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.sketches.transform import WindowTransform
from sigsift.selectors.sketches.window_features import WindowFeatures

QUARTILES = (0.25, 0.5, 0.75)
"""The paper's models are classifiers, so a numeric target is cut into four classes."""
FOREST_TREE_COUNT = 50
"""Half of scikit-learn's default, because one comparison fits ten forests."""
MIN_LEAF_WINDOWS = 5
"""Neighbouring windows overlap, so smaller leaves would mostly memorise them."""


def compare_stages(
    sample: WindowSample, admissible: Mask, config: SelectionConfig
) -> dict[str, StageScores]:
    """Cross-validate mRMR in one stage and in two. Features are selected again in each fold."""
    classes = _get_classes(sample)
    folds = assign_groups_to_folds(sample.groups, FOLD_COUNT)
    methods = ("one_stage", "two_stage")
    table_counts: dict[str, list[int]] = {method: [] for method in methods}
    predictions: dict[str, dict[str, Ints]] = {
        method: defaultdict(lambda: np.zeros_like(classes)) for method in methods
    }
    for fold in np.unique(folds):
        is_test = folds == fold
        sketch = _create_sketch(sample, classes, ~is_test, config)
        for method in methods:
            features, table_count = _select_features(
                sketch, admissible, config, use_two_stages=method == "two_stage"
            )
            table_counts[method].append(table_count)
            columns = _compute_columns(sketch, sample, features)
            for model_name, model in _create_models(config.seed).items():
                model.fit(columns[~is_test], classes[~is_test])
                predictions[method][model_name][is_test] = model.predict(columns[is_test])
    return {
        method: _summarize_method(classes, predictions[method], table_counts[method])
        for method in methods
    }


def rank_by_mrmr(sample: WindowSample, config: SelectionConfig, k: int) -> list[str]:
    """Return up to `k` signals by two-stage mRMR on `sample`, ignoring `keep` and `budget`."""
    config = config.model_copy(update={"k": k, "keep": (), "budget": None})
    sketch = _create_sketch(sample, _get_classes(sample), np.ones(len(sample), np.bool_), config)
    ranking = SignalScores(sketch, config, blocked={}).rank_signals("mrmr")
    return [sample.names[signal] for signal in ranking]


def _get_classes(sample: WindowSample) -> Ints:
    if sample.class_count:
        return sample.targets.astype(np.int64)
    return np.searchsorted(np.quantile(sample.targets, QUARTILES), sample.targets)


def _create_sketch(
    sample: WindowSample, classes: Ints, is_included: Mask, config: SelectionConfig
) -> Sketch:
    """Return a fitted sketch of the included windows, with each group as a unit."""
    window_count, step_count, _ = sample.values.shape
    windows = WindowBatch(
        names=sample.names,
        values=sample.values,
        filled_steps=np.full(window_count, step_count),
        units=sample.groups.astype(np.uint64),
        steps=np.arange(window_count),
        weights=np.ones(window_count),
        targets=sample.targets,
        classes=classes,
    )
    lengths = WindowFeatures(config.windows).limit_to_steps(step_count).lengths
    sketch = Sketch(config.model_copy(update={"windows": lengths}), MemoryCaps(), WindowTransform())
    sketch.update(windows[is_included])
    sketch.refit_bins()
    return sketch


def _select_features(
    sketch: Sketch, admissible: Mask, config: SelectionConfig, use_two_stages: bool
) -> tuple[Ints, int]:
    """Return the k features that mRMR selects, and how many pair tables it computed."""
    dependence = Dependence.from_tables(sketch.tables.target_tables.get_joint_counts())
    relevance = dependence.get_relevance(config.relevance).reshape(len(admissible), -1)
    pair_scores = PairScores(sketch.tables.within_signal, cache(sketch.create_reservoir_view))
    is_usable = admissible[:, None] & (relevance > 0)
    if use_two_stages:
        kept = select_features_per_signal(relevance, is_usable, config.per_signal, pair_scores)
        is_usable = indices_to_mask(relevance.size, kept)
    # mRMR across signals is the search of stage one, with all features treated as one signal's.
    [features] = select_features_per_signal(
        relevance.reshape(1, -1), is_usable.reshape(1, -1), config.max_signal_count, pair_scores
    )
    return features[features != NO_FEATURE], len(pair_scores)


def _compute_columns(sketch: Sketch, sample: WindowSample, features: Ints) -> Values:
    """Return the values of `features` as (windows, features), with NaN for any infinity."""
    signals, offsets = np.divmod(features, len(sketch.features))
    all_features = sketch.features.compute_features(sample.values[:, :, signals])
    columns = all_features[:, offsets, np.arange(len(features))]
    return np.where(np.isfinite(columns), columns, np.float32(np.nan))


def _create_models(seed: int) -> dict[str, Pipeline]:
    tree_options = {
        "min_samples_leaf": MIN_LEAF_WINDOWS,
        "class_weight": "balanced",
        "random_state": seed,
    }
    classifiers = {
        "random_forest": RandomForestClassifier(FOREST_TREE_COUNT, n_jobs=-1, **tree_options),
        "naive_bayes": GaussianNB(),
        "decision_tree": DecisionTreeClassifier(criterion="entropy", **tree_options),
    }
    return {
        name: make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), classifier)
        for name, classifier in classifiers.items()
    }


def _summarize_method(
    classes: Ints, predictions: dict[str, Ints], table_counts: list[int]
) -> StageScores:
    skills = {
        model_name: round(balanced_accuracy_score(classes, predicted), 4)
        for model_name, predicted in predictions.items()
    }
    return StageScores(pair_tables=round(float(np.mean(table_counts))), skill=skills)
