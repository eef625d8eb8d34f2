"""Measure how `sigsift run` scales, what its background work costs, and how fast it starts."""

import argparse
import time
from tempfile import TemporaryDirectory

import psutil

from benchmarks.arguments import parse_arguments
from benchmarks.daemon_load import (
    NO_STUDIES_SECTION,
    DaemonRun,
    create_filled_topic,
    delete_topic,
    encode_as_json,
    generate_documents,
    measure_daemon,
    warm_up_kernel_cache,
)
from benchmarks.report import (
    measure_seconds,
    print_cost_growth,
    print_heading,
    print_measurement,
    print_rate_comparison,
)
from testing.broker import provide_kafka
from testing.daemon_harness import DaemonHarness
from testing.waiting import wait_until

UNIT_SCALING_UNIT_COUNTS = (100, 100_000)
UNIT_SCALING_RECORD_COUNT = 4_800_000
"""Each of 100,000 units gets 48 steps, which fills its windows."""

SIGNAL_SCALING_SIGNAL_COUNTS = (200, 2000)
SIGNAL_SCALING_RECORD_COUNT = 100_000

BACKGROUND_RECORD_COUNT_BY_SIGNAL_COUNT = {24: 800_000, 200: 200_000}

LIFECYCLE_SIGNAL_COUNT = 200
LIFECYCLE_RECORD_COUNT = 50_000
CHECKPOINT_INTERVAL_SECONDS = 30
"""The daemon's default."""

STUDY_START_DELAY_SECONDS = 10
"""Time for a study that is due to start, so that it does not run during a measurement."""

SETTLING_DELAY_SECONDS = CHECKPOINT_INTERVAL_SECONDS + 5
"""Time for the first checkpoint after a restart, which is not part of the idle load."""


def benchmark_scaling(broker: str) -> None:
    """Compare the cost of a record at many and few units, and at many and few signals."""
    print_heading("A large input against a small one")
    few, many = UNIT_SCALING_UNIT_COUNTS
    large = _measure_new_topic(broker, 24, UNIT_SCALING_RECORD_COUNT, unit_count=many)
    small = _measure_new_topic(broker, 24, UNIT_SCALING_RECORD_COUNT, unit_count=few)
    _print_record_cost_growth(f"{many:,} units against {few:,}", large, small, max_ratio=1.5)

    few, many = SIGNAL_SCALING_SIGNAL_COUNTS
    large = _measure_new_topic(broker, many, SIGNAL_SCALING_RECORD_COUNT)
    small = _measure_new_topic(broker, few, SIGNAL_SCALING_RECORD_COUNT)
    label = f"{many:,} signals against {few:,}"
    _print_record_cost_growth(label, large, small, max_ratio=12)
    print_cost_growth(
        f"{label}: MiB", large.peak_resident_mib, small.peak_resident_mib, max_ratio=12
    )


def benchmark_background_work(broker: str) -> None:
    """Compare the throughput during studies, and during checkpoints, with that without either."""
    print_heading("Records per second, against a run with no study or checkpoint")
    for signal_count, record_count in BACKGROUND_RECORD_COUNT_BY_SIGNAL_COUNT.items():
        with create_filled_topic(
            broker, encode_as_json(generate_documents(signal_count, record_count))
        ) as harness:
            run = measure_daemon(
                harness, record_count, checkpoint_interval="1d", study=NO_STUDIES_SECTION
            )
            baseline_rate = run.records_per_second

            run = measure_daemon(harness, record_count, checkpoint_interval="1d")
            label = (
                f"{signal_count} signals, with a study {run.study_time_fraction:.0%} of the time"
            )
            print_rate_comparison(label, run.records_per_second, baseline_rate, target="0.8")

            run = measure_daemon(
                harness, record_count, checkpoint_interval="1ms", study=NO_STUDIES_SECTION
            )
            label = f"{signal_count} signals, with continuous checkpoints"
            print_rate_comparison(label, run.records_per_second, baseline_rate, target="0.8")


