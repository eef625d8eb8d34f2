"""Detect that the input is idle, so that the pipeline can stop waiting for late readings."""

from sigsift.daemon.timer import Clock, Timer

IDLE_TIMEOUT_SECONDS = 5.0
"""Longer than a producer's usual batching delay, yet the last rows of a replay count promptly."""

IDLE_TIMEOUT_STEPS = 2
"""On a slow time grid, a pause of one step is normal, so the timeout is at least this many."""

MAX_IDLE_TIMEOUT_SECONDS = 60.0
"""Caps the timeout in steps, because a replay sends steps much faster than real time."""


class IdleDetector:
    """Reports the start of each period in which no records arrive."""

    def __init__(self, clock: Clock) -> None:
        self._timer = Timer(IDLE_TIMEOUT_SECONDS, clock)
        self._timer.reset()
        self.is_idle = False

    def reset(self, step_seconds: float | None) -> None:
        """Restart the timeout, because records have arrived."""
        grid_timeout_seconds = IDLE_TIMEOUT_STEPS * (step_seconds or 0)
        self._timer.reset(min_seconds=min(grid_timeout_seconds, MAX_IDLE_TIMEOUT_SECONDS))
        self.is_idle = False

    def detect_idle_start(self, lag: int | None) -> bool:
        """Return True once for each idle period. Call it after each empty poll.

        Unless `lag` is 0, an empty poll means a slow fetch and not an idle fleet.
        """
        if self.is_idle or lag != 0 or not self._timer.is_due:
            return False
        self.is_idle = True
        return True
