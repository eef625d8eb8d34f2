"""`sigsift reset`: archive the daemon's state, so that its next run starts from scratch."""

from contextlib import closing
from pathlib import Path

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig
from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.report.terminal import escape_control_characters, stdout_console


def reset_state(config_path: Path) -> None:
    """Move the state to a subdirectory of `state_dir`. It fails while a daemon holds the lock."""
    state_directory = load_config(DaemonConfig, config_path).state_dir
    archive_directory = None
    if state_directory.exists():
        with closing(CheckpointStore(state_directory)) as store:
            archive_directory = store.archive_state()
    if archive_directory:
        outcome = f"The old state is in {archive_directory}."
    else:
        outcome = f"{state_directory} holds no state."
    stdout_console.print(
        escape_control_characters(outcome),
        "The next run reads its input from the start.",
        soft_wrap=True,
    )
