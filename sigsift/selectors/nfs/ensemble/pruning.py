"""Ranks signals by the order in which they are pruned from the ensemble."""

import torch

from sigsift.selectors.nfs.ensemble.importance import compute_importances
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.ensemble.training import train_ensemble
from sigsift.selectors.nfs.ensemble.weights import Weights, select_signal_weights

_MAX_SIGNALS_FOR_FINE_PRUNING = 64
"""A round prunes half of the signals above this count, which saves time, and otherwise a fifth."""


def get_pruning_schedule(signal_count: int, final_signal_count: int) -> list[int]:
    """Return the number of signals that remain after each pruning round.

    >>> get_pruning_schedule(100, 1)
    [50, 40, 32, 26, 21, 17, 14, 12, 10, 8, 7, 6, 5, 4, 3, 2, 1]
    """
    schedule = []
    while signal_count > final_signal_count:
        if signal_count > _MAX_SIGNALS_FOR_FINE_PRUNING:
            pruned_count = signal_count // 2
        else:
            pruned_count = max(1, signal_count // 5)
        signal_count = max(final_signal_count, signal_count - pruned_count)
        schedule.append(signal_count)
    return schedule


def rank_by_pruning(
    network: EnsembleNetwork,
    weights: Weights,
    schedule: list[int],
    steps_per_round: int,
    generator: torch.Generator,
) -> list[str]:
    """Return the signal names, best first, by pruning on `schedule` and training between rounds.

    All members lose the same signals. Pruned separately, they would keep different ones of two
    duplicates, and their mean ranking would put both in the middle.
    """
    pruned_names: list[str] = []
    for kept_count in schedule:
        importances = compute_importances(network, weights, generator)
        order = importances.argsort(descending=True, stable=True).tolist()
        kept_indices = order[:kept_count]
        pruned_names = [network.dataset.names[index] for index in order[kept_count:]] + pruned_names
        network = EnsembleNetwork(network.dataset.select_signals(kept_indices))
        if kept_count > schedule[-1]:
            weights = select_signal_weights(weights, kept_indices)
            weights = train_ensemble(network, weights, steps_per_round, generator)
    return [*network.dataset.names, *pruned_names]
