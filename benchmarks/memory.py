"""Measure the daemon's resident memory on generated JSON records, without a broker.

    python -m benchmarks.memory [CASE]...

At each measurement, a case does everything at once that the daemon can: it copies its state for a
checkpoint, computes a selection, pickles a study's input, and writes the copy. Each case runs in
its own process, and reads its figures from Linux's /proc. The exit status is 1 if a peak exceeds
the case's `memory_limit`.
"""

import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from sigsift.config.schema import DaemonConfig
from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.connectors.formats.records import PlainRecord
from sigsift.daemon.checkpointer import build_checkpoint
from sigsift.daemon.components import SelectorComponents, create_components

MAX_POLL_RECORDS = 8192
MAX_POLL_BYTES = 32 << 20
"""With `MAX_POLL_RECORDS`, it makes a poll at least as large as any from a Kafka source."""

DISTINCT_ROW_COUNT = 1021
"""Rows of readings are reused for speed. A prime count gives every unit all of them in turn."""


def format_churn_prefix(index: int) -> bytes:
    """2,000 units report at a time, and each is replaced by a new one after 40 steps."""
    step, slot = divmod(index, 2000)
    generation = (step + slot) // 40
    return b'{"unit":"v%d-%d","time":%d,' % (slot, generation, step)


def format_large_fleet_prefix(index: int) -> bytes:
    """300 units fill the reservoir with full windows in 40 steps. Then 100,000 report in turn."""
    warm_up_step_count = 40
    warm_up_record_count = 300 * warm_up_step_count
    if index < warm_up_record_count:
        step, unit = divmod(index, 300)
    else:
        step, unit = divmod(index - warm_up_record_count, 100_000)
        step += warm_up_step_count
    return b'{"unit":"v%d","time":%d,' % (unit, step)


