"""Hold a snapshot of what the HTML page shows, so that HTTP threads never read the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from sigsift.batches import StateDict
from sigsift.message import Selection
from sigsift.report.history import History, HistoryEntry, record_selection
from sigsift.report.html import render_page
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.results import ChartData

MAX_CHART_AGE = timedelta(minutes=1)
"""How long the heat map and health curves are cached. Computing them pauses the run loop."""


@dataclass(frozen=True)
class _PageSnapshot:
    """Everything on the page but the status. It is replaced whole, so it needs no lock."""

    selection: Selection | None = None
    history: History = ()
    chart_data: ChartData | None = None
    charted_selection: Selection | None = None
    """The selection for which the cached charts were computed."""


class SelectionPage:
    """The HTML report. One thread can update it while any number of threads render it.

    A reader passes `selects=False`, and its page says that the selection is in another process.
    """

    def __init__(self, selects: bool = True) -> None:
        self._is_reader = not selects
        self._snapshot = _PageSnapshot()

    def update(self, pipeline: SelectionPipeline, selection: Selection, cause: str) -> None:
        """Show `selection`, and record `cause` if its version is new. `pipeline` is only read."""
        history = record_selection(self._snapshot.history, selection, cause)
        snapshot = replace(self._snapshot, selection=selection, history=history)
        is_outdated = _are_charts_outdated(snapshot.charted_selection, selection)
        cached = None if is_outdated else snapshot.chart_data
        chart_data = pipeline.get_chart_data(selection, cached)
        if chart_data:
            charted_selection = selection if is_outdated else snapshot.charted_selection
            snapshot = replace(snapshot, chart_data=chart_data, charted_selection=charted_selection)
        self._snapshot = snapshot

    def render_html(self, status: Mapping[str, Any] | None = None) -> str:
        """Return the page. Without `status`, it is a report on files and omits the history."""
        snapshot = self._snapshot
        return render_page(
            snapshot.selection,
            history=snapshot.history,
            chart_data=snapshot.chart_data,
            charted_selection=snapshot.charted_selection,
            status=status,
            is_reader=self._is_reader,
        )

    def state_dict(self) -> StateDict:
        """Return the history. The next update recomputes everything else."""
        return {"history": [entry.model_dump(mode="json") for entry in self._snapshot.history]}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the history, and clear the selection and the charts."""
        history = tuple(HistoryEntry.model_validate(entry) for entry in state["history"])
        self._snapshot = _PageSnapshot(history=history)


def _are_charts_outdated(charted: Selection | None, current: Selection) -> bool:
    return (
        charted is None
        or current.version != charted.version
        or current.windows >= 2 * charted.windows
        or abs(current.created_at - charted.created_at) >= MAX_CHART_AGE
    )
