"""The process's interface to the operating system: threads, signals, CPU count and systemd."""

import atexit
import gc
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

GC_THRESHOLD_ALLOCATIONS = 100_000
"""Far above Python's default: a poll or an import creates thousands of objects and few cycles."""


def configure_process() -> None:
    """Tune thread pools and garbage collection for a process that runs only sigsift.

    Call it before importing numpy or torch, which read the environment variables on import.
    """
    # By default, OpenMP and OpenBLAS threads busy-wait. On a loaded machine or under a CPU quota,
    # that makes a study many times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(GC_THRESHOLD_ALLOCATIONS)
    atexit.register(gc.freeze)  # A final collection over torch's objects would delay the exit.


def stop_on_signal() -> Event:
    """Install handlers for SIGTERM and SIGINT, and return the event that they set."""
    stop = Event()

    def handle_signal(*_: object) -> None:
        # The handler may have interrupted code that holds the event's lock, so it cannot take it.
        Thread(target=stop.set).start()

    signal.signal(signal.SIGTERM, handle_signal)
    signal.signal(signal.SIGINT, handle_signal)
    return stop


def get_cpu_count() -> int:
    """Return the count of usable CPUs, given the affinity mask and the container's CPU quota."""
    from joblib import cpu_count  # Slow to import.

    return int(cpu_count())


def notify_systemd(state: str) -> None:
    """Send `state` as sd_notify(3) does, without blocking. Do nothing outside systemd."""
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # The abstract socket namespace.
        address = "\0" + address.removeprefix("@")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, suppress(OSError):
        notify_socket.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def is_gpu_present() -> bool:
    """Return whether this process is given an NVIDIA GPU, whether or not torch can use it."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(Path("/dev").glob("nvidia[0-9]*"))
