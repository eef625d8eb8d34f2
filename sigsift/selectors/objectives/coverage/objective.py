"""Selects the signals from which all others can best be reconstructed."""

from collections.abc import Callable
from typing import ClassVar

from sigsift.errors import InputError
from sigsift.message import Kind, ObjectiveResult, SelectionResult
from sigsift.selectors.chart_data import compute_redundancy_matrix
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.filters.result import FilterResult
from sigsift.selectors.objectives.base import Objective, SelectionContext
from sigsift.selectors.objectives.coverage.selection import select_coverage_signals
from sigsift.selectors.results import ChartData, Evaluation
from sigsift.selectors.sketches.sketch import Sketch
from sigsift.selectors.sketches.transform import WindowTransform


class CoverageObjective(Objective):
    """Scores sets of signals by linear reconstruction, from covariances instead of pair tables."""

    uses_pair_tables: ClassVar[bool] = False

    def __init__(self, config: PipelineConfig) -> None:
        self._config = config.selection
        self.transform = WindowTransform()

    def get_target_kind(self, is_numeric: bool) -> Kind:
        return "coverage"

    def compute_result(self, context: SelectionContext) -> ObjectiveResult:
        sketch = context.sketch
        filters = FilterResult(
            sketch, self._config, context.blocked, context.published, has_labels=False
        )
        return select_coverage_signals(sketch, filters, self._config)

    def compute_chart_data(
        self, sketch: Sketch, result: SelectionResult, cached: ChartData | None
    ) -> ChartData:
        return cached or ChartData({}, compute_redundancy_matrix(sketch, result, feature="value"))

    def evaluate_methods(
        self, context: SelectionContext, sweep: bool, report_progress: Callable[[float], None]
    ) -> Evaluation:
        # This imports torch and scikit-learn.
        from sigsift.selectors.evaluation.method_comparison import compare_coverage_methods

        result = self.compute_result(context)
        if not result.signals:
            raise InputError(
                "a comparison needs a signal that varies, but every signal is constant or filtered."
            )
        sketch = context.sketch
        methods = compare_coverage_methods(sketch, result, self._config, sweep)
        return Evaluation(sketch.folds.group_kind, {}, methods)
