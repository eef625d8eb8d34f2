"""Reduces a very wide sample to the ensemble's maximum width, with one network and bounded work."""

from dataclasses import replace

import torch

from sigsift.batches import WindowSample
from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.ensemble.pruning import get_pruning_schedule, rank_by_pruning
from sigsift.selectors.nfs.ensemble.training import WINDOWS_PER_BATCH, train_ensemble
from sigsift.selectors.nfs.training_budget import TrainingBudget
from sigsift.selectors.numerics.sampling import choose_stratified_subset

_MAX_VALUE_COUNT = 2**27
"""Limits the prefilter's copy of the sample to about 512 MiB of float32."""


def prefilter_signals(
    sample: WindowSample, budget: TrainingBudget, generator: torch.Generator
) -> tuple[WindowSample, list[str]]:
    """Return `sample` with at most `budget.max_signal_count` signals, and the rejected names.

    The rejected names are ordered best first, and leave out constant signals.
    """
    if len(sample.names) <= budget.max_signal_count:
        return sample, []
    ranking = _rank_coarsely(sample, budget, generator)
    kept_names = tuple(ranking[: budget.max_signal_count])
    values = sample.values[..., [sample.names.index(name) for name in kept_names]]
    return replace(sample, names=kept_names, values=values), ranking[budget.max_signal_count :]


def _rank_coarsely(
    sample: WindowSample, budget: TrainingBudget, generator: torch.Generator
) -> list[str]:
    """Rank the non-constant signals by pruning one network to `budget.max_signal_count`."""
    dataset = EnsembleDataset.from_sample(_downsample_windows(sample), generator.device)
    schedule = get_pruning_schedule(dataset.signal_count, budget.max_signal_count)
    if not schedule:
        return list(dataset.names)
    values_per_step = WINDOWS_PER_BATCH * sample.values[0].size
    step_count = min(budget.step_count // 3, budget.max_prefilter_value_count // values_per_step)
    network = EnsembleNetwork(dataset.remove_folds())
    weights = network.create_weights(member_count=1, generator=generator)
    weights = train_ensemble(network, weights, step_count, generator)
    return rank_by_pruning(network, weights, schedule, step_count // 3, generator)


def _downsample_windows(sample: WindowSample) -> WindowSample:
    max_window_count = _MAX_VALUE_COUNT // sample.values[0].size
    if len(sample) <= max_window_count:
        return sample
    return sample[choose_stratified_subset(sample, max_window_count)]
