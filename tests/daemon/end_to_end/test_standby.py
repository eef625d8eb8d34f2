"""Two daemons with one stream and two state directories, on a real broker.

Their `selection.k` differ, so the size of a published set shows which daemon selected it.
"""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http import HTTPStatus
from itertools import pairwise
from threading import Event

import pytest

from sigsift.daemon.subscriber import follow_selections
from testing.waiting import wait_until

FIRST_K = 3
SECOND_K = 1


@pytest.fixture
def first(harness):
    harness.create_topic()
    harness.write_config(selection={"k": FIRST_K, "method": "cmim"})
    return harness


@pytest.fixture
def second(first):
    with closing(first.create_peer("second")) as harness:
        harness.write_config(selection={"k": SECOND_K, "method": "cmim"})
        yield harness


@pytest.fixture
def received(first):
    """The selections that `subscribe` and `watch` yield during the test, as a growing list."""
    selections = []
    stop = Event()

    def receive_selections():
        for selection in follow_selections(first.load_daemon_config(), stop):
            selections.append(selection)

    with ThreadPoolExecutor() as pool:
        job = pool.submit(receive_selections)
        yield selections
        stop.set()
        job.result()


def wait_for_set_size(daemon, signal_count):
    daemon.wait_for("/selection", lambda selection: len(selection["signals"]) == signal_count)


def wait_until_standby(daemon, record_count):
    daemon.wait_for("/status", lambda status: status["standby"])
    daemon.wait_until_consumed(record_count)


def read_set_sizes(harness):
    return [len(selection["signals"]) for _, selection in harness.read_published()]


def test_standby_reports_its_role_and_takes_over_after_a_stop(first, second, records):
    first.send_records(records)
    first.start()
    wait_for_set_size(first, FIRST_K)
    published_count = len(read_set_sizes(first))
    second.start()
    wait_until_standby(second, len(records))
    assert second.get("/readyz")[0] == HTTPStatus.OK
    assert "This daemon is a standby" in second.get("/")[1]
    assert "Standby: another daemon" in second.log
    assert second.get_metric("sigsift_standby") == {None: 1}
    assert second.get_metric("sigsift_selection_version") == {}
    assert first.get_metric("sigsift_standby") == {None: 0}
    assert set(read_set_sizes(first)[published_count - 1 :]) == {FIRST_K}

    assert first.stop() == 0
    wait_for_set_size(second, SECOND_K)
    assert second.get_metric("sigsift_standby") == {None: 0}
    assert second.stop() == 0
    first.assert_versions_identify_sets()


@pytest.mark.parametrize("role", ["all", pytest.param("selector", marks=pytest.mark.soak)])
def test_paused_publisher_wakes_as_a_standby_and_takes_over_after_a_kill(
    first, second, records, received, role
):
    if role == "selector":
        first.start_reader()
    first.send_records(records[:6000])
    first.start(role)
    wait_for_set_size(first, FIRST_K)
    second.start(role)
    wait_until_standby(second, 6000)

    first.process.send_signal(signal.SIGSTOP)
    wait_for_set_size(second, SECOND_K)
    published_count = len(read_set_sizes(first))
    first.send_records(records[6000:])
    first.process.send_signal(signal.SIGCONT)
    wait_until_standby(first, len(records))
    wait_for_set_size(first, SECOND_K)
    assert set(read_set_sizes(first)[published_count - 1 :]) == {SECOND_K}

    second.kill()
    wait_for_set_size(first, FIRST_K)
    first.assert_versions_identify_sets()
    wait_until(lambda: len(received[-1].names) == FIRST_K)
    for previous, selection in pairwise(received):
        assert selection != previous
        assert selection.version >= previous.version
        if selection.version == previous.version:
            assert set(selection.names) == set(previous.names)


def test_restart_after_a_kill_is_no_standby_but_a_copied_directory_is(first, second, records):
    first.send_records(records)
    first.start()
    wait_for_set_size(first, FIRST_K)
    wait_until((first.directory / "state" / "checkpoint.npz").exists)
    first.kill()
    shutil.copytree(first.directory / "state", second.directory / "state")
    first.start()
    first.wait_for("/status", lambda status: status["problem"] is None)
    second.start()
    wait_until_standby(second, len(records))
    assert "Standby" not in first.log
