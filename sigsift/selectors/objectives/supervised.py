"""Selects signals that predict a labelled target, from the sketch and the latest study."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from sigsift.batches import WindowSample
from sigsift.errors import InputError
from sigsift.message import Dropped, Kind, ObjectiveResult, SelectionResult
from sigsift.selectors.chart_data import compute_redundancy_matrix, compute_response_curves
from sigsift.selectors.config import PipelineConfig, StudyOptions
from sigsift.selectors.evidence import MIN_SETTLED_WINDOWS, get_chance_skill
from sigsift.selectors.objectives.base import Objective, SelectionContext
from sigsift.selectors.ranking import explanations
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.ranking.signal_scores import SignalScores
from sigsift.selectors.results import ChartData, Evaluation, StudyResult
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.sketches.transform import WindowTransform
from sigsift.selectors.study.study_input import (
    MIN_STUDY_WINDOWS,
    StudyInput,
    downsample_study_input,
    draw_sample,
)

STUDY_GROWTH_FACTOR = 1.25
"""A study is due when the windows have grown by this factor: about three studies a doubling."""
IDLE_STUDY_GROWTH_FACTOR = 1.01
"""The factor once the input is idle. It is low so that the end of a replay is studied too."""
MIN_RELIABLE_STUDY_WINDOWS = 4096
"""A study of fewer windows, half of a full sample, yields to a sketch of twice as many."""
WARM_UP_WINDOWS = 8192
"""Until a study has seen a full sample, growth lifts the preference for the published set."""
UNIT_GROWTH_FACTOR = 1.05
"""In the first half-life, so does this growth in units, on which significance depends."""


class SupervisedObjective(Objective):
    """Uses the latest study's set while it is valid, and the sketch's ranking otherwise."""

    has_labels: ClassVar[bool] = True

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config.selection
        self._nfs_config = config.nfs
        self._uses_sketch_method = config.selection.method in ("mrmr", "cmim")
        self.transform = WindowTransform()

    def get_target_kind(self, is_numeric: bool) -> Kind:
        return "number" if is_numeric else "class"

    def supports_empty_selection(self, sketch: Sketch) -> bool:
        return sketch.can_test_significance

    def compute_result(self, context: SelectionContext) -> ObjectiveResult:
        scores = self._score_signals(context)
        study = self._get_current_study(context)
        selected = self._select_signals(context, scores, study)
        validation = None
        if study and set(study.signals) == {scores.names[signal] for signal in selected}:
            validation = study.validation
        selected = scores.prefer_published_duplicates(selected)
        warnings = []
        unproven = []
        if validation and validation.selected <= get_chance_skill(context.sketch, validation):
            unproven = [signal for signal in selected if signal not in scores.constraints.required]
        if validation and unproven:
            warnings.append(
                f"The best set scored {validation.metric} = {validation.selected:.3f} on held-out "
                "data, which is no better than chance, so it is not selected."
            )
            selected = [signal for signal in selected if signal not in unproven]
            validation = None
        dropped = list(explanations.describe_dropped(scores, selected))
        if unproven:
            dropped = [_mark_as_unproven(signal) for signal in dropped]
        warnings += explanations.get_ranking_warnings(scores, selected, context.sketch)
        rankings = {
            method: [scores.names[signal] for signal in scores.rank_signals(method)]
            for method in ("mrmr", "cmim")
        }
        rankings["nfs"] = study.nfs_ranking if study else []
        rankings["agnos"] = study.agnos_ranking if study else []
        return ObjectiveResult(
            signals=list(explanations.describe_selected(scores, selected)),
            dropped=dropped,
            warnings=warnings,
            rankings=rankings,
            validation=validation,
        )

    def is_settled(self, context: SelectionContext, result: ObjectiveResult) -> bool:
        if self._uses_sketch_method and self._config.k != "auto":
            return True
        study = self._get_current_study(context)
        if study is None or result.validation is None:
            return False
        return study.window_count - context.epoch_start >= MIN_SETTLED_WINDOWS

    def compute_chart_data(
        self, sketch: Sketch, result: SelectionResult, cached: ChartData | None
    ) -> ChartData:
        redundancy = cached.redundancy if cached else compute_redundancy_matrix(sketch, result)
        return ChartData(compute_response_curves(sketch, result), redundancy)

    def evaluate_methods(
        self, context: SelectionContext, sweep: bool, report_progress: Callable[[float], None]
    ) -> Evaluation:
        # These import torch and scikit-learn.
        from sigsift.selectors.evaluation.method_comparison import compare_supervised_methods
        from sigsift.selectors.evaluation.stage_comparison import compare_stages

        study_input = self.create_study_input(context, StudyOptions())
        if study_input is None or not study_input.admissible.any():
            raise InputError(
                f"a comparison needs {MIN_STUDY_WINDOWS} full windows, "
                "and a signal and a target that vary."
            )
        methods = compare_supervised_methods(study_input, self._nfs_config, sweep, report_progress)
        stages = compare_stages(study_input.sample, study_input.admissible, self._config)
        return Evaluation(study_input.held_out, stages, methods)

    def is_study_due(self, context: SelectionContext, is_idle: bool) -> bool:
        study = self._get_current_study(context)
        growth_factor = IDLE_STUDY_GROWTH_FACTOR if is_idle else STUDY_GROWTH_FACTOR
        if study is None or _has_grown_since(context, study, growth_factor):
            return True
        constraints = SelectionConstraints.from_config(self._config, context.sketch.names)
        return not _is_study_usable(context, study, constraints)

    def create_study_input(
        self, context: SelectionContext, options: StudyOptions
    ) -> StudyInput | None:
        drawn = draw_sample(context.sketch)
        if drawn is None:
            return None
        sample, codes = drawn
        prefers_published = self._should_prefer_published(context, sample)
        if not prefers_published and not self._uses_sketch_method:
            context = replace(context, published=[])
        scores = self._score_signals(context)
        runner_up_count = self._config.max_signal_count
        study_input = StudyInput(
            sample=sample,
            codes=codes,
            held_out=context.sketch.folds.group_kind,
            config=self._config,
            nfs_config=self._nfs_config,
            nfs_state=self.study_result.nfs_state if self.study_result else {},
            options=options,
            constraints=scores.constraints,
            admissible=scores.admissible,
            eligible=scores.eligible,
            marginal=scores.marginal,
            duplicates=scores.duplicates,
            rankings={
                method: scores.rank_signals(method, runner_up_count)
                for method in ("cmim", "jmi", "mrmr")
            },
            pinned=scores.select_signals(self._config.method) if self._uses_sketch_method else None,
            published=context.published if prefers_published else [],
            window_count=context.sketch.window_count,
        )
        return downsample_study_input(study_input, options.size_fraction)

    def _score_signals(self, context: SelectionContext) -> SignalScores:
        return SignalScores(context.sketch, self._config, context.blocked, context.published)

    def _get_current_study(self, context: SelectionContext) -> StudyResult | None:
        """Return the latest study's result, unless its evidence has since been discarded."""
        study = self.study_result
        if study and study.window_count >= context.epoch_start:
            return study
        return None

    def _select_signals(
        self, context: SelectionContext, scores: SignalScores, study: StudyResult | None
    ) -> list[int]:
        """Return the study's set, with any signal that is now blocked replaced from the sketch."""
        criterion = self._config.method if self._uses_sketch_method else "cmim"
        ignores_studies = self._uses_sketch_method and self._config.k != "auto"
        if study is None or ignores_studies or _is_study_superseded(context, study):
            return scores.select_signals(criterion)
        constraints = scores.constraints
        signals = _get_unblocked_signals(context, study, constraints)
        if _is_study_usable(context, study, constraints):
            return signals
        while signals:
            if constraints.is_within_limits([*constraints.get_missing_required(signals), *signals]):
                break
            signals.pop()
        return scores.select_signals(criterion, signals)

    def _should_prefer_published(self, context: SelectionContext, sample: WindowSample) -> bool:
        """Return False while the evidence is still growing: in windows at first, then in units."""
        study = self._get_current_study(context)
        if study is None:
            return False
        studied_windows = study.window_count - context.epoch_start
        studied_units = study.validation.groups if study.validation.held_out == "units" else 0
        unit_count = sample.groups.max() + 1 if context.sketch.folds.by_unit else 0
        has_more_units = unit_count > UNIT_GROWTH_FACTOR * studied_units
        if studied_windows < self._config.half_life and has_more_units:
            return False
        if studied_windows >= WARM_UP_WINDOWS:
            return True
        return not _has_grown_since(context, study, STUDY_GROWTH_FACTOR)


