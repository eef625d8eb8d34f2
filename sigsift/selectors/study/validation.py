"""Measures the held-out skill of a selection, of all signals, and of random sets.

Skill is R2 for a numeric target, the AUC for two classes, and balanced accuracy for more.
"""

from typing import Literal

import numpy as np

from sigsift.batches import Floats, WindowSample
from sigsift.message import Validation
from sigsift.selectors.study.study_input import StudyInput
from sigsift.selectors.study.subset_evaluator import SubsetEvaluator

RANDOM_SET_COUNT = 5
"""How many random sets are averaged. Each one steadies the baseline and costs one fit."""


def validate_selection(
    study_input: StudyInput, evaluator: SubsetEvaluator, selected: list[int]
) -> Validation:
    """Return the skill of `selected` and of each of its prefixes, with two baselines.

    The baselines use admissible signals only: a copy of the target would make both perfect.
    """
    sample = study_input.sample
    admissible = np.flatnonzero(study_input.admissible).tolist()
    rng = np.random.default_rng(study_input.config.seed)
    random_sets = [
        rng.permutation(admissible)[: len(selected)].tolist() for _ in range(RANDOM_SET_COUNT)
    ]
    prefixes = [selected[:size] for size in range(len(selected) + 1)]

    # One call, so that all fits run in parallel.
    predictions = evaluator.predict_subsets([admissible, *random_sets, *prefixes])
    skills = [_compute_evaluator_skill(sample, prediction) for prediction in predictions]
    random_skills = skills[1 : 1 + RANDOM_SET_COUNT]
    prefix_skills = skills[1 + RANDOM_SET_COUNT :]
    return Validation(
        metric=get_metric_name(sample),
        selected=round(prefix_skills[-1], 4),
        all_signals=round(skills[0], 4),
        random=round(float(np.mean(random_skills)), 4),
        curve=[round(skill, 4) for skill in prefix_skills[1:]],
        held_out=study_input.held_out,
        groups=int(sample.groups.max()) + 1,
        windows=len(sample),
    )


def get_metric_name(sample: WindowSample) -> Literal["r2", "auc", "balanced_accuracy"]:
    """Return the name of the metric that `compute_skill` uses for `sample`."""
    if sample.class_count == 0:
        return "r2"
    if sample.class_count == 2:
        return "auc"
    return "balanced_accuracy"


def compute_skill(sample: WindowSample, predictions: Floats) -> float:
    """Return the skill of predicted numbers, (windows,), or probabilities, (windows, classes).

    scikit-learn has these metrics, but importing it would add two seconds to every study.
    """
    targets = sample.targets
    predictions = np.asarray_chkfinite(predictions)
    match get_metric_name(sample):
        case "r2":
            return float(1 - np.mean((predictions - targets) ** 2) / targets.var())
        case "auc":
            return _compute_auc(targets, predictions[:, 1])
        case "balanced_accuracy":
            is_correct = predictions.argmax(axis=1) == targets
            recalls = [is_correct[targets == label].mean() for label in np.unique(targets)]
            return float(np.mean(recalls))


def _compute_auc(targets: Floats, scores: Floats) -> float:
    """Return the probability that a positive outscores a negative. A tie counts as half."""
    negatives = np.sort(scores[targets == 0])
    positives = scores[targets == 1]
    below_counts = negatives.searchsorted(positives, "left")
    below_or_tied_counts = negatives.searchsorted(positives, "right")
    return float((below_counts + below_or_tied_counts).mean() / (2 * len(negatives)))


def _compute_evaluator_skill(sample: WindowSample, predictions: Floats) -> float:
    """Return the skill of a `SubsetEvaluator`'s predictions, whose numbers are standardised."""
    if sample.class_count == 0:
        predictions = predictions[:, 0] * sample.targets.std() + sample.targets.mean()
    return compute_skill(sample, predictions)
