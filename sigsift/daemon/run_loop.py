"""Run a role until it is stopped, serve its HTTP endpoints, and reconnect after each outage."""

import logging
import time
from contextlib import AbstractContextManager
from threading import Event
from typing import Protocol

from sigsift.config.schema import DaemonConfig
from sigsift.daemon.monitoring.http_server import create_routes, serve_http
from sigsift.daemon.monitoring.ingest_monitor import IngestMonitor
from sigsift.daemon.system import notify_systemd
from sigsift.daemon.timer import Timer
from sigsift.errors import UnavailableError
from sigsift.message import Selection
from sigsift.report.page import SelectionPage

log = logging.getLogger(__name__)

RECONNECT_DELAY_SECONDS = 1.0
"""Short enough to resume promptly, and long enough to use almost no CPU during an outage."""

WATCHDOG_INTERVAL_SECONDS = 1.0
"""Far below any practical `WatchdogSec`, and keeps the line in `systemctl status` current."""


class Role(Protocol):
    """The work of one daemon process, as `run_role` drives it from a single thread."""

    monitor: IngestMonitor
    page: SelectionPage

    def get_selection(self) -> Selection | None:
        """Return the current selection, if there is one. HTTP threads call it too."""

    def open_state(self) -> AbstractContextManager[None]:
        """Hold the resources that last as long as the process. It needs no broker."""

    def open_connections(self) -> AbstractContextManager[None]:
        """Hold the connections. Entering and leaving may raise `UnavailableError`."""

    def run_once(self) -> None:
        """Poll once and process the result. It may raise `UnavailableError`."""

    def run_once_disconnected(self) -> None:
        """Do the work that needs no connection, between two attempts to connect."""


def run_role(role: Role, config: DaemonConfig, stop: Event) -> None:
    """Run `role` until `stop` is set."""
    monitor = role.monitor
    status = monitor.status
    watchdog_timer = Timer(WATCHDOG_INTERVAL_SECONDS, time.monotonic)

    def should_continue() -> bool:
        """Report liveness to /healthz and systemd, and return whether to keep running."""
        status.last_iteration_time = time.monotonic()
        if stop.is_set():
            notify_systemd("STOPPING=1")
            return False
        if watchdog_timer.is_due:
            activity = "Standby." if status.standby else "Reading."
            notify_systemd(f"WATCHDOG=1\nSTATUS={status.problem or activity}")
            watchdog_timer.reset()
        return True

    monitor.metrics.memory_limit.set(config.memory_limit)
    routes = create_routes(status, monitor.metrics, role.page, role.get_selection)
    with role.open_state(), serve_http(config.http.listen, routes) as port:
        log.info("Serving HTTP on port %d; %d records so far.", port, status.records)
        notify_systemd("READY=1")
        while should_continue():
            try:
                with role.open_connections():
                    while should_continue():
                        role.run_once()
            except UnavailableError as error:
                monitor.report_outage(str(error))
                role.run_once_disconnected()
                stop.wait(RECONNECT_DELAY_SECONDS)
