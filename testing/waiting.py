"""Poll a condition until it is true or a timeout expires."""

import time

DEFAULT_TIMEOUT_SECONDS = 240
"""Long enough for a study on a loaded machine. Only a failing test waits this long."""

POLL_INTERVAL_SECONDS = 0.1
"""Short enough not to slow a test, and long enough to leave the CPU to the code under test."""


def wait_until(condition, timeout_seconds=DEFAULT_TIMEOUT_SECONDS, *, retry_on=()):
    """Call `condition` until it returns a true value, and return that value.

    An exception of a type in `retry_on` counts as a false value, and is raised if it still occurs
    at the timeout. Otherwise the timeout raises `AssertionError`.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            result = condition()
        except retry_on:
            if time.monotonic() >= deadline:
                raise
        else:
            if result:
                return result
            assert time.monotonic() < deadline, (
                f"The condition still returns {result!r} after timeout_seconds={timeout_seconds}."
            )
        time.sleep(POLL_INTERVAL_SECONDS)
