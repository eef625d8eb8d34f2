"""The interface that the supervised, health and coverage objectives implement."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from sigsift.batches import StateDict
from sigsift.message import Kind, ObjectiveResult, Reason, SelectionResult
from sigsift.selectors.config import StudyOptions
from sigsift.selectors.results import ChartData, Evaluation, StudyResult
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.sketches.transform import WindowTransform
from sigsift.selectors.study.study_input import StudyInput


@dataclass(frozen=True)
class SelectionContext:
    """What an objective reads. It is valid until the sketch is next updated."""

    sketch: Sketch
    blocked: Mapping[int, Reason]
    """By index, the signals that are excluded or inactive, with the reason."""
    published: list[int]
    """The signals that subscribers have now. They are preferred to equally good ones."""
    epoch_start: int
    """The window count at which earlier evidence was last discarded."""


class Objective(Protocol):
    """Turns the evidence in a sketch into a selection. No method changes the sketch.

    The defaults suit an objective that has no labels, and so runs no study.
    """

    has_labels: ClassVar[bool] = False
    """Whether the target comes from the input, so that a prediction of it can drift."""
    uses_pair_tables: ClassVar[bool] = True
    transform: WindowTransform
    """What the sketch applies to each window before it counts it."""
    study_result: StudyResult | None = None

    def get_target_kind(self, is_numeric: bool) -> Kind:
        """Return the kind for the message, given whether the labels so far are numbers."""

    def compute_result(self, context: SelectionContext) -> ObjectiveResult:
        """Select signals, and give the reason for dropping each of the others."""

    def compute_chart_data(
        self, sketch: Sketch, result: SelectionResult, cached: ChartData | None
    ) -> ChartData:
        """Return the charts for `result`, taking the expensive ones from `cached` if given."""

    def evaluate_methods(
        self, context: SelectionContext, sweep: bool, report_progress: Callable[[float], None]
    ) -> Evaluation:
        """Compare ranking methods on held-out data. Raises `InputError` if that is impossible."""

    def supports_empty_selection(self, sketch: Sketch) -> bool:
        """Return whether the sketch could have shown a signal to be useful, had there been one."""
        return True

    def is_settled(self, context: SelectionContext, result: ObjectiveResult) -> bool:
        """Return False if `result` awaits work that could change it, such as a study."""
        return True

    def is_study_due(self, context: SelectionContext, is_idle: bool) -> bool:
        """Return whether a new study could change the selection."""
        return False

    def create_study_input(
        self, context: SelectionContext, options: StudyOptions
    ) -> StudyInput | None:
        """Return a copy of all that a study needs, or None if no study is possible."""
        return None

    def state_dict(self) -> StateDict:
        return {"study_result": self.study_result and self.study_result.state_dict()}

    def load_state_dict(self, state: StateDict) -> None:
        if state["study_result"]:
            self.study_result = StudyResult.from_state_dict(state["study_result"])
