"""Runs one study: ranks signals with NFS and AgnoS, selects a set, and validates it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from sigsift.batches import StateDict
from sigsift.selectors.config import StudyOptions
from sigsift.selectors.evaluation import agnos
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.fine_tuning import choose_device, fine_tune
from sigsift.selectors.nfs.training_budget import TrainingBudget
from sigsift.selectors.results import StudyResult
from sigsift.selectors.study.forward_selection import ForwardSelector
from sigsift.selectors.study.study_input import StudyInput
from sigsift.selectors.study.subset_evaluator import SubsetEvaluator
from sigsift.selectors.study.validation import validate_selection


@dataclass(frozen=True)
class _NetworkRankings:
    """The signal names in the order of NFS and of AgnoS. The defaults mean that neither ran."""

    nfs_state: StateDict
    nfs_ranking: list[str] = field(default_factory=list)
    agnos_ranking: list[str] = field(default_factory=list)
    device: str = "nothing"


def run_study(study_input: StudyInput, thread_count: int) -> StudyResult:
    """Rank with NFS and AgnoS, run forward selection, and validate the selected set."""
    sample = study_input.sample
    config = study_input.config
    nfs_config = apply_study_options(study_input.nfs_config, study_input.options)
    with ThreadPoolExecutor(thread_count) as executor:
        search_evaluator = SubsetEvaluator(sample, config.windows, config.seed, executor)
        # The search favours sets that suit its random trees, so validation uses other trees.
        validation_evaluator = SubsetEvaluator(sample, config.windows, config.seed + 1, executor)
        if thread_count > 1:
            # NFS leaves cores idle, so the slowest fit runs at the same time.
            validation_evaluator.submit_subsets([np.flatnonzero(study_input.admissible).tolist()])
        rankings = _rank_with_networks(study_input, nfs_config)
        nfs_ranking = [sample.names.index(name) for name in rankings.nfs_ranking]
        selected = ForwardSelector(study_input, search_evaluator, nfs_ranking).select_signals()
        validation = validate_selection(study_input, validation_evaluator, selected)
    return StudyResult(
        signals=[sample.names[signal] for signal in selected],
        nfs_ranking=rankings.nfs_ranking[: config.max_signal_count],
        agnos_ranking=rankings.agnos_ranking[: config.max_signal_count],
        validation=validation,
        window_count=study_input.window_count,
        device=rankings.device,
        nfs_state=rankings.nfs_state,
    )


def apply_study_options(config: NfsConfig, options: StudyOptions) -> NfsConfig:
    """Return `config` with the seed, device and training steps that `options` call for."""
    config = replace(config, seed=config.seed ^ options.failure_count)
    if options.force_cpu:
        config = replace(config, device="cpu")
    budget = TrainingBudget.from_config(choose_device(config.device), config, options.size_fraction)
    return replace(config, steps=budget.step_count)


def _rank_with_networks(study_input: StudyInput, nfs_config: NfsConfig) -> _NetworkRankings:
    """Train NFS and AgnoS on the admissible signals, if there are any."""
    nfs_state = {} if study_input.options.failure_count else study_input.nfs_state
    signals = np.flatnonzero(study_input.admissible)
    if not len(signals):
        return _NetworkRankings(nfs_state)
    names = tuple(study_input.sample.names[signal] for signal in signals)
    sample = replace(
        study_input.sample, names=names, values=study_input.sample.values[:, :, signals]
    )
    nfs_result = fine_tune(sample, nfs_config, nfs_state)
    agnos_order = agnos.rank_signals(sample.values, study_input.config.seed)
    return _NetworkRankings(
        nfs_state=nfs_result.state,
        nfs_ranking=nfs_result.ranking,
        agnos_ranking=[names[index] for index in agnos_order],
        device=nfs_result.device,
    )
