"""Read the yardstick's six public tasks, and run `sigsift select` on them."""

import json
import subprocess
import sys
from pathlib import Path

from testing.daemon_harness import get_selected_names
from testing.paths import DATA_DIRECTORY, SIGSIFT_COMMAND

YARDSTICK_DIRECTORY = DATA_DIRECTORY / "yardstick"

COLUMN_OPTIONS = ("--unit", "unit", "--time", "time", "--target", "target")
"""Every task's file has these column names."""


def read_baseline_skills() -> dict[str, dict[str, list[float]]]:
    """Return the skill at each selection size, by task and then by baseline."""
    return json.loads((YARDSTICK_DIRECTORY / "peers.json").read_text())


def read_task_names() -> list[str]:
    """Return the names of all tasks."""
    return list(read_baseline_skills())


def read_window_lengths(task: str) -> list[int]:
    """Return the window lengths that `task` specifies."""
    specification = json.loads((YARDSTICK_DIRECTORY / "tasks" / f"{task}.json").read_text())
    return specification["windows"]


def get_training_path(task: str) -> Path:
    """Return the Parquet file with the training units of `task`."""
    return YARDSTICK_DIRECTORY / "tasks" / f"{task}.train.parquet"


def select_from_file(task: str, method: str) -> list[str]:
    """Return the signals that `sigsift select --method METHOD` selects for `task`."""
    command = [SIGSIFT_COMMAND, "select", get_training_path(task), *COLUMN_OPTIONS]
    command += ["--method", method, "--json"]
    command += [f"--window={length}" for length in read_window_lengths(task)]
    return get_selected_names(json.loads(subprocess.check_output(command)))


def import_scorer_class() -> type:
    """Import the yardstick's scorer without writing bytecode to its directory."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(YARDSTICK_DIRECTORY))
    from score import Task

    return Task
