"""Assemble the components' states into a checkpoint, and write it on a background thread."""

import logging
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from copy import deepcopy
from typing import Any

from sigsift.batches import StateDict
from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.daemon.components import SelectorComponents
from sigsift.daemon.timer import Timer
from sigsift.errors import InputError
from sigsift.message import Selection

log = logging.getLogger(__name__)


def build_checkpoint(components: SelectorComponents) -> StateDict:
    """Return the state of all `components`. It shares its arrays with them."""
    selection = components.service.selection
    return {
        "fingerprint": _get_fingerprint(components),
        "offsets": components.offsets.model_dump(mode="json"),
        "totals": components.monitor.state_dict(),
        "selection": selection.model_dump_json() if selection else None,
        "intake": components.intake.state_dict(),
        "pipeline": components.pipeline.state_dict(),
        "page": components.page.state_dict(),
    }


def restore_checkpoint(components: SelectorComponents, checkpoint: StateDict) -> None:
    """Load `checkpoint` into `components`. Raise `InputError` if their config is incompatible."""
    for key, value in _get_fingerprint(components).items():
        stored_value = checkpoint["fingerprint"][key]
        if stored_value != value:
            raise InputError(
                f"{components.config.state_dir}: the checkpoint was written with {key} = "
                f"{stored_value!r}, but this run has {value!r}. Restore the previous value, or run "
                "sigsift reset to start over."
            )
    components.offsets = TopicOffsets.model_validate(checkpoint["offsets"])
    components.monitor.load_state_dict(checkpoint["totals"])
    components.intake.load_state_dict(checkpoint["intake"])
    components.pipeline.load_state_dict(checkpoint["pipeline"])
    components.page.load_state_dict(checkpoint["page"])
    if checkpoint["selection"]:
        components.service.restore_selection(Selection.model_validate_json(checkpoint["selection"]))
    stats = components.pipeline.get_stats()
    components.monitor.set_stream_size(components.intake.unit_count, len(stats.signals), stats.step)


def _get_fingerprint(components: SelectorComponents) -> dict[str, Any]:
    """Return the settings that must not change between a checkpoint and its restore."""
    return {"--role": components.role_name, **components.config.get_state_fingerprint()}


class Checkpointer:
    """Saves and restores `components`, and locks their `state_dir` until it is closed.

    A failed write is logged and counted, and leaves the changes unsaved.
    """

    def __init__(self, components: SelectorComponents, executor: Executor | None = None) -> None:
        self._components = components
        self._metrics = components.monitor.metrics
        self._store = CheckpointStore(components.config.state_dir)
        self._timer = Timer(components.config.checkpoint_interval, components.clock)
        self._timer.reset()
        self._executor = executor or ThreadPoolExecutor(1, thread_name_prefix="checkpoint")
        self._pending_write: Future[TopicOffsets | None] | None = None
        self.has_unsaved_changes = False
        """The caller sets it whenever it changes a component."""
        self.saved_offsets: TopicOffsets | None = None
        """The offsets of the last write that is known to have succeeded, as a new object each."""

    @property
    def is_save_due(self) -> bool:
        """Whether there are changes, no write is pending and `checkpoint_interval` has elapsed."""
        return self.has_unsaved_changes and self._pending_write is None and self._timer.is_due

    def restore_latest(self) -> None:
        """Load the newest valid checkpoint, if there is one."""
        checkpoint = self._store.load_state()
        if checkpoint:
            restore_checkpoint(self._components, checkpoint)
            self._update_checkpoint_time()

    def start_save(self) -> None:
        """Copy the state, and start to write the copy. Call it only if `is_save_due`."""
        self._start_write(deepcopy(build_checkpoint(self._components)))

    def poll(self) -> None:
        """Record the result of the pending write if it has finished. It never blocks."""
        if self._pending_write and self._pending_write.done():
            self._wait_for_write()

    def save_now(self) -> None:
        """Write any unsaved changes, and block until all writes have finished."""
        self._wait_for_write()
        if self.has_unsaved_changes:
            self._start_write(build_checkpoint(self._components))
            self._wait_for_write()

    def close(self) -> None:
        """Wait for the pending write, and unlock `state_dir`."""
        self._executor.shutdown()
        self._store.close()

    def _start_write(self, checkpoint: StateDict) -> None:
        self._pending_write = self._executor.submit(self._write_checkpoint, checkpoint)
        self.has_unsaved_changes = False

    def _wait_for_write(self) -> None:
        if self._pending_write is None:
            return
        offsets = self._pending_write.result()
        self._pending_write = None
        if offsets is None:
            self.has_unsaved_changes = True
        else:
            self.saved_offsets = offsets
        self._timer.reset()

    def _write_checkpoint(self, checkpoint: StateDict) -> TopicOffsets | None:
        """Write `checkpoint` and return its offsets, or None on failure. Runs on the executor."""
        try:
            self._store.save_state(checkpoint)
        except OSError as error:
            self._metrics.checkpoint_failures.inc()
            path = self._store.checkpoint_path
            log.error("%s: the checkpoint was not written: %s.", path, error.strerror)
            return None
        self._update_checkpoint_time()
        return TopicOffsets.model_validate(checkpoint["offsets"])

    def _update_checkpoint_time(self) -> None:
        self._metrics.checkpoint_time = self._store.checkpoint_path.stat().st_mtime