def _mark_as_unproven(signal: Dropped) -> Dropped:
    """Correct the reason `outranked`, which is untrue when no set has passed validation."""
    if signal.reason != "outranked":
        return signal
    return Dropped(name=signal.name, reason="insufficient_data")


def _has_grown_since(context: SelectionContext, study: StudyResult, factor: float) -> bool:
    """Return whether the epoch has at least `factor` times the windows that `study` saw."""
    epoch_windows = context.sketch.window_count - context.epoch_start
    return epoch_windows >= factor * (study.window_count - context.epoch_start)


def _is_study_superseded(context: SelectionContext, study: StudyResult) -> bool:
    """Return whether `study` saw so few windows that the sketch is now better informed."""
    is_small = study.window_count - context.epoch_start < MIN_RELIABLE_STUDY_WINDOWS
    return is_small and _has_grown_since(context, study, factor=2)


def _get_unblocked_signals(
    context: SelectionContext, study: StudyResult, constraints: SelectionConstraints
) -> list[int]:
    blocked = context.blocked.keys() - constraints.required
    signals = context.sketch.get_signal_indices(study.signals)
    return [signal for signal in signals if signal not in blocked]


def _is_study_usable(
    context: SelectionContext, study: StudyResult, constraints: SelectionConstraints
) -> bool:
    """Return whether the study's set has every required signal and no blocked one."""
    signals = _get_unblocked_signals(context, study, constraints)
    return len(signals) == len(study.signals) and not constraints.get_missing_required(signals)
