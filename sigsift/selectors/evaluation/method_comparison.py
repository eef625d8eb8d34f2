"""Compares ranking methods by the skill of their top k signals, as the NFS paper does."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress, product

from sigsift.message import ObjectiveResult
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.evaluation import agnos
from sigsift.selectors.evaluation.holdout import HoldoutSplit, take_signals
from sigsift.selectors.evaluation.stage_comparison import rank_by_mrmr
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.fine_tuning import fine_tune
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.objectives.coverage.reconstruction import ReconstructionScorer
from sigsift.selectors.results import MethodComparison, MethodScores
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.study.study_input import StudyInput
from sigsift.selectors.study.validation import get_metric_name

MAX_SWEEP_SIGNALS = 64
"""The largest set in a sweep. Each further size trains one more network for each method."""


def compare_supervised_methods(
    study_input: StudyInput,
    nfs_config: NfsConfig,
    sweep: bool,
    report_progress: Callable[[float], None],
) -> MethodComparison:
    """Rank with each method on the training groups, and train a new network on each top k."""
    config = study_input.config
    names = list(compress(study_input.sample.names, study_input.admissible))
    split = HoldoutSplit.from_sample(take_signals(study_input.sample, names), nfs_config.seed)
    training = split.training
    set_sizes = _get_set_sizes(config.max_signal_count, len(names), sweep)
    rankings = {
        "nfs": fine_tune(training, nfs_config, {}).ranking,
        "agnos": [names[index] for index in agnos.rank_signals(training.values, nfs_config.seed)],
        "mrmr": rank_by_mrmr(training, config, set_sizes[-1]),
    }

    @cache
    def compute_skill(signals: frozenset[str]) -> float:
        return split.train_and_score(sorted(signals), nfs_config).skill

    methods = _score_rankings(rankings, set_sizes, compute_skill, report_progress)
    return MethodComparison(
        metric=get_metric_name(training),
        model=nfs_config.model,
        all_signals=compute_skill(frozenset(names)),
        methods=methods,
    )


def compare_coverage_methods(
    sketch: Sketch,
    result: ObjectiveResult,
    config: SelectionConfig,
    sweep: bool,
) -> MethodComparison:
    """Compare the coverage selection in `result` with AgnoS, at up to k signals.

    A set's skill is on the scale of the result's validation.
    """
    scorer = ReconstructionScorer.from_sketch(sketch)
    selected_names = [signal.name for signal in result.signals]
    reconstructed_names = [signal.name for signal in result.dropped if signal.r2 is not None]
    usable = sorted(sketch.get_signal_indices(selected_names + reconstructed_names))
    is_usable = indices_to_mask(len(sketch.names), usable)
    last_steps = sketch.reservoir.values[sketch.reservoir.get_slots_by_age(), -1:]
    agnos_order = agnos.rank_signals(last_steps[..., usable], config.seed)
    rankings = {
        "coverage": selected_names,
        "agnos": [sketch.names[usable[index]] for index in agnos_order],
    }

    def compute_skill(signals: frozenset[str]) -> float:
        indices = sketch.get_signal_indices(sorted(signals))
        return round(scorer.compute_skill(indices, is_usable), 4)

    k = config.max_signal_count
    set_sizes = [size for size in _get_set_sizes(k, len(usable), sweep) if size <= k]
    methods = _score_rankings(rankings, set_sizes, compute_skill, report_progress=lambda _: None)
    return MethodComparison(metric="r2", model="linear", all_signals=None, methods=methods)


def _get_set_sizes(k: int, signal_count: int, sweep: bool) -> list[int]:
    """Return the sizes to compare: k, and with `sweep` the powers of two below `signal_count`.

    >>> _get_set_sizes(5, 37, sweep=True), _get_set_sizes(8, 3, sweep=False)
    ([1, 2, 4, 5, 8, 16, 32], [3])
    """
    sizes = {min(k, signal_count)}
    if sweep:
        max_size = min(signal_count - 1, MAX_SWEEP_SIGNALS)
        sizes.update(2**exponent for exponent in range(max_size.bit_length()))
    return sorted(sizes)


def _score_rankings(
    rankings: Mapping[str, list[str]],
    set_sizes: Sequence[int],
    compute_skill: Callable[[frozenset[str]], float],
    report_progress: Callable[[float], None],
) -> dict[str, MethodScores]:
    methods = {
        method: MethodScores(ranking=ranking[: set_sizes[-1]], skill={})
        for method, ranking in rankings.items()
    }
    total_count = len(methods) * len(set_sizes) + 1  # The caller then scores all signals.
    for done_count, (scores, size) in enumerate(product(methods.values(), set_sizes), start=1):
        signals = frozenset(scores.ranking[:size])
        scores.skill[size] = compute_skill(signals) if signals else None
        report_progress(done_count / total_count)
    return methods
