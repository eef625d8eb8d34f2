"""The daemon under kills, a full disk, expired records and a recreated topic."""

import random
import resource
import socket
import time

import numpy as np
import pytest

from sigsift.connectors.formats.records import PlainRecord
from sigsift.daemon.components import create_components
from testing.daemon_harness import to_json_records
from testing.pipelines import get_sketch
from testing.synthetic import SyntheticFleet
from testing.waiting import wait_until

KILL_COUNT = 50
STEPS_PER_RUN = 20
RECORDS_PER_RUN = 60 * STEPS_PER_RUN


def get_contingency_tables(components):
    state = get_sketch(components.pipeline).state_dict()
    names = ("target_tables", "within_signal", "between_signals", "edges", "window_count")
    return {name: state[name] for name in names}


def wait_for_checkpoint_write(harness, partial_path):
    """Return during a write. `wait_until` polls too slowly to catch one."""
    while not partial_path.exists():
        assert harness.process.poll() is None, harness.log
        time.sleep(0.0005)


@pytest.mark.soak
def test_kills_at_random_times_leave_the_tables_of_an_uninterrupted_run(harness):
    rng = random.Random(KILL_COUNT)
    partial_path = harness.directory / "state" / "partial.npz"
    fleet = SyntheticFleet(
        step_count=STEPS_PER_RUN * (KILL_COUNT + 1),
        decoy_count=1,
        change_step=STEPS_PER_RUN * KILL_COUNT // 2,
    )
    records = list(to_json_records(fleet.generate_rows()))
    harness.write_config(checkpoint_interval="100ms", selection={"half_life": 4096})
    harness.create_topic()

    interrupted_write_count = 0
    for run_index in range(KILL_COUNT):
        partial_path.unlink(missing_ok=True)
        start = RECORDS_PER_RUN * run_index
        harness.send_records(records[start : start + RECORDS_PER_RUN])
        harness.start()
        if run_index % 2:
            harness.wait_for("/status", lambda status: True)
            time.sleep(rng.uniform(0, 1.5))
        else:
            wait_for_checkpoint_write(harness, partial_path)
        harness.kill()
        if partial_path.exists():
            interrupted_write_count += 1
        if run_index == KILL_COUNT // 2:
            harness.delete_state()
    harness.send_records(records[RECORDS_PER_RUN * KILL_COUNT :])
    harness.start()
    harness.wait_until_consumed(len(records))
    harness.wait_for("/selection", lambda selection: True)
    assert harness.stop() == 0

    interrupted = harness.load_stored_components()
    uninterrupted = create_components(harness.load_daemon_config())
    uninterrupted.intake.add_records([PlainRecord(value.encode()) for _, value in records])
    assert interrupted.monitor.status.records == len(records)
    np.testing.assert_equal(
        get_contingency_tables(interrupted), get_contingency_tables(uninterrupted)
    )
    assert interrupted_write_count >= KILL_COUNT // 5
    harness.assert_versions_identify_sets()


def test_full_disk_then_expired_offsets_then_a_recreated_topic_under_systemd(harness, records):
    """The faults share one test, because starting a daemon takes longer than any of them."""

    def get_stored_record_count():
        return harness.load_stored_components().monitor.status.records

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket:
        notify_socket.bind(f"\0{harness.topic}")
        notify_socket.settimeout(120)
        harness.start(NOTIFY_SOCKET=f"@{harness.topic}")
        assert notify_socket.recv(1024) == b"READY=1"
        assert notify_socket.recv(1024).startswith(b"WATCHDOG=1\n")
    harness.create_topic()
    harness.send_records(records[:50])
    wait_until((harness.directory / "state" / "checkpoint.npz").exists)
    wait_until(lambda: get_stored_record_count() == 50)

    # A file size limit fails the writes as a full disk does.
    resource.prlimit(harness.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    harness.send_records(records[50:100])
    harness.wait_until_consumed(100)
    wait_until(lambda: harness.get_metric("sigsift_checkpoint_failures_total")[None] >= 1)
    assert harness.stop() == 1
    assert "Stopped without a checkpoint" in harness.log
    assert get_stored_record_count() == 50

    harness.delete_records(before_offset=80)
    harness.start()
    status = harness.wait_until_consumed(70)
    assert (status["records"], status["expired"]) == (70, 30)
    assert harness.get_metric("sigsift_records_expired_total") == {None: 30}

    harness.delete_topic()
    harness.send_records(records[:150])
    assert harness.process.wait(120) == 2
    assert "sigsift reset" in harness.log
    assert get_stored_record_count() <= 70
