"""Trains networks on some groups of a sample, and scores them on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sigsift.batches import Mask, WindowSample
from sigsift.errors import InputError
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.fine_tuning import choose_device
from sigsift.selectors.nfs.reference.training import FittedModel, fit_reference_model
from sigsift.selectors.numerics.group_folds import assign_groups_to_folds
from sigsift.selectors.sketches.folds import FOLD_COUNT
from sigsift.selectors.study.validation import compute_skill

HELD_OUT_FOLD = 1
"""Not fold 0, which gets the rarest class first: if only one group has it, training needs it."""


@dataclass(frozen=True)
class ScoredModel:
    """A trained model and its skill on the test windows."""

    fitted: FittedModel
    skill: float


@dataclass(frozen=True)
class HoldoutSplit:
    """A sample split by group. A model learns nothing from `test`, not even its normalisation."""

    training: WindowSample
    test: WindowSample

    @classmethod
    def from_sample(cls, sample: WindowSample, seed: int) -> Self:
        """Hold out a fifth of the groups. Raises `InputError` if their target is constant."""
        is_held_out = _choose_held_out(sample, seed)
        if len(np.unique(sample.targets[is_held_out])) < 2:
            raise InputError(
                "The target has one value in the held-out units or time blocks, so no skill can be "
                "measured. Provide more data, with each class in at least two of them."
            )
        return cls(training=sample[~is_held_out], test=sample[is_held_out])

    def train_and_score(self, signals: Sequence[str], config: NfsConfig) -> ScoredModel:
        """Train a new network on `signals`. A fifth of the training groups select its epoch."""
        training = take_signals(self.training, signals)
        test = take_signals(self.test, signals)
        is_validation = _choose_held_out(training, config.seed)
        device = choose_device(config.device)
        fitted = fit_reference_model(
            training[~is_validation], config, device, training[is_validation]
        )
        skill = compute_skill(test, fitted.predictor.predict(test.values))
        return ScoredModel(fitted, round(skill, 4))


def take_signals(sample: WindowSample, names: Sequence[str]) -> WindowSample:
    """Return `sample` with only the signals in `names`, in that order."""
    values = sample.values.take([sample.names.index(name) for name in names], axis=2)
    return replace(sample, names=tuple(names), values=values)


def _choose_held_out(sample: WindowSample, seed: int) -> Mask:
    """Return the windows of a random fifth of the groups, stratified by their rarest class."""
    distinct_groups, groups = np.unique(sample.groups, return_inverse=True)
    rarest_class_ranks = np.full(len(distinct_groups), np.inf)
    if sample.class_count:
        classes = sample.targets.astype(np.int64)
        class_ranks = np.bincount(classes).argsort().argsort()
        np.minimum.at(rarest_class_ranks, groups, class_ranks[classes])
    tie_breakers = np.random.default_rng(seed).random(len(distinct_groups))
    folds = assign_groups_to_folds(groups, FOLD_COUNT, sort_keys=[rarest_class_ranks, tie_breakers])
    return folds == HELD_OUT_FOLD
