"""Record the most recent versions of the selection, with the cause of each."""

from datetime import datetime
from typing import TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from sigsift.message import Selection

MAX_HISTORY_LENGTH = 50
"""Bounds the page and the checkpoint, which both contain the history."""


class HistoryEntry(BaseModel):
    """One version of the selection. The aliases are the keys in the checkpoint."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True)

    version: int
    created_at: datetime = Field(alias="at")
    cause: str
    added: list[str]
    removed: list[str]
    signal_count: int = Field(alias="size")
    skill: float | None = None
    """The last skill that was measured while this version was current."""


History: TypeAlias = tuple[HistoryEntry, ...]
"""Newest first."""


def record_selection(history: History, selection: Selection, cause: str) -> History:
    """Return `history` with an entry for the version of `selection`, and its latest skill."""
    if not history or history[0].version != selection.version:
        entry = HistoryEntry(
            version=selection.version,
            created_at=selection.created_at,
            cause=cause,
            added=selection.added,
            removed=selection.removed,
            signal_count=len(selection.signals),
        )
        history = (entry, *history[: MAX_HISTORY_LENGTH - 1])
    if selection.validation is None:
        return history
    newest = history[0].model_copy(update={"skill": selection.validation.selected})
    return (newest, *history[1:])
