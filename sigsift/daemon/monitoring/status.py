"""The fields of `/status`. The run loop writes them, and the HTTP threads read them."""

import time
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

RoleName = Literal["all", "reader", "selector"]

STALL_TIMEOUT_SECONDS = 300.0
"""Seconds without an iteration of the run loop after which `/healthz` fails.

A healthy iteration can take tens of seconds, when it compiles kernels or waits for a broker.
"""


class Totals(BaseModel):
    """The counters that a checkpoint stores. A reader has no checkpoint, so its totals restart."""

    records: int = 0
    rejected_by_reason: dict[str, int] = {}
    windows: int = 0
    expired: int = 0
    """Records that the broker deleted before they were read."""
    lost: int = 0
    """Records whose windows were lost in a reader failure."""
    repeated: int = 0
    """Windows skipped as possible duplicates."""
    thinned: int = 0
    """Windows dropped to stay within `scale.window_rate`."""


class Status(Totals):
    """The body of `/status`."""

    stream: str
    role: RoleName = "all"
    standby: bool = False
    """Whether another daemon publishes the stream's selections. It does not affect readiness."""
    units: int = 0
    signals: int = 0
    step: float | None = None
    lag: int | None = None
    version: int | None = None
    studying: bool = False
    problem: str | None = "Starting."
    """Why the daemon is not ready, or None if it is."""
    last_iteration_time: float = Field(default_factory=time.monotonic, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rejected(self) -> int:
        """The count of rejected records, for all reasons."""
        return sum(self.rejected_by_reason.values())

    @property
    def is_live(self) -> bool:
        """Whether the run loop has iterated recently."""
        return time.monotonic() - self.last_iteration_time < STALL_TIMEOUT_SECONDS

    def get_page_fields(self) -> dict[str, Any]:
        """Return the fields that the HTML page shows."""
        return self.model_dump() | {"is_live": self.is_live}
