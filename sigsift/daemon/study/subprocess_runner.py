"""Run a study in a child process, so that it can neither block nor crash the daemon.

Each study has its own process. Only that process imports torch, and all of its memory, GPU memory
included, is released when it exits.
"""

import multiprocessing
import os
import pickle
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from threading import Thread
from typing import Generic, NamedTuple, TypeVar

import psutil

from sigsift.config.schema import StudyConfig
from sigsift.daemon.monitoring.metrics import StudyOutcome
from sigsift.daemon.system import configure_process, get_cpu_count

ResultT = TypeVar("ResultT")

LIMIT_CHECK_INTERVAL_SECONDS = 0.05
"""A shorter interval costs more CPU, and a longer one lets memory overshoot its limit further."""

CHILD_NICENESS = 10
"""Ingest has priority when CPUs are scarce, and the study still makes progress."""

CHILD_OOM_SCORE_ADJUSTMENT = 1000
"""The maximum, so that the kernel kills the study and not the daemon when memory runs out."""


class StudyFailure(NamedTuple):
    """How a study failed."""

    outcome: StudyOutcome
    cause: str
    """A clause for the log, without a final full stop."""


class StudySubprocess(Generic[ResultT]):
    """Runs `task` in a new process, within `config.timeout` and `config.memory`."""

    def __init__(self, task: Callable[[int], ResultT], config: StudyConfig) -> None:
        """Start the process without blocking. `task` receives the count of threads it may use."""
        self.result: ResultT | StudyFailure | None = None
        """None until the process has exited."""
        self._config = config
        self._task: Callable[[int], ResultT] | None = task
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_run_child, args=(child_connection,), name="study", daemon=True
        )
        self._process.start()
        child_connection.close()
        self._supervisor = Thread(target=self._supervise_child, daemon=True)
        self._supervisor.start()

    def wait_for_result(self) -> ResultT | StudyFailure | None:
        """Block until the process has exited, and return `result`."""
        self._supervisor.join()
        return self.result

    def close(self) -> None:
        """Kill the process, and wait until it has exited."""
        self._process.kill()
        self._supervisor.join()

    def _supervise_child(self) -> None:
        """Send the task, enforce the limits, and set `result`. Runs on the supervisor thread."""
        result: ResultT | StudyFailure | None = None
        # These errors mean that the child has died, which its exit status then describes.
        with self._connection, suppress(OSError, EOFError, MemoryError, psutil.Error):
            deadline = time.monotonic() + self._config.timeout
            child = psutil.Process(self._process.pid)
            self._send_task()
            while result is None:
                if self._connection.poll(LIMIT_CHECK_INTERVAL_SECONDS):
                    result = self._connection.recv()
                else:
                    result = _check_limits(child, deadline, self._config)
        if result is not None:
            self._process.kill()
        self._process.join()
        if result is None:
            cause = f"its process exited with status {self._process.exitcode}"
            result = StudyFailure("failed", cause)
        self.result = result

    def _send_task(self) -> None:
        # `Connection.send` would copy the study input twice while holding the GIL. Pickle protocol
        # 5 writes the arrays from their own buffers.
        with open(self._connection.fileno(), "wb", closefd=False) as pipe:
            pickle.dump(self._task, pipe, protocol=5)
        self._task = None  # Frees the study input.


def _check_limits(
    child: psutil.Process, deadline: float, config: StudyConfig
) -> StudyFailure | None:
    """Return a failure if `child` has exceeded its memory limit or its deadline."""
    memory = child.memory_info()
    # Libraries mapped from disk do not count, because the kernel can evict their pages.
    private_bytes = memory.rss - getattr(memory, "shared", 0)
    if private_bytes > config.memory:
        limit = config.memory.human_readable()
        return StudyFailure("out_of_memory", f"it exceeded study.memory={limit}")
    if time.monotonic() > deadline:
        return StudyFailure("timeout", f"it exceeded study.timeout={config.timeout:g}s")
    return None


def _run_child(connection: Connection) -> None:
    """Receive a task, run it, and send back its result or a `StudyFailure`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The daemon handles Ctrl-C, and kills the child.
    configure_process()
    os.nice(CHILD_NICENESS)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(CHILD_OOM_SCORE_ADJUSTMENT))
    Thread(target=_exit_with_parent, daemon=True).start()
    with open(connection.fileno(), "rb", closefd=False) as pipe:
        task = pickle.load(pipe)

    import torch

    thread_count = max(get_cpu_count() - 1, 1)  # One CPU is left for ingest.
    torch.set_num_threads(thread_count)
    try:
        connection.send(task(thread_count))
    except Exception as error:
        connection.send(_classify_error(error))


def _classify_error(error: Exception) -> StudyFailure:
    import torch

    description = f"{type(error).__name__}: {str(error).strip()}"
    cause = description.splitlines()[0].rstrip(".")
    if isinstance(error, torch.OutOfMemoryError | torch.AcceleratorError) or "CUDA" in cause:
        return StudyFailure("gpu_failed", cause)
    if isinstance(error, MemoryError) or "allocate memory" in cause:
        return StudyFailure("out_of_memory", cause)
    return StudyFailure("failed", cause)


def _exit_with_parent() -> None:
    """Block until the parent process dies, and then exit at once."""
    parent = multiprocessing.parent_process()
    if parent:
        wait([parent.sentinel])
        os._exit(1)
