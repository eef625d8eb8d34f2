"""Trains and scores the compact model that `sigsift export` writes."""

from collections.abc import Mapping
from functools import partial
from itertools import compress

from sigsift.batches import Offsets, get_offset_array
from sigsift.errors import InputError
from sigsift.selectors.evaluation.holdout import HoldoutSplit
from sigsift.selectors.results import TrainedModel
from sigsift.selectors.study.study_input import MIN_STUDY_WINDOWS, StudyInput
from sigsift.selectors.study.validation import get_metric_name


def train_compact_model(
    study_input: StudyInput | None,
    signals: list[str],
    label_names: Mapping[float, str],
    offsets: Offsets,
) -> TrainedModel:
    """Train one model on `signals` and, for comparison, one on all admissible signals.

    `offsets` have been subtracted from the sample, so the exported model subtracts them too.
    """
    if study_input is None:
        raise InputError(
            f"a model needs {MIN_STUDY_WINDOWS} full windows and a target that varies."
        )
    if not signals:
        raise InputError("no signal is selected, so there is no model to export.")
    sample = study_input.sample
    for name in signals:
        if name not in sample.names:
            raise InputError(f'the checkpoint has no readings of "{name}" yet.')

    config = study_input.nfs_config
    split = HoldoutSplit.from_sample(sample, config.seed)
    admissible = compress(sample.names, study_input.admissible)
    others = [name for name in admissible if name not in signals]
    compact = split.train_and_score(signals, config)
    full = split.train_and_score([*signals, *others], config) if others else compact
    return TrainedModel(
        export_archive=partial(
            compact.fitted.predictor.export_archive, offsets=get_offset_array(signals, offsets)
        ),
        window_steps=sample.values.shape[1],
        classes=[label_names.get(label, label) for label in sample.labels] or None,
        epoch_count=compact.fitted.epoch_count,
        metric=get_metric_name(sample),
        skill=compact.skill,
        all_signals_skill=full.skill,
        held_out=study_input.held_out,
        test_window_count=len(split.test),
    )
