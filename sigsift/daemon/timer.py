"""A timer for the periodic work of the run loop."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns monotonic seconds. The daemon uses `time.monotonic`, and tests use their own."""


class Timer:
    """Is due when it is created, and again `period_seconds` after each reset."""

    def __init__(self, period_seconds: float, clock: Clock) -> None:
        self._period_seconds = period_seconds
        self._clock = clock
        self._due_time = clock()

    @property
    def is_due(self) -> bool:
        """Whether the period has elapsed. It stays true until the next reset."""
        return self._clock() >= self._due_time

    def reset(self, min_seconds: float = 0) -> None:
        """Start a new period, extended to `min_seconds` if that is longer."""
        self._due_time = self._clock() + max(self._period_seconds, min_seconds)
