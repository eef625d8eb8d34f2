"""Measure selection quality on six public tasks, with a scorer that sees only the ranking.

The tasks and the scorer are in the directory `yardstick` of SIGSIFT_TEST_DATA. Each name is a
selection method, except "stream", which replays each file into Kafka and takes the daemon's last
selection.
"""

import argparse
import os
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.arguments import parse_arguments
from benchmarks.yardstick_tasks import (
    get_training_path,
    import_scorer_class,
    read_baseline_skills,
    read_window_lengths,
    select_from_file,
)
from testing.broker import provide_kafka
from testing.daemon_harness import DaemonHarness, get_selected_names
from testing.paths import SIGSIFT_COMMAND

METHODS = ("mrmr", "cmim", "nfs", "auto", "stream")

REFERENCE_ROWS = ("all signals", "ceiling", "random")
"""The rows of the baseline table that are bounds, not selection methods."""

MIN_IDLE_SECONDS = 15
"""The daemon's selection is final after this long with no lag and no study."""

STATUS_POLL_INTERVAL_SECONDS = 0.5


def select_from_stream(task: str) -> list[str]:
    """Replay the training file of `task` into Kafka, and return the daemon's last selection."""
    with provide_kafka() as broker, TemporaryDirectory() as directory, ExitStack() as cleanup:
        harness = DaemonHarness(broker, f"{task}-{uuid.uuid4().hex[:8]}", Path(directory))
        command = [SIGSIFT_COMMAND, "replay", get_training_path(task), "--unit", "unit"]
        command += ["--bootstrap-servers", broker, "--topic", harness.topic]
        subprocess.check_output(command)
        harness.write_config(quick=False, selection={"windows": read_window_lengths(task)})
        harness.start()
        cleanup.callback(harness.stop)
        _wait_until_idle(harness)
        selection = harness.wait_for("/selection", lambda selection: selection["validation"])
    return get_selected_names(selection)


def _wait_until_idle(harness: DaemonHarness) -> None:
    last_busy_time = time.monotonic()
    while time.monotonic() - last_busy_time < MIN_IDLE_SECONDS:
        status = harness.wait_for("/status", lambda status: status["version"])
        if status["studying"] or status["lag"]:
            last_busy_time = time.monotonic()
        time.sleep(STATUS_POLL_INTERVAL_SECONDS)


def _get_best_baseline_skill(skills_by_baseline: dict[str, list[float]]) -> float:
    return max(
        np.mean(skills) for name, skills in skills_by_baseline.items() if name not in REFERENCE_ROWS
    )


def _print_row(label: str, cells: Sequence[str]) -> None:
    print(f"{label:14}", *(f"{cell:>15}" for cell in cells), flush=True)


def _print_skills(label: str, task_skills: Sequence[float]) -> None:
    _print_row(label, [f"{skill:.4f}" for skill in [*task_skills, np.mean(task_skills)]])


def main() -> None:
    """Print the mean skill of each requested method on each task."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="0")
    arguments = parse_arguments(parser, METHODS)
    os.environ["SIGSIFT_SELECTION__SEED"] = arguments.seed
    os.environ["SIGSIFT_NFS__SEED"] = arguments.seed

    baselines_by_task = read_baseline_skills()
    scorer_class = import_scorer_class()
    scorers = {task: scorer_class(task) for task in baselines_by_task}

    _print_row("", [*scorers, "mean"])
    baseline_tables = baselines_by_task.values()
    _print_skills("best baseline", [_get_best_baseline_skill(table) for table in baseline_tables])
    _print_skills("ceiling", [np.mean(table["ceiling"]) for table in baseline_tables])
    for method in arguments.names:
        task_skills = []
        for task, scorer in scorers.items():
            if method == "stream":
                ranking = select_from_stream(task)
            else:
                ranking = select_from_file(task, method)
            task_skills.append(np.mean(scorer.curve(ranking)))
        _print_skills(method, task_skills)


if __name__ == "__main__":
    main()
