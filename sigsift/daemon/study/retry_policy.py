"""Choose the options and the delay of the next study from the outcome of the last."""

from sigsift.daemon.monitoring.metrics import StudyOutcome
from sigsift.selectors.config import StudyOptions

MIN_SIZE_FRACTION = 1 / 16
"""Four halvings. A smaller study would fit more budgets, but have too few windows to be useful."""

MAX_FULL_SIZE_RETRIES = 2
"""After these, any failure halves the size: the kernel most likely kills the study for memory."""

INITIAL_RETRY_DELAY_SECONDS = 5.0
"""Short, because a single failure is usually transient. It doubles with each further failure."""

MAX_RETRY_DOUBLINGS = 20
"""Prevents a float overflow. The delay is then two months, above any practical `study.interval`."""


def get_next_options(options: StudyOptions, outcome: StudyOutcome) -> StudyOptions:
    """Return the options after a study with `options`. A reduced size lasts until a restart."""
    if outcome == "done":
        return StudyOptions(size_fraction=options.size_fraction)
    size_fraction = options.size_fraction
    if outcome in ("timeout", "out_of_memory") or options.failure_count >= MAX_FULL_SIZE_RETRIES:
        size_fraction = max(size_fraction / 2, MIN_SIZE_FRACTION)
    return StudyOptions(
        size_fraction=size_fraction,
        failure_count=options.failure_count + 1,
        force_cpu=options.force_cpu or outcome == "gpu_failed",
    )


def get_retry_delay(options: StudyOptions, max_seconds: float) -> float:
    """Return the seconds to wait after a study with `options` has failed."""
    doubling_count = min(options.failure_count, MAX_RETRY_DOUBLINGS)
    return min(INITIAL_RETRY_DELAY_SECONDS * 2.0**doubling_count, max_seconds)
