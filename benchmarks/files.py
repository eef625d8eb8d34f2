"""Time `sigsift select` as a whole process, with warm caches, against baseline scripts."""

import argparse
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.arguments import parse_arguments
from benchmarks.report import (
    measure_seconds,
    print_cost_growth,
    print_duration_comparison,
    print_heading,
    print_measurement,
)
from benchmarks.yardstick_tasks import (
    COLUMN_OPTIONS,
    get_training_path,
    read_task_names,
    read_window_lengths,
    select_from_file,
)
from testing.paths import SIGSIFT_COMMAND

COPY_COUNT = 10
"""The copies of FD002 in the large file, and so the largest slowdown that is still linear."""


def measure_command(*command: object, repeat_count: int = 3) -> float:
    """Return the shortest duration in seconds of `repeat_count` runs of `command`."""
    arguments = [str(argument) for argument in command]
    return measure_seconds(partial(subprocess.check_output, arguments), repeat_count)


def benchmark_startup() -> None:
    """Measure the time to import the package, and to print the command's help."""
    seconds = measure_command(sys.executable, "-c", "import sigsift")
    print_measurement("import sigsift", seconds, target="0.5")
    print_measurement("sigsift --help", measure_command(SIGSIFT_COMMAND, "--help"), target="0.5")


def benchmark_mrmr() -> None:
    """Compare `--method mrmr` with a pandas script, and with itself on a larger file."""
    path = get_training_path("turbofan_fd002")
    options = [*COLUMN_OPTIONS, "--method", "mrmr"]
    seconds = measure_command(SIGSIFT_COMMAND, "select", path, *options)
    baseline_seconds = measure_command(
        sys.executable, "-m", "benchmarks.pandas_mrmr_baseline", path, repeat_count=2
    )
    label = "mrmr on FD002, against pandas and fast-select"
    print_duration_comparison(label, seconds, baseline_seconds, target="5")

    with TemporaryDirectory() as directory:
        large_path = Path(directory) / "large.parquet"
        _write_copies(path, large_path)
        large_seconds = measure_command(
            SIGSIFT_COMMAND, "select", large_path, *options, repeat_count=2
        )
    label = f"mrmr on {COPY_COUNT} times the rows, against FD002"
    print_cost_growth(label, large_seconds, seconds, max_ratio=COPY_COUNT)


def benchmark_auto() -> None:
    """Compare `--method auto` on each task with an exhaustive forward search by each forest."""
    for task in read_task_names():
        seconds = measure_seconds(partial(select_from_file, task, "auto"))
        command = [sys.executable, "-m", "benchmarks.forward_search_baseline"]
        command += [get_training_path(task), "--windows", *read_window_lengths(task)]
        for forest in ("sigsift", "scikit-learn"):
            baseline_seconds = measure_command(*command, "--forest", forest, repeat_count=1)
            label = f"auto on {task}, against a search with {forest}'s forest"
            print_duration_comparison(label, seconds, baseline_seconds, target="1")


def _write_copies(source_path: Path, output_path: Path) -> None:
    """Write `COPY_COUNT` copies of a Parquet file's rows, each with its own unit ids."""
    rows = pl.read_parquet(source_path)
    copies = [
        rows.with_columns(unit=pl.format("{}-{}", pl.lit(index), "unit"))
        for index in range(COPY_COUNT)
    ]
    pl.concat(copies).write_parquet(output_path)


def main() -> None:
    """Run the benchmarks that the command line names."""
    benchmarks = {"startup": benchmark_startup, "mrmr": benchmark_mrmr, "auto": benchmark_auto}
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), benchmarks)
    print_heading("Seconds")
    for name in arguments.names:
        benchmarks[name]()


if __name__ == "__main__":
    main()
