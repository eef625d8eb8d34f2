"""Time one whole study of each yardstick task on each device, split into phases.

python -m benchmarks.nfs_study [TASK...] [--devices cpu cuda] [--seeds N]

Each study runs in a new process, as in the daemon, so the times include importing torch and
starting CUDA. SIGSIFT_NFS__MEMBERS and SIGSIFT_NFS__STEPS override the device's defaults.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks.arguments import parse_arguments
from benchmarks.yardstick_tasks import get_training_path, read_task_names, read_window_lengths
from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.daemon.system import configure_process, get_cpu_count
from sigsift.offline import ingest_files
from sigsift.selectors.study.study_input import StudyInput

PHASES = ("import", "CUDA start", "NFS", "the rest", "total")
"""The rest is AgnoS, forward selection and validation, which always run on the CPU."""


def load_study_input(task: str) -> StudyInput:
    """Read the training file of `task`, and return the input of its study."""
    options = {
        "input.unit": "unit",
        "input.time": "time",
        "target.field": "target",
        "selection.windows": read_window_lengths(task),
    }
    config = load_config(Config, None, options)
    pipeline = ingest_files([get_training_path(task)], config, print)
    return pipeline.create_study_input()


def measure_phase_seconds(study_input: StudyInput) -> list[float]:
    """Run a study in this process, which has not yet imported torch, and time its PHASES."""
    start_time = time.perf_counter()
    from sigsift.selectors.nfs.fine_tuning import find_gpu_problem, fine_tune
    from sigsift.selectors.study import runner

    import_seconds = time.perf_counter() - start_time
    if study_input.nfs_config.device == "cuda":
        problem = find_gpu_problem()
        if problem:
            raise RuntimeError(problem)
    cuda_seconds = time.perf_counter() - start_time - import_seconds
    nfs_seconds = 0.0

    def time_fine_tuning(*arguments):
        nonlocal nfs_seconds
        nfs_start_time = time.perf_counter()
        result = fine_tune(*arguments)
        nfs_seconds = time.perf_counter() - nfs_start_time
        return result

    with patch.object(runner, "fine_tune", time_fine_tuning):
        runner.run_study(study_input, get_cpu_count())
    total_seconds = time.perf_counter() - start_time
    other_seconds = total_seconds - import_seconds - cuda_seconds - nfs_seconds
    return [import_seconds, cuda_seconds, nfs_seconds, other_seconds, total_seconds]


def measure_in_new_process(study_input: StudyInput, device: str, seed: int) -> list[float]:
    """Return `measure_phase_seconds` from a new process, with NFS on `device`."""
    nfs_config = replace(study_input.nfs_config, device=device, seed=seed)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(measure_phase_seconds, replace(study_input, nfs_config=nfs_config))
        return future.result()


def print_row(task: str, device: str, phase_seconds: np.ndarray) -> None:
    """Print one line of the table."""
    print(f"{task:16}{device:6}", *(f"{seconds:11.2f}" for seconds in phase_seconds), flush=True)


def main() -> None:
    """Print the mean seconds of each phase, for each task and device."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", nargs="+", choices=["cpu", "cuda"], default=["cpu", "cuda"])
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds to average")
    options = parse_arguments(parser, read_task_names())
    configure_process()
    # One untimed study fills numba's cache and the page cache.
    measure_in_new_process(load_study_input(options.names[0]), options.devices[-1], seed=0)

    print(f"Seconds, with {get_cpu_count()} CPU cores")
    print(f"{'':22}", *(f"{phase:>11}" for phase in PHASES))
    rows_by_device = {device: [] for device in options.devices}
    for task in options.names:
        study_input = load_study_input(task)
        for device, rows in rows_by_device.items():
            seeds = range(options.seeds)
            runs = [measure_in_new_process(study_input, device, seed) for seed in seeds]
            rows.append(np.mean(runs, axis=0))
            print_row(task, device, rows[-1])
    for device, rows in rows_by_device.items():
        print_row("mean", device, np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
