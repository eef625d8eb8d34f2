"""Elect the one daemon that publishes a stream's selections, using only the selection topic.

Each record of the stream names the holder of the lease. Every append is conditional on the last
record that its writer read, so safety depends on no timeout: the timeouts only decide when a
standby takes over. A record that changes only the lease repeats the current selection, so
subscribers need no knowledge of the election.

| the last record                 | the holder       | any other daemon                     |
| ------------------------------- | ---------------- | ------------------------------------ |
| none                            |                  | acquires by publishing               |
| held                            | publishes        | challenges, if no record follows     |
| challenged, or without a lease  | renews at once   | acquires, if no record follows       |
| released                        |                  | acquires at once                     |
"""

import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from hashlib import sha256
from pathlib import Path
from threading import Event, Lock, Thread
from typing import NamedTuple

from sigsift.connectors.base import Lease, LeasedSelection, SelectionLog
from sigsift.daemon.timer import Clock, Timer
from sigsift.errors import UnavailableError
from sigsift.message import Selection

UPDATE_INTERVAL_SECONDS = 1.0
"""Between two reads of the topic. Each costs one request, and it bounds the delay of a handover."""

LEASE_TIMEOUT_SECONDS = 10.0
"""The silence after which a standby challenges, and then the time that the holder has to answer.

It is twice the interval at which an active holder publishes, and outlasts two request timeouts.
"""

MAX_FAILED_UPDATES = 2
"""Consecutive failures that count as an outage. One alone may be due to a pause of this process."""

DIRECTORY_ID_LENGTH = 16
"""Hexadecimal digits. A collision would only cause one unnecessary takeover."""

PeriodicRunner = Callable[[Callable[[], None]], AbstractContextManager[None]]
"""Calls a function periodically for the duration of a block."""


def get_directory_id(state_directory: Path) -> str:
    """Return an id that differs for a copy of `state_directory`, and on another host.

    It uses the parent's inode, which unlike the path differs between the volumes of containers,
    and unlike the directory's own inode survives a deletion of the state.
    """
    path = state_directory.resolve()
    parent_stat = path.parent.stat()
    identity = (socket.gethostname(), parent_stat.st_dev, parent_stat.st_ino, path.name)
    return sha256(repr(identity).encode()).hexdigest()[:DIRECTORY_ID_LENGTH]


