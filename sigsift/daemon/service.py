"""Own the published selection, and build its next version from the pipeline."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from sigsift.message import Selection
from sigsift.selectors.pipeline import SelectionPipeline

SelectionListener = Callable[[Selection, str], None]
"""Receives each new current selection and its cause."""

HELD_BACK_WARNING = (
    "Recent data supports no signal, or too little of it has arrived. This set stays in force "
    "until the alternatives have been observed. Keep some units sending every signal."
)
MIN_WINDOWS_TO_REPLACE_SETTLED = 1024
"""After a loss of state, the first windows give a set that can lack causes and include noise."""


class SelectionService:
    """The only owner of a stream's current selection. Metrics, HTTP and the page read it.

    Any thread may read `selection`. Only the run loop may call the methods.
    """

    def __init__(self, stream: str, pipeline: SelectionPipeline) -> None:
        self.pipeline = pipeline
        self._stream = stream
        self._selection: Selection | None = None
        self.is_holding_back = False
        """Whether the latest result was too weak to replace the current selection."""
        self._listeners: list[SelectionListener] = []
        self._is_config_change_pending = False
        """True from a restart with another `[selection]` config until a selection reflects it."""

    @property
    def selection(self) -> Selection | None:
        """The current selection, or None before the first."""
        return self._selection

    @property
    def published_names(self) -> list[str]:
        """The names of the signals in the current selection."""
        return self._selection.names if self._selection else []

    def add_listener(self, listener: SelectionListener) -> None:
        """Call `listener` whenever the current selection is set."""
        self._listeners.append(listener)

    def build_message(self, input_warnings: Sequence[str] = ()) -> Selection | None:
        """Return the selection to publish now, or None if there is too little evidence."""
        stats = self.pipeline.get_stats()
        if not stats.is_fitted:
            return None
        is_settled = self._selection is not None and self._selection.settled
        if is_settled and stats.window_count < MIN_WINDOWS_TO_REPLACE_SETTLED:
            return None
        result = self.pipeline.compute_selection(self.published_names, input_warnings)
        is_publishable = self.pipeline.is_publishable(result, self.published_names)
        self.is_holding_back = not is_publishable and bool(self.published_names)
        if not is_publishable:
            return self._build_held_back_message()
        return Selection.from_result(self._selection, result, self._stream, datetime.now(UTC))

    def _build_held_back_message(self) -> Selection | None:
        """Return the current selection marked as unsettled, unless it is empty or so marked."""
        current = self._selection
        if current is None or not current.signals or HELD_BACK_WARNING in current.warnings:
            return None
        changes = {
            "settled": False,
            "warnings": [*current.warnings, HELD_BACK_WARNING],
            "created_at": datetime.now(UTC).replace(microsecond=0),
        }
        return current.model_copy(update=changes)

    def is_new_version(self, selection: Selection) -> bool:
        """Return whether the version of `selection` differs from the current one."""
        return self._selection is None or selection.version != self._selection.version

    def get_change_cause(self, selection: Selection, has_new_study: bool) -> str:
        """Return the reason why `selection` replaces the current one, for the log and the page."""
        if self._selection is None:
            return "first selection"
        if self._is_config_change_pending:
            return "config"
        if has_new_study:
            return "study"
        if self.pipeline.get_stats().epoch_start > self._selection.windows:
            return "drift"
        for dropped in selection.dropped:
            if dropped.name in selection.removed and dropped.reason in ("missing", "stuck"):
                return "signal lost"
        return "new evidence"

    def set_current_selection(self, selection: Selection | None, cause: str) -> None:
        """Make `selection` the current one, unless it is None or has a lower version."""
        if selection is None:
            return
        if self._selection and selection.version < self._selection.version:
            return
        self._selection = selection
        if cause == "config":
            self._is_config_change_pending = False
        for listener in self._listeners:
            listener(selection, cause)

    def restore_selection(self, selection: Selection) -> None:
        """Set the selection from a checkpoint. The pipeline's state must be loaded first."""
        self._is_config_change_pending = self.pipeline.is_reconfigured
        self.set_current_selection(selection, "restart")
