"""Ranks signals with NFS: fine-tunes the ensemble on a sample, then prunes a copy of it."""

from dataclasses import dataclass

import torch

from sigsift.batches import StateDict, WindowSample
from sigsift.errors import InputError
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.ensemble.dataset import EnsembleDataset
from sigsift.selectors.nfs.ensemble.network import EnsembleNetwork
from sigsift.selectors.nfs.ensemble.prefilter import prefilter_signals
from sigsift.selectors.nfs.ensemble.pruning import get_pruning_schedule, rank_by_pruning
from sigsift.selectors.nfs.ensemble.training import train_ensemble
from sigsift.selectors.nfs.ensemble.warm_start import export_weights, restore_weights
from sigsift.selectors.nfs.reference.training import fit_reference_model
from sigsift.selectors.nfs.threads import use_one_thread
from sigsift.selectors.nfs.training_budget import TrainingBudget


@dataclass(frozen=True)
class FineTuningResult:
    """The ranking of one run, and the state that the next run starts from."""

    ranking: list[str]
    """Every signal of the sample, best first. Constant signals come last."""
    state: StateDict
    device: str
    """The device that was used: "cpu" or "cuda"."""


def fine_tune(sample: WindowSample, config: NfsConfig, state: StateDict) -> FineTuningResult:
    """Rank the signals of `sample`, starting from the previous result's `state` or from {}.

    The paper preset trains from random weights each time, and returns an empty state.
    Raises InputError as `check_device` does, and SigsiftError if the loss becomes NaN.
    """
    device = choose_device(config.device)
    if config.preset == "paper":
        return FineTuningResult(fit_reference_model(sample, config, device).ranking, {}, device)
    generator = torch.Generator(device).manual_seed(config.seed)
    budget = TrainingBudget.from_config(device, config)
    ranking: list[str] = []
    with use_one_thread():
        reduced_sample, rejected_names = prefilter_signals(sample, budget, generator)
        dataset = EnsembleDataset.from_sample(reduced_sample, generator.device)
        if dataset.names:
            ranking, state = _train_and_prune(dataset, budget, state, generator)
    full_ranking = list(dict.fromkeys([*ranking, *rejected_names, *sample.names]))
    return FineTuningResult(full_ranking, state, device)


def _train_and_prune(
    dataset: EnsembleDataset, budget: TrainingBudget, state: StateDict, generator: torch.Generator
) -> tuple[list[str], StateDict]:
    """Return the ranking, and the state of the ensemble before it was pruned."""
    network = EnsembleNetwork(dataset)
    weights = network.create_weights(budget.member_count, generator)
    weights = restore_weights(weights, dataset.names, state)
    weights = train_ensemble(network, weights, budget.step_count // 3, generator)
    schedule = get_pruning_schedule(dataset.signal_count, final_signal_count=1)
    steps_per_round = 2 * budget.step_count // 3 // max(1, len(schedule))
    ranking = rank_by_pruning(network, weights, schedule, steps_per_round, generator)
    return ranking, export_weights(weights, dataset.names)


def check_device(device: str) -> None:
    """Raise InputError if `device` is "cuda" and torch finds no GPU."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            'nfs.device is "cuda", but torch sees no CUDA GPU. Set it to "auto" or "cpu".'
        )


def choose_device(requested_device: str) -> str:
    """Resolve a value of `nfs.device` to "cpu" or "cuda". Raises as `check_device` does."""
    check_device(requested_device)
    if requested_device != "cpu" and torch.cuda.is_available():
        return "cuda"
    return "cpu"


def find_gpu_problem() -> str | None:
    """Return a sentence that says why a CUDA operation fails, or None if it succeeds.

    A machine with no GPU also gets a sentence, so the caller checks first that one is present.
    This initializes CUDA, which takes seconds and holds GPU memory until the process exits.
    """
    try:
        torch.ones(1, device="cuda").sum().item()
    except Exception as error:  # torch raises AssertionError, RuntimeError and its own types.
        first_line = str(error).strip().partition("\n")[0]
        cause = first_line.rstrip(". ") or type(error).__name__
        return f"torch {torch.__version__} cannot use the GPU: {cause}."
    return None
