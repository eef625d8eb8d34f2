"""Keep the last two checkpoints in the state directory.

Each checkpoint is written atomically, and is deleted only when a newer one replaces it.
"""

import fcntl
import logging
import os
from datetime import UTC, datetime
from pathlib import Path
from tempfile import mkdtemp

from sigsift.batches import StateDict
from sigsift.connectors.checkpoint import serialization
from sigsift.connectors.checkpoint.serialization import CorruptCheckpointError
from sigsift.errors import InputError

log = logging.getLogger(__name__)

LATEST_FILE_NAME = "checkpoint.npz"
PREVIOUS_FILE_NAME = "previous.npz"
PARTIAL_FILE_NAME = "partial.npz"
CORRUPT_FILE_NAME = "damaged.npz"


class CheckpointStore:
    """Saves and loads checkpoints in a directory, which it locks until `close` is called.

    It creates the directory and its files with access for the owner only.
    """

    def __init__(self, directory: Path) -> None:
        self.checkpoint_path = directory / LATEST_FILE_NAME
        self._previous_path = directory / PREVIOUS_FILE_NAME
        self._directory = directory
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._directory_fd = os.open(directory, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"{directory}: cannot be the state_dir: {error.strerror}.") from error
        try:
            fcntl.flock(self._directory_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self.close()
            raise InputError(
                f"{directory}: another sigsift is using this state_dir. Stop it, or set a "
                "different state_dir."
            ) from error
        if not os.access(directory, os.W_OK):
            self.close()
            raise InputError(f"{directory}: cannot be the state_dir: it is not writable.")

    def save_state(self, state: StateDict) -> None:
        """Write `state` as the latest checkpoint, and keep the one that it replaces.

        If the write raises `OSError`, as on a full disk, the existing checkpoints are unchanged.
        """
        partial_path = self._directory / PARTIAL_FILE_NAME
        try:
            partial_fd = os.open(partial_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            with os.fdopen(partial_fd, "wb") as file:
                serialization.write_checkpoint(state, file)
                file.flush()
                os.fsync(partial_fd)
            if self.checkpoint_path.exists():
                self.checkpoint_path.replace(self._previous_path)
            partial_path.replace(self.checkpoint_path)
            os.fsync(self._directory_fd)
        finally:
            partial_path.unlink(missing_ok=True)

    def load_state(self) -> StateDict | None:
        """Return the state in the newest valid checkpoint, or None if there is no checkpoint.

        If only the previous checkpoint is valid, it becomes the latest, and a corrupt latest one
        is kept under another name. Raises `InputError`, with no file changed, if all checkpoints
        are corrupt or the newest intact one cannot be used.
        """
        newest = _read_newest_valid(self._directory)
        if newest is None:
            return None
        path, state = newest
        if path == self._previous_path:
            self._promote_previous()
        return state

    def archive_state(self) -> Path | None:
        """Move the checkpoints to a new subdirectory and return it, or None if there are none."""
        paths = [path for path in (self._previous_path, self.checkpoint_path) if path.exists()]
        if not paths:
            return None
        prefix = f"reset-{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
        archive_directory = Path(mkdtemp(prefix=prefix, dir=self._directory))
        for path in paths:
            path.replace(archive_directory / path.name)
        os.fsync(self._directory_fd)
        return archive_directory

    def close(self) -> None:
        """Release the lock on the directory."""
        os.close(self._directory_fd)

    def _promote_previous(self) -> None:
        """Make the previous checkpoint the latest, so that the next save does not overwrite it."""
        if self.checkpoint_path.exists():
            corrupt_path = self.checkpoint_path.replace(self._directory / CORRUPT_FILE_NAME)
            log.warning(
                "The latest checkpoint is corrupt and was moved to %s. Resuming from the previous "
                "checkpoint.",
                corrupt_path,
            )
        self._previous_path.replace(self.checkpoint_path)


def read_latest_state(directory: Path) -> StateDict | None:
    """Return the state that `CheckpointStore.load_state` would, with no lock and no file change."""
    newest = _read_newest_valid(directory)
    if newest is None:
        return None
    _, state = newest
    return state


def _read_newest_valid(directory: Path) -> tuple[Path, StateDict] | None:
    """Return the path and state of the newest checkpoint that is not corrupt."""
    failures = []
    for file_name in (LATEST_FILE_NAME, PREVIOUS_FILE_NAME):
        path = directory / file_name
        if not os.path.lexists(path):
            continue
        try:
            return path, serialization.read_checkpoint(path)
        except CorruptCheckpointError as error:
            failures.append(f"{path}: cannot be read ({error}).")
    if failures:
        remedy = "Nothing has been changed. Restore a backup, or run sigsift reset to start over."
        raise InputError("\n".join([*failures, remedy]))
    return None
