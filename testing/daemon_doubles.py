"""Test doubles for the clock, the threads and the study scheduler of a role."""

from concurrent.futures import Executor, Future
from contextlib import contextmanager


class ManualClock:
    """A `Clock` that advances only when the test changes `now`."""

    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


class ImmediateExecutor(Executor):
    """Runs each task in `submit`, so that a checkpoint is written in a known iteration."""

    def submit(self, function, /, *args, **kwargs):
        future = Future()
        future.set_result(function(*args, **kwargs))
        return future


class ManualRunner:
    """A `PeriodicRunner` that calls its function only when the test calls `run_once`."""

    def __init__(self):
        self.run_once = None

    @contextmanager
    def __call__(self, function):
        self.run_once = function
        yield
        self.run_once = None


class DisabledStudyScheduler:
    """A `StudyScheduler` that never starts a study."""

    is_running = False

    def check_device(self):
        pass

    def collect_result(self):
        return False

    def start_if_due(self, published_names, is_idle):
        pass

    def close(self):
        pass
