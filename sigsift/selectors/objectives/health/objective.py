"""Selects signals that track degradation, with a health index as the target."""

from collections.abc import Callable
from dataclasses import replace

from sigsift.errors import InputError
from sigsift.message import Kind, ObjectiveResult, SelectionResult
from sigsift.selectors.chart_data import (
    compute_degradation_curves,
    compute_redundancy_matrix,
    compute_response_curves,
)
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.objectives.base import Objective, SelectionContext
from sigsift.selectors.objectives.health.index import HealthIndex
from sigsift.selectors.objectives.health.selection import select_health_signals
from sigsift.selectors.results import ChartData, Evaluation
from sigsift.selectors.sketches.sketch import Sketch


class HealthObjective(Objective):
    """Ranks signals by what they tell about an index that is fitted to the signals themselves."""

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config.selection
        self._index = HealthIndex(config.target.context)
        self.transform = self._index

    def get_target_kind(self, is_numeric: bool) -> Kind:
        return "health"

    def compute_result(self, context: SelectionContext) -> ObjectiveResult:
        return select_health_signals(
            context.sketch, self._index, self._config, context.blocked, context.published
        )

    def compute_chart_data(
        self, sketch: Sketch, result: SelectionResult, cached: ChartData | None
    ) -> ChartData:
        response_curves = compute_response_curves(sketch, result)
        if cached:
            return replace(cached, response_curves=response_curves)
        # A result found on the selection topic may be from a run with another target.
        degradation = compute_degradation_curves(sketch) if result.health else None
        return ChartData(response_curves, compute_redundancy_matrix(sketch, result), degradation)

    def evaluate_methods(
        self, context: SelectionContext, sweep: bool, report_progress: Callable[[float], None]
    ) -> Evaluation:
        raise InputError(
            'evaluate has nothing to compare for target.kind="health", whose index is computed '
            "from the signals. Name a target, or remove target.kind."
        )
