"""The entry point of the selectors: rows or windows in, a selection out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from sigsift.batches import RowBatch, StateDict, WindowBatch
from sigsift.config_base import matches_any_pattern
from sigsift.message import Dropped, ObjectiveResult, Reason, SelectionResult, Target
from sigsift.selectors import evidence
from sigsift.selectors.config import PipelineConfig, StudyOptions
from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE, InputMode
from sigsift.selectors.memory.budget import MemoryBudget
from sigsift.selectors.objectives.base import Objective, SelectionContext
from sigsift.selectors.objectives.coverage.objective import CoverageObjective
from sigsift.selectors.objectives.health.objective import HealthObjective
from sigsift.selectors.objectives.supervised import SupervisedObjective
from sigsift.selectors.online_selector import MIN_FIT_WINDOWS
from sigsift.selectors.ranking.constraints import SelectionConstraints
from sigsift.selectors.results import (
    ChartData,
    Evaluation,
    MemoryEstimate,
    PipelineStats,
    StudyResult,
    TrainedModel,
)
from sigsift.selectors.study.study_input import MIN_STUDY_WINDOWS, StudyInput
from sigsift.selectors.windowing.remote_windows import align_remote_windows


class SelectionPipeline:
    """Builds windows from rows, counts them, and selects signals for one objective.

    Batch sizes, queries and checkpoints never change a result. One thread at a time may call it.

    >>> values = np.random.default_rng(0).random((500, 2))
    >>> units, times = np.zeros(500, np.uint64), np.arange(500.0)
    >>> labels = np.float64(values.sum(axis=1) + 2 * values[:, 0] > 2)
    >>> config = PipelineConfig(target={"field": "hot"}, selection={"k": 1})
    >>> pipeline = SelectionPipeline.for_finite_input(config)
    >>> pipeline.add_rows(RowBatch(("rpm", "radio"), values, units, times, labels))
    >>> pipeline.finish_input()
    >>> pipeline.compute_selection().names
    ['rpm']
    """

    min_fit_windows = MIN_FIT_WINDOWS
    """The fewest windows from which a selection can be computed."""
    min_study_windows = MIN_STUDY_WINDOWS
    """The fewest full windows on which a study can run."""

    def __init__(self, config: PipelineConfig, mode: InputMode) -> None:
        MemoryBudget(config).check_minimum()
        self._config = config
        self._window_builder = mode.create_window_builder(config)
        self._objective = _create_objective(config)
        self._selector = mode.selector_class(config, self._objective)
        self.is_reconfigured = False
        """Whether the loaded state was stored under another `[selection]` config."""

    @classmethod
    def for_stream(cls, config: PipelineConfig) -> Self:
        """Create a pipeline in which evidence decays, and is discarded after a drift."""
        return cls(config, STREAM_MODE)

    @classmethod
    def for_finite_input(cls, config: PipelineConfig) -> Self:
        """Create a pipeline in which all input counts equally."""
        return cls(config, FINITE_MODE)

    # Input

    def add_rows(self, rows: RowBatch) -> None:
        """Count the windows that `rows` complete."""
        self._count_windows(self._window_builder.add_rows(rows))

    def add_windows(
        self, windows: WindowBatch, signal_names: Sequence[str], label_names: Mapping[float, str]
    ) -> None:
        """Count windows from a `ReaderPipeline`, which has seen these signals and label names."""
        self._window_builder.label_encoder.register_names(label_names)
        for aligned in align_remote_windows(self._window_builder, windows, signal_names):
            self._selector.update(aligned)

    def flush(self) -> None:
        """Stop waiting for late readings, because the input is idle."""
        self._count_windows(self._window_builder.flush(final=False))

    def finish_input(self) -> None:
        """Count all pending rows and fit the bins to everything, because the input has ended."""
        self._count_windows(self._window_builder.flush(final=True))
        if self._selector.is_fitted:
            self._selector.sketch.refit_bins()

    # Queries

    def get_stats(self) -> PipelineStats:
        """Return the current counters. This is cheap enough to call for every batch."""
        is_numeric = self._window_builder.label_encoder.is_number
        return PipelineStats(
            **vars(self._window_builder.get_stats()),
            target_kind=self._objective.get_target_kind(is_numeric),
            window_count=self._selector.window_count,
            is_fitted=self._selector.is_fitted,
            drift_count=self._selector.drift_count,
            epoch_start=self._selector.epoch_start,
            study_result=self._objective.study_result,
        )

    def get_warnings(self) -> list[str]:
        """Return warnings about how the input was read."""
        return [*self._window_builder.get_warnings(), *self._selector.get_warnings()]

    def estimate_memory(self) -> MemoryEstimate:
        """Return how `memory_limit` would be spent on a stream with the signals seen so far."""
        budget = MemoryBudget(self._config)
        signal_count = len(self._window_builder.signal_registry.names)
        max_signal_count = budget.get_max_signal_count(1)
        components = budget.get_bytes_by_component(min(signal_count, max_signal_count))
        return MemoryEstimate(signal_count, max_signal_count, components)

    def compute_selection(
        self, published: Sequence[str] = (), warnings: Sequence[str] = ()
    ) -> SelectionResult:
        """Select signals, preferring the `published` ones. The pipeline must be fitted.

        The caller's `warnings` are listed before the pipeline's own.
        """
        context = self._create_context(published)
        sketch = context.sketch
        result = self._objective.compute_result(context)
        fields = dict(result)
        fields["signals"], dropped = evidence.add_evidence(sketch, result)
        fields["dropped"] = [*dropped, *self._get_untracked_signals()]
        has_enough_windows = evidence.has_enough_windows_to_settle(sketch, context.epoch_start)
        fields["warnings"] = [
            *warnings,
            *self.get_warnings(),
            *result.warnings,
            *self._get_constraint_warnings(result),
        ]
        selection = SelectionResult(
            **fields,
            method=self._config.selection.method,
            target=Target(kind=self.get_stats().target_kind, name=self._config.target.field),
            windows=self._selector.window_count,
            settled=has_enough_windows and self._objective.is_settled(context, result),
            sufficient_k=evidence.count_sufficient_signals(sketch, result.validation),
        )
        if selection.settled and not self.is_publishable(selection, published):
            return selection.model_copy(update={"settled": False})
        return selection

    def is_publishable(self, result: SelectionResult, published: Sequence[str] = ()) -> bool:
        """Return False if `result` chooses no signal and there is too little evidence for that.

        To replace `published` signals, the alternatives to them must also have been observed.
        """
        keep = self._config.selection.keep
        has_chosen = not all(matches_any_pattern(name, keep) for name in result.names)
        removes_signals = bool(set(published) - set(result.names))
        if has_chosen or (result.signals and not removes_signals):
            return True
        sketch = self._selector.sketch
        if result.signals and self._has_no_capacity_beyond(result.names):
            return True
        if evidence.is_fleet_idle(result.dropped):
            return False
        epoch_windows = sketch.window_count - self._selector.epoch_start
        if epoch_windows < evidence.MIN_WINDOWS_FOR_EMPTY_SELECTION:
            return False
        if removes_signals and not evidence.are_alternatives_observed(sketch, result.dropped):
            return False
        return self._objective.supports_empty_selection(sketch)

    def get_chart_data(
        self, result: SelectionResult, cached: ChartData | None = None
    ) -> ChartData | None:
        """Return the charts for `result`, or None if there are too few windows.

        The charts that are expensive to compute are taken from `cached`, if it is given.
        """
        sketch = self._selector.sketch
        if not self._selector.is_fitted or not len(sketch.reservoir):
            return None
        return self._objective.compute_chart_data(sketch, result, cached)

    # Studies, and other work that trains a network

    def is_study_due(self, is_idle: bool = False) -> bool:
        """Return whether the latest study is missing, outgrown, or selects a blocked signal."""
        return self._objective.is_study_due(self._create_context(), is_idle)

    def create_study_input(
        self, published: Sequence[str] = (), options: StudyOptions | None = None
    ) -> StudyInput | None:
        """Return the argument for `run_study`, or None if no study is possible yet."""
        context = self._create_context(published)
        return self._objective.create_study_input(context, options or StudyOptions())

    def apply_study_result(self, result: StudyResult) -> None:
        """Base later selections on `result`, and start the next study from its NFS weights."""
        self._objective.study_result = result

    def evaluate_methods(self, sweep: bool, report_progress: Callable[[float], None]) -> Evaluation:
        """Compare the ranking methods at k signals, and with `sweep` at each power of two."""
        return self._objective.evaluate_methods(self._create_context(), sweep, report_progress)

    def train_model(self, signals: list[str]) -> TrainedModel:
        """Train a model of the target on `signals`. This imports torch."""
        from sigsift.selectors.evaluation.model_training import train_compact_model

        label_names = self._window_builder.label_encoder.names
        offsets = self._selector.sketch.offsets
        return train_compact_model(self.create_study_input(), signals, label_names, offsets)

    # Checkpoints

    def state_dict(self) -> StateDict:
        """Return the whole state. It shares its arrays with the pipeline."""
        return {
            "window_builder": self._window_builder.state_dict(),
            "selector": self._selector.state_dict(),
            "objective": self._objective.state_dict(),
            "selection_config": self._config.selection.model_dump(mode="json"),
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state, which may have been stored under another `[selection]` config.

        The counts are kept. The study result and the values of newly excluded signals are not.
        """
        self._window_builder.load_state_dict(state["window_builder"])
        self._selector.load_state_dict(state["selector"])
        self._probe_stored_signals()
        self._selector.sketch.erase_signals(list(self._get_excluded_signals()))
        selection_config = self._config.selection.model_dump(mode="json")
        self.is_reconfigured = state["selection_config"] != selection_config
        if not self.is_reconfigured:
            self._objective.load_state_dict(state["objective"])

    def _probe_stored_signals(self) -> None:
        """Block the possible positions that were stored in format 1, or while they were in keep."""
        registry = self._window_builder.signal_registry
        sketch = self._selector.sketch
        for name in registry.get_unprobed_names():
            registry.probe_signal(name, *sketch.get_stored_readings(name))
        self._window_builder.erase_blocked_signals()

    def _count_windows(self, batches: Iterable[WindowBatch]) -> None:
        for windows in batches:
            self._discard_windows_of_old_step()
            self._selector.update(windows)
        self._discard_windows_of_old_step()

    def _discard_windows_of_old_step(self) -> None:
        if self._window_builder.consume_step_change():
            self._selector.discard_windows()
            self._objective.study_result = None

    def _create_context(self, published: Sequence[str] = ()) -> SelectionContext:
        sketch = self._selector.sketch
        return SelectionContext(
            sketch=sketch,
            blocked=self._selector.get_inactive_signals() | self._get_excluded_signals(),
            published=sketch.get_signal_indices(published),
            epoch_start=self._selector.epoch_start,
        )

    def _has_no_capacity_beyond(self, names: Sequence[str]) -> bool:
        """Return whether k or the budget allows no signal to be added to `names`."""
        sketch = self._selector.sketch
        constraints = SelectionConstraints.from_config(self._config.selection, sketch.names)
        selected = sketch.get_signal_indices(names)
        all_signals = np.ones(len(sketch.names), np.bool_)
        return not constraints.get_candidate_mask(selected, all_signals).any()

    def _get_excluded_signals(self) -> dict[int, Reason]:
        """Return the sketch's signals that the config has excluded since they were first stored."""
        reasons = self._window_builder.get_stats().signals
        names = self._selector.sketch.names
        return {index: reason for index, name in enumerate(names) if (reason := reasons[name])}

    def _get_untracked_signals(self) -> Iterator[Dropped]:
        """Yield the signals that were seen in the input and are not in the sketch."""
        tracked = set(self._selector.sketch.names)
        over_memory_limit = set(self._selector.rejected_signals)
        for name, reason in sorted(self._window_builder.get_stats().signals.items()):
            if name not in tracked:
                default_reason = "excluded" if name in over_memory_limit else "missing"
                yield Dropped(name=name, reason=reason or default_reason)

    def _get_constraint_warnings(self, result: ObjectiveResult) -> Iterator[str]:
        """Yield a warning for each constraint in the config that `result` could not meet."""
        sketch = self._selector.sketch
        selection = self._config.selection
        for key, patterns in (("keep", selection.keep), ("context", self._config.target.context)):
            for pattern in patterns:
                if not any(matches_any_pattern(name, [pattern]) for name in sketch.names):
                    yield f'No signal with readings matches "{pattern}" in the {key} list.'
        constraints = SelectionConstraints.from_config(selection, sketch.names)
        selected = sketch.get_signal_indices(signal.name for signal in result.signals)
        if not constraints.is_within_limits(selected):
            yield "The keep list alone exceeds k or the budget. All of its signals are selected."
        elif not constraints.get_affordable_mask([]).any():
            yield f"Every signal costs more than the budget of {selection.budget:g}."


def run_study(study_input: StudyInput, thread_count: int) -> StudyResult:
    """Run a study, in this process or another. It imports torch, and takes seconds to minutes."""
    from sigsift.selectors.study import runner

    return runner.run_study(study_input, thread_count)


def check_device(device: str) -> None:
    """Raise `InputError` if `device` is "cuda" and no GPU is usable. Only "cuda" imports torch."""
    if device == "cuda":
        from sigsift.selectors.nfs import fine_tuning

        fine_tuning.check_device(device)


def find_gpu_problem() -> str | None:
    """Return a sentence that says why torch cannot use a GPU, or None. It imports torch."""
    from sigsift.selectors.nfs import fine_tuning

    return fine_tuning.find_gpu_problem()


def _create_objective(config: PipelineConfig) -> Objective:
    match config.target.resolved_kind:
        case "health":
            return HealthObjective(config)
        case "coverage":
            return CoverageObjective(config)
        case _:
            return SupervisedObjective(config)