def benchmark_lifecycle(broker: str) -> None:
    """Measure the first start, a restart from a checkpoint, and the CPU use when idle."""
    print_heading(f"Seconds, at {LIFECYCLE_SIGNAL_COUNT} signals")
    records = encode_as_json(generate_documents(LIFECYCLE_SIGNAL_COUNT, LIFECYCLE_RECORD_COUNT))
    with create_filled_topic(broker, records) as harness:
        harness.write_config(checkpoint_interval=f"{CHECKPOINT_INTERVAL_SECONDS}s")
        with TemporaryDirectory() as empty_cache_directory:
            seconds = _measure_first_selection(harness, NUMBA_CACHE_DIR=empty_cache_directory)
            harness.kill()
        print_measurement("start to first selection, with compilation", seconds)

        # Otherwise the next start would serve the selection that was just published.
        delete_topic(harness, f"{harness.topic}.selection")
        print_measurement("start to first selection", _measure_first_selection(harness))

        harness.wait_until_consumed(LIFECYCLE_RECORD_COUNT)
        harness.wait_for("/selection", _is_validated)
        _wait_until_no_study_runs(harness, STUDY_START_DELAY_SECONDS)
        harness.stop()
        checkpoint_mib = (harness.directory / "state" / "checkpoint.npz").stat().st_size / 2**20
        label = f"start to serving, from a checkpoint of {checkpoint_mib:.0f} MiB"
        print_measurement(label, _measure_restart(harness))

        _wait_until_no_study_runs(harness, SETTLING_DELAY_SECONDS)
        process = psutil.Process(harness.process.pid)
        cpu_percent = process.cpu_percent(interval=CHECKPOINT_INTERVAL_SECONDS)
        print_measurement("idle, in percent of a core", cpu_percent, target="1")


def _measure_new_topic(
    broker: str, signal_count: int, record_count: int, unit_count: int = 100
) -> DaemonRun:
    with create_filled_topic(
        broker, encode_as_json(generate_documents(signal_count, record_count, unit_count))
    ) as harness:
        return measure_daemon(harness, record_count)


def _print_record_cost_growth(
    label: str, large: DaemonRun, small: DaemonRun, max_ratio: float
) -> None:
    print_cost_growth(
        f"{label}: microseconds per record",
        large_cost=1e6 / large.records_per_second,
        small_cost=1e6 / small.records_per_second,
        max_ratio=max_ratio,
    )


def _measure_first_selection(harness: DaemonHarness, **environment: str) -> float:
    """Return the seconds from a start with an empty state to a selection that has signals."""

    def start_and_wait() -> None:
        harness.start(**environment)
        harness.wait_for("/selection", lambda selection: selection["signals"])

    harness.delete_state()
    return measure_seconds(start_and_wait)


def _measure_restart(harness: DaemonHarness) -> float:
    """Return the seconds from a start until `/status` shows the checkpoint's record count."""

    def start_and_wait() -> None:
        harness.start()
        harness.wait_until_consumed(LIFECYCLE_RECORD_COUNT)

    return measure_seconds(start_and_wait)


def _is_validated(selection: dict) -> bool:
    return bool(selection["validation"] and selection["validation"]["windows"])


def _wait_until_no_study_runs(harness: DaemonHarness, delay_seconds: float) -> None:
    """Read `/status` after every `delay_seconds`, until no study is running."""

    def is_idle_after_delay() -> bool:
        time.sleep(delay_seconds)
        return not harness.wait_until_consumed(1)["studying"]

    wait_until(is_idle_after_delay)


def main() -> None:
    """Run the benchmarks that the command line names."""
    benchmarks = {
        "scaling": benchmark_scaling,
        "background": benchmark_background_work,
        "lifecycle": benchmark_lifecycle,
    }
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), benchmarks)
    with provide_kafka() as broker:
        warm_up_kernel_cache(broker)
        for name in arguments.names:
            benchmarks[name](broker)


if __name__ == "__main__":
    main()