@contextmanager
def run_on_thread(function: Callable[[], None]) -> Iterator[None]:
    """Call `function` every `UPDATE_INTERVAL_SECONDS`, however long the run loop is busy."""
    stop = Event()

    def call_until_stopped() -> None:
        while not stop.wait(UPDATE_INTERVAL_SECONDS):
            function()

    thread = Thread(target=call_until_stopped, name="election", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class ElectionState(NamedTuple):
    """What a daemon last read from the selection topic."""

    selection: Selection | None = None
    is_standby: bool = False
    foreign_record_count: int = 0
    """Increases whenever it reads a record for which another `state_dir` held the lease."""


class PublisherElection:
    """One daemon's part in the election, and its only way to publish.

    `get_local_selection` returns the daemon's current selection, and is called from any thread.
    """

    _log: SelectionLog  # Set by `open_connection`.

    def __init__(
        self,
        directory_id: str,
        get_local_selection: Callable[[], Selection | None],
        clock: Clock,
        run_periodically: PeriodicRunner = run_on_thread,
    ) -> None:
        self._lease = Lease(process_id=uuid.uuid4().hex, directory_id=directory_id)
        self._get_local_selection = get_local_selection
        self._run_periodically = run_periodically
        self._lock = Lock()
        """Guards `_log`, and all that is derived from its records."""
        self._latest: LeasedSelection | None = None
        self._silence_timer = Timer(LEASE_TIMEOUT_SECONDS, clock)
        self._state = ElectionState()
        self._is_first_update = True
        self._may_inherit = True
        """True while every record read is from the previous process in this `state_dir`."""
        self._failed_update_count = 0
        self._background_error: Exception | None = None

    @contextmanager
    def open_connection(self, selection_log: SelectionLog) -> Iterator[None]:
        """Take part through `selection_log`, and close it. A clean exit releases the lease."""
        with closing(selection_log) as self._log:
            self._failed_update_count = 0
            self._background_error = None
            self._update_lease()
            with self._run_periodically(self._update_in_background):
                yield
            self._release_lease()

    def get_state(self) -> ElectionState:
        """Return the state without blocking, or raise the error that stopped its updates."""
        if self._background_error:
            raise self._background_error
        return self._state

    def publish(self, selection: Selection, previous: Selection | None) -> bool:
        """Publish `selection` as the successor of `previous`, and return whether it is current.

        It publishes nothing if this daemon is a standby, or `previous` has been superseded.
        """
        with self._lock:
            self._update_lease()
            if self._state.is_standby or self._state.selection != previous:
                return False
            self._append_record(selection, self._lease)
            return not self._state.is_standby and self._state.selection == selection

    def _update_in_background(self) -> None:
        if self._background_error:
            return
        try:
            with self._lock:
                self._update_lease()
        except UnavailableError as error:
            self._failed_update_count += 1
            if self._failed_update_count >= MAX_FAILED_UPDATES:
                self._background_error = error
        except Exception as error:  # The run loop raises it.
            self._background_error = error
        else:
            self._failed_update_count = 0

    def _update_lease(self) -> None:
        """Read the last record, and acquire, renew or challenge the lease if that is due."""
        self._read_latest()
        local_selection = self._get_local_selection()
        if self._latest is None:
            if local_selection:  # The topic has lost it.
                self._append_record(local_selection, self._lease)
        elif self._should_write_own_lease(self._latest.lease):
            selection = self._latest.selection
            if local_selection and local_selection.version > selection.version:
                selection = local_selection
            self._append_record(selection, self._lease)
        elif self._latest.lease and self._should_challenge(self._latest.lease):
            challenge = self._latest.lease.model_copy(update={"state": "challenged"})
            self._append_record(self._latest.selection, challenge)
        self._is_first_update = False

    def _should_write_own_lease(self, lease: Lease | None) -> bool:
        if lease == self._lease:
            return False
        if self._is_own(lease) or self._may_inherit:
            return True
        if lease is None or lease.state == "challenged":
            return self._silence_timer.is_due
        return lease.state == "released"

    def _should_challenge(self, lease: Lease) -> bool:
        """A new daemon challenges at once, because it often replaces one that has crashed."""
        if self._is_own(lease) or lease.state != "held":
            return False
        return self._is_first_update or self._silence_timer.is_due

    def _release_lease(self) -> None:
        self._read_latest()
        while self._latest and self._is_own(self._latest.lease):
            released = self._lease.model_copy(update={"state": "released"})
            if self._latest.lease == released:
                return
            self._append_record(self._latest.selection, released)

    def _append_record(self, selection: Selection, lease: Lease) -> None:
        self._log.append_if_unchanged(selection, lease)
        self._read_latest()

    def _read_latest(self) -> None:
        """Read the last record, and update the state if it is new."""
        latest = self._log.read_latest()
        self._may_inherit = self._may_inherit and self._is_from_previous_process(latest)
        if latest is self._latest:
            return
        self._latest = latest
        self._silence_timer.reset()
        is_foreign = bool(latest and not self._is_own(latest.lease) and not self._may_inherit)
        foreign_record_count = self._state.foreign_record_count
        if is_foreign:
            foreign_record_count += 1
        self._state = ElectionState(
            selection=latest.selection if latest else None,
            is_standby=is_foreign,
            foreign_record_count=foreign_record_count,
        )

    def _is_own(self, lease: Lease | None) -> bool:
        return lease is not None and lease.process_id == self._lease.process_id

    def _is_from_previous_process(self, record: LeasedSelection | None) -> bool:
        """Return whether the holder has exited, as this process's lock on `state_dir` proves."""
        if record is None or self._is_own(record.lease):
            return False
        if record.lease is None:  # An earlier release wrote it, and checkpointed it when stopped.
            return record.selection == self._get_local_selection()
        return record.lease.directory_id == self._lease.directory_id
