"""Measure a reader's CPU time per record and the selector's per window, for sizing a deployment."""

import psutil

from benchmarks.daemon_load import (
    NO_STUDIES_SECTION,
    create_filled_topic,
    encode_as_json,
    generate_documents,
    warm_up_kernel_cache,
)
from testing.broker import provide_kafka
from testing.daemon_harness import DaemonHarness

PARTITION_COUNT = 4
UNIT_COUNT = 1000

RECORD_COUNT_BY_SIGNAL_COUNT = {24: 600_000, 200: 150_000}
"""Enough records that the fixed costs of a run are small against the measured ones."""


def get_cpu_seconds(process: psutil.Process) -> float:
    """Return the user and system time of `process` so far."""
    times = process.cpu_times()
    return times.user + times.system


def measure_cpu_microseconds(harness: DaemonHarness, record_count: int, status_field: str) -> float:
    """Return a daemon's CPU time per count of `status_field` after its first batch, and stop it."""
    process = psutil.Process(harness.process.pid)
    first_status = harness.wait_until_consumed(1)
    start_seconds = get_cpu_seconds(process)
    last_status = harness.wait_until_consumed(record_count)
    cpu_seconds = get_cpu_seconds(process) - start_seconds
    harness.stop()
    return 1e6 * cpu_seconds / (last_status[status_field] - first_status[status_field])


def measure_roles(harness: DaemonHarness, record_count: int) -> list[float]:
    """Return the costs of a reader with each client, and of a selector on the last one's output."""
    costs = []
    for client in ("kafka-python", "librdkafka"):
        name = f"{harness.topic}.{client}"
        harness.write_config(
            quick=False,
            checkpoint_interval="30s",
            kafka={"client": client, "group": name},
            scale={"window_topic": name},
            study=NO_STUDIES_SECTION,
        )
        costs.append(measure_cpu_microseconds(harness.start_reader(), record_count, "records"))
    harness.start("selector")
    costs.append(measure_cpu_microseconds(harness, record_count, "windows"))
    return costs


def main() -> None:
    """Print one row of CPU microseconds for each signal count."""
    columns = ("kafka-python/record", "librdkafka/record", "selector/window")
    print("CPU microseconds")
    print("signals", *(f"{column:>20}" for column in columns))
    with provide_kafka() as broker:
        warm_up_kernel_cache(broker)
        for signal_count, record_count in RECORD_COUNT_BY_SIGNAL_COUNT.items():
            records = encode_as_json(generate_documents(signal_count, record_count, UNIT_COUNT))
            with create_filled_topic(broker, records, PARTITION_COUNT) as harness:
                costs = measure_roles(harness, record_count)
            print(f"{signal_count:7}", *(f"{cost:20.1f}" for cost in costs), flush=True)


if __name__ == "__main__":
    main()
