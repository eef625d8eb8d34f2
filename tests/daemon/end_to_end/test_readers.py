"""Reader processes in a consumer group, and their selector.

Every record gives one window, with a unique target. The selector's reservoir can hold them all, so
it shows exactly which windows were counted, and how often.
"""

import json
import random
import signal
import time

import pytest

from testing.daemon_harness import generate_json_records, get_selected_names
from testing.pipelines import get_sketch
from testing.synthetic import FIRST_CAUSES, resolve_copies
from testing.waiting import wait_until

UNIT_COUNT = 60
RECORDS = generate_json_records(step_count=270)
TARGETS = {json.loads(value)["target"] for _, value in RECORDS}

FAULT_COUNT = 12
RECORDS_BETWEEN_FAULTS = 20 * UNIT_COUNT


@pytest.fixture
def selector(harness):
    """A running selector, whose studies time out at once, with six input partitions."""
    harness.write_config(
        selection={"hop": 1, "method": "cmim"},
        scale={"session_timeout": "6s", "window_rate": "64MiB"},
        study={"timeout": "1ms"},
    )
    harness.create_topic(partitions=6)
    harness.start("selector")
    return harness


def stop_after_correct_selection(selector):
    """Wait until the causes are selected, stop the selector, and return its stored components."""
    selector.wait_for(
        "/selection",
        lambda selection: resolve_copies(get_selected_names(selection)) == sorted(FIRST_CAUSES),
    )
    assert selector.stop() == 0
    return selector.load_stored_components()


def send_steps_gradually(selector, records, rng):
    for start in range(0, len(records), UNIT_COUNT):
        selector.send_records(records[start : start + UNIT_COUNT])
        time.sleep(rng.uniform(0, 0.8))


def test_reader_that_takes_over_restores_recent_steps_and_loses_nothing(selector):
    first_reader = selector.start_reader()
    selector.send_records([*RECORDS[:6000], ("VIN", "not json")])
    selector.wait_until_consumed(6001)
    assert first_reader.get("/readyz")[0] == 200
    assert first_reader.get_metric("sigsift_windows_total") == {None: 6000}
    assert first_reader.stop() == 0

    selector.send_records([(None, "not a window message")], f"{selector.topic}.selection.windows")
    selector.start_reader()
    selector.send_records(RECORDS[6000:])
    status = selector.wait_until_consumed(len(RECORDS) + 2)
    assert status["rejected_by_reason"] == {"not_json": 1, "not_windows": 1}
    assert (status["lost"], status["repeated"], status["units"]) == (0, 0, UNIT_COUNT)

    entries = get_sketch(stop_after_correct_selection(selector).pipeline).reservoir.entries
    assert sorted(entries["target"]) == sorted(TARGETS)
    # Only each unit's first 31 windows are partial. None is partial because of the takeover.
    assert (entries["filled"] < 32).sum() == UNIT_COUNT * 31


@pytest.mark.soak
@pytest.mark.parametrize("seed", [0, 1])
def test_readers_killed_paused_and_added_count_no_window_twice(selector, seed):
    rng = random.Random(seed)
    running_readers = [selector.start_reader() for _ in range(3)]
    paused_readers = []
    for fault_index in range(FAULT_COUNT + 1):
        wait_until(lambda: all(reader.get("/healthz")[0] for reader in running_readers))
        start = RECORDS_BETWEEN_FAULTS * fault_index
        send_steps_gradually(selector, RECORDS[start : start + RECORDS_BETWEEN_FAULTS], rng)
        while paused_readers:
            resumed_reader = paused_readers.pop()
            resumed_reader.process.send_signal(signal.SIGCONT)
            running_readers.append(resumed_reader)
        if fault_index == FAULT_COUNT:
            break
        faulty_reader = running_readers.pop(rng.randrange(len(running_readers)))
        if fault_index % 2:
            faulty_reader.process.send_signal(signal.SIGSTOP)
            paused_readers.append(faulty_reader)
        else:
            faulty_reader.kill()
            running_readers.append(selector.start_reader())
        if fault_index == FAULT_COUNT // 2:
            selector.kill()
            selector.start("selector")
    selector.send_records(RECORDS[RECORDS_BETWEEN_FAULTS * (FAULT_COUNT + 1) :])

    selector.wait_for("/status", lambda status: status["records"] + status["lost"] >= len(RECORDS))
    stored = stop_after_correct_selection(selector)
    targets = get_sketch(stored.pipeline).reservoir.entries["target"].tolist()
    status = stored.monitor.status
    assert status.records + status.lost == len(RECORDS)
    assert len(set(targets)) == len(targets) == status.windows
    assert len(TARGETS - set(targets)) <= status.lost <= 0.1 * len(RECORDS)