def format_flood_prefix(index: int) -> bytes:
    """100 real units report, and every other record has a new unit, field, category and label."""
    if index % 2:
        step, unit = divmod(index // 2, 100)
        return b'{"unit":"v%d","time":%d,' % (unit, step)
    template = b'{"unit":"u#","time":0,"field_#":1,"mode":"m#","y":"c#",'
    return template.replace(b"#", b"%d" % index)


@dataclass(frozen=True)
class MemoryCase:
    """A generated stream, and the limit within which the daemon must process it."""

    format_prefix: Callable[[int], bytes]
    """Returns the start of the JSON record with an index: at least its unit and time."""
    record_count: int
    signal_count: int
    memory_limit: str
    target_kind: str
    measurement_count: int = 2

    @property
    def has_labels(self) -> bool:
        """Whether the records have the target "y"."""
        return self.target_kind in ("number", "class")

    def generate_polls(self) -> Iterator[list[PlainRecord]]:
        """Yield the records in batches of the largest size that a poll can have."""
        rows = self._generate_rows()
        records = (self._build_record(index, rows) for index in range(self.record_count))
        _, first_readings = rows[0]
        poll_record_count = min(MAX_POLL_RECORDS, MAX_POLL_BYTES // len(first_readings))
        while batch := list(islice(records, poll_record_count)):
            yield batch

    def _build_record(self, index: int, rows: list[tuple[bytes, bytes]]) -> PlainRecord:
        prefix = self.format_prefix(index)
        label, readings = rows[index % len(rows)]
        if b'"y"' in prefix:
            return PlainRecord(prefix + readings)
        return PlainRecord(prefix + label + readings)

    def _generate_rows(self) -> list[tuple[bytes, bytes]]:
        """Return (label, readings) JSON fragments.

        Every signal is correlated with the target, so that all of them need pair tables.
        """
        rng = np.random.default_rng(0)
        names = [f"s{index}" for index in range(self.signal_count)]
        targets = rng.standard_normal(DISTINCT_ROW_COUNT)
        noise = rng.standard_normal((DISTINCT_ROW_COUNT, self.signal_count))
        values = (targets[:, None] + noise).round(2).tolist()
        rows = []
        for target, row_values in zip(targets, values, strict=True):
            readings = orjson.dumps(dict(zip(names, row_values, strict=True)))
            rows.append((self._format_label(target), readings.removeprefix(b"{")))
        return rows

    def _format_label(self, target: float) -> bytes:
        if self.target_kind == "number":
            return b'"y":%.3f,' % target
        if self.target_kind == "class":
            return b'"y":"worn",' if target > 0 else b'"y":"new",'
        return b""


CASES = {
    "churn": MemoryCase(
        format_churn_prefix,
        record_count=10_000_000,
        signal_count=24,
        memory_limit="1GiB",
        target_kind="number",
        measurement_count=10,
    ),
    "flood": MemoryCase(
        format_flood_prefix,
        record_count=1_000_000,
        signal_count=24,
        memory_limit="1GiB",
        target_kind="class",
        measurement_count=10,
    ),
    "wide": MemoryCase(
        format_large_fleet_prefix,
        record_count=212_000,
        signal_count=2000,
        memory_limit="4GiB",
        target_kind="number",
    ),
    "wide_coverage": MemoryCase(
        format_large_fleet_prefix,
        record_count=212_000,
        signal_count=2000,
        memory_limit="4GiB",
        target_kind="coverage",
    ),
}


def read_memory_mebibytes(field: str) -> int:
    """Return a field of /proc/self/status, such as "VmRSS", in MiB."""
    [kibibytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) // 1024


def run_peak_workload(components: SelectorComponents, has_labels: bool) -> None:
    """Select and serialize a study's input while a copy of the state is held, then write it."""
    checkpoint = deepcopy(build_checkpoint(components))
    service = components.service
    selection = service.build_message(components.intake.get_warnings())
    service.set_current_selection(selection, "new evidence")
    if has_labels and components.pipeline.get_stats().is_fitted:
        with Path(os.devnull).open("wb") as pipe:
            # Not bound to a name, so that it is freed before the write, as in the daemon.
            pickle.dump(
                components.pipeline.create_study_input(service.published_names), pipe, protocol=5
            )
    with TemporaryDirectory() as state_dir, closing(CheckpointStore(Path(state_dir))) as store:
        store.save_state(checkpoint)


def run_case(name: str) -> bool:
    """Run a case and print its figures. Return whether its peak is within its limit."""
    case = CASES[name]
    kafka = {"bootstrap_servers": "127.0.0.1:9092", "input_topic": "in", "selection_topic": "out"}
    target = {"field": "y" if case.has_labels else None, "kind": case.target_kind}
    config = DaemonConfig.model_validate(
        {"kafka": kafka, "memory_limit": case.memory_limit, "target": target}
    )
    components = create_components(config)
    status = components.monitor.status
    resident_mebibytes: list[int] = []
    for records in case.generate_polls():
        components.intake.add_records(records)
        due_measurement_count = status.records * case.measurement_count // case.record_count
        if due_measurement_count > len(resident_mebibytes):
            run_peak_workload(components, case.has_labels)
            resident_mebibytes.append(read_memory_mebibytes("VmRSS"))

    peak_mebibytes = read_memory_mebibytes("VmHWM")
    print(f"{name}: peak {peak_mebibytes:,} MiB of {case.memory_limit}")
    print("  resident MiB after each measurement:", *resident_mebibytes)
    print(
        f"  {status.records:,} records, {status.windows:,} windows, {status.units:,} units tracked"
    )
    selection = components.service.selection
    for warning in selection.warnings if selection else ["Nothing is selected."]:
        print(f"  {warning}", flush=True)
    return peak_mebibytes * 2**20 <= config.memory_limit


def main() -> None:
    """Run the cases named on the command line, or all of them."""
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        results = list(pool.map(run_case, sys.argv[1:] or CASES))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
