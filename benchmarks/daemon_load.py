"""Fill Kafka topics with generated records, and measure the daemon's throughput on them."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import orjson
import psutil

from testing.daemon_harness import DaemonHarness

Document = dict[str, Any]

Record = tuple[str, bytes]
"""A Kafka key and value."""

NO_STUDIES_SECTION = {"timeout": "1ms", "interval": "1d"}
"""A `[study]` section under which each study times out at once, and the retry delay doubles."""

STATUS_POLL_INTERVAL_SECONDS = 0.2
"""A shorter interval finds the end of a run more precisely, but takes more CPU from the daemon."""

WARM_UP_RECORD_COUNT = 40_000
"""Enough for a first selection, so that the daemon compiles the kernels that a run uses."""


class DaemonRun(NamedTuple):
    """The measurements of one run of the daemon, from its first batch to its last."""

    records_per_second: float
    study_time_fraction: float
    """The fraction of the time in which a study was running."""
    peak_resident_mib: float


def generate_documents(
    signal_count: int, record_count: int, unit_count: int = 100
) -> Iterator[Document]:
    """Yield rows of AR(1) signals with two decimals, with the units interleaved.

    The target is the sum of every fifth signal among the first 200.
    """
    rng = np.random.default_rng(0)
    names = [f"sensor_{index}" for index in range(signal_count)]
    state = rng.standard_normal((unit_count, signal_count))
    for step in range(record_count // unit_count):
        # The variance stays near 1, because 0.9² + 0.44² ≈ 1.
        state = 0.9 * state + 0.44 * rng.standard_normal(state.shape)
        targets = state[:, :200:5].sum(axis=1).round(2).tolist()
        values_by_unit = (100 + 10 * state).round(2).tolist()
        for unit, values in enumerate(values_by_unit):
            readings = dict(zip(names, values, strict=True))
            yield {"unit": f"v{unit}", "time": step, **readings, "target": targets[unit]}


def encode_as_json(rows: Iterable[Document]) -> Iterator[Record]:
    """Encode each row as a JSON record whose key is its unit."""
    return ((row["unit"], orjson.dumps(row)) for row in rows)


@contextmanager
def create_filled_topic(
    broker: str, records: Iterable[Record], partition_count: int = 1
) -> Iterator[DaemonHarness]:
    """Yield a harness for a new topic that holds `records`. Delete the topic on exit."""
    with TemporaryDirectory() as directory:
        harness = DaemonHarness(broker, f"bench-{uuid.uuid4().hex[:8]}", Path(directory))
        harness.create_topic(partitions=partition_count)
        harness.send_records(records, **{"linger.ms": 50})
        try:
            yield harness
        finally:
            if harness.process:
                harness.kill()
            delete_topic(harness, harness.topic)


def delete_topic(harness: DaemonHarness, topic: str) -> None:
    """Delete `topic`, and wait for the broker's confirmation."""
    futures = harness.admin.delete_topics([topic])
    futures[topic].result()


def measure_daemon(
    harness: DaemonHarness, record_count: int, checkpoint_interval: str = "30s", **sections: Any
) -> DaemonRun:
    """Run `sigsift run` from an empty state until it has consumed `record_count` records.

    `sections` override the default config.
    """
    harness.delete_state()
    harness.write_config(quick=False, checkpoint_interval=checkpoint_interval, **sections)
    harness.start()
    process = psutil.Process(harness.process.pid)
    status = harness.wait_until_consumed(1)
    timed_record_count = record_count - status["records"]
    start_time = time.perf_counter()
    studying_samples = []
    peak_resident_bytes = 0
    while status["records"] < record_count:
        time.sleep(STATUS_POLL_INTERVAL_SECONDS)
        status = harness.wait_until_consumed(1)
        studying_samples.append(status["studying"])
        peak_resident_bytes = max(peak_resident_bytes, process.memory_info().rss)
    elapsed_seconds = time.perf_counter() - start_time
    harness.kill()
    return DaemonRun(
        records_per_second=timed_record_count / elapsed_seconds,
        study_time_fraction=np.mean(studying_samples) if studying_samples else 0.0,
        peak_resident_mib=peak_resident_bytes / 2**20,
    )


def warm_up_kernel_cache(broker: str) -> None:
    """Fill numba's cache by running the daemon without resampling, then with it."""
    with create_filled_topic(
        broker, encode_as_json(generate_documents(24, WARM_UP_RECORD_COUNT))
    ) as harness:
        measure_daemon(harness, WARM_UP_RECORD_COUNT)
        measure_daemon(harness, WARM_UP_RECORD_COUNT, input={"step": 1})
