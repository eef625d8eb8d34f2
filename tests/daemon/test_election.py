"""The election of the publisher, on an in-memory broker and a manual clock."""

import shutil
from contextlib import ExitStack

import numpy as np
import pytest

from sigsift.connectors.base import LeasedSelection
from sigsift.daemon.election import PublisherElection, get_directory_id
from sigsift.errors import UnavailableError
from testing.daemon_doubles import ManualRunner
from testing.in_memory_connectors import InMemorySelectionLog
from testing.selection_messages import make_selection


class Candidate:
    """A daemon's process, reduced to its election. One that is not updated is paused or dead."""

    def __init__(self, broker, clock, directory_id, local_selection):
        self.log = InMemorySelectionLog(broker, "out", "fleet")
        self._runner = ManualRunner()
        self.election = PublisherElection(
            directory_id, lambda: local_selection, clock, self._runner
        )
        self.connection = ExitStack()
        self.connection.enter_context(self.election.open_connection(self.log))

    @property
    def is_standby(self):
        return self.election.get_state().is_standby

    def update(self):
        self._runner.run_once()

    def publish_next_version(self):
        previous = self.election.get_state().selection
        version = previous.version + 1 if previous else 1
        return self.election.publish(make_selection(version), previous)


@pytest.fixture
def start_candidate(memory_broker, clock):
    def start(directory_id, local_selection=None):
        return Candidate(memory_broker, clock, directory_id, local_selection)

    return start


@pytest.fixture
def records(memory_broker):
    return memory_broker.selection_records["out", "fleet"]


@pytest.fixture
def publisher(start_candidate):
    """The candidate in directory "first", which has published version 1."""
    candidate = start_candidate("first")
    assert candidate.publish_next_version()
    return candidate


@pytest.fixture
def run_candidates(clock):
    def run(seconds, *candidates):
        for _ in range(seconds):
            clock.now += 1
            for candidate in candidates:
                candidate.update()

    return run


def test_lone_idle_publisher_writes_nothing(publisher, records, run_candidates):
    run_candidates(600, publisher)
    assert len(records) == 1


def test_only_one_of_two_new_daemons_publishes_the_first_version(start_candidate):
    first = start_candidate("first")
    second = start_candidate("second")
    assert second.publish_next_version()
    assert not first.publish_next_version()
    assert first.is_standby


def test_idle_publisher_keeps_the_lease(publisher, start_candidate, run_candidates, records):
    standby = start_candidate("second")
    for _ in range(100):
        run_candidates(1, publisher, standby)
        assert not standby.publish_next_version()
    assert not publisher.is_standby
    assert all(record.selection == make_selection(1) for record in records)


def test_one_standby_takes_over_20_seconds_after_the_last_record(
    publisher, start_candidate, run_candidates
):
    standbys = [start_candidate("second"), start_candidate("third")]
    assert publisher.publish_next_version()
    run_candidates(20, *standbys)
    assert [standby.is_standby for standby in standbys] == [True, True]
    run_candidates(1, *standbys)
    assert [standby.is_standby for standby in standbys] == [False, True]
    assert not publisher.publish_next_version()
    assert publisher.is_standby


@pytest.mark.usefixtures("publisher")
def test_new_directory_replaces_a_dead_publisher_in_10_seconds(start_candidate, run_candidates):
    replacement = start_candidate("second")
    run_candidates(10, replacement)
    assert replacement.publish_next_version()


def test_stop_hands_over_without_a_timeout(publisher, start_candidate):
    standby = start_candidate("second")
    publisher.connection.close()
    standby.update()
    assert not standby.is_standby


def test_stop_of_a_standby_releases_nothing(publisher, start_candidate, records):
    start_candidate("second").connection.close()
    assert "released" not in [record.lease.state for record in records]
    assert publisher.publish_next_version()


def test_restart_in_the_same_directory_resumes_without_a_timeout(
    publisher, start_candidate, run_candidates
):
    restarted = start_candidate("first")
    assert restarted.publish_next_version()
    assert restarted.election.get_state().foreign_record_count == 0
    # Should the id be ambiguous and the first process alive, the lease does not move back.
    for _ in range(60):
        run_candidates(1, publisher, restarted)
        assert publisher.is_standby


def test_selection_built_before_a_pause_is_rejected_after_the_lease_returns(
    publisher, start_candidate, run_candidates
):
    standby = start_candidate("second")
    run_candidates(10, standby)
    assert standby.publish_next_version()
    assert standby.publish_next_version()
    standby.connection.close()
    assert not publisher.election.publish(make_selection(2), previous=make_selection(1))
    assert publisher.election.get_state()[:2] == (make_selection(3), False)


def test_daemon_of_an_earlier_release_is_the_publisher_until_it_is_silent(
    start_candidate, records, run_candidates
):
    records.append(LeasedSelection(make_selection(4), None))
    upgraded = start_candidate("second")
    for _ in range(5):
        run_candidates(5, upgraded)
        assert upgraded.is_standby
        records.append(LeasedSelection(make_selection(4), None))
    run_candidates(11, upgraded)
    assert not upgraded.is_standby


def test_upgrade_in_place_resumes_without_a_timeout(start_candidate, records):
    records.append(LeasedSelection(make_selection(4), None))
    assert not start_candidate("first", local_selection=make_selection(4)).is_standby


@pytest.mark.parametrize("published_versions", [[], [3]])
def test_selection_that_the_topic_has_lost_is_restored(
    start_candidate, records, run_candidates, published_versions
):
    records.extend(LeasedSelection(make_selection(version), None) for version in published_versions)
    run_candidates(10, start_candidate("first", local_selection=make_selection(5)))
    assert records[-1].selection == make_selection(5)


def test_second_consecutive_failure_is_raised_in_the_run_loop(publisher, memory_broker):
    for is_available in (False, True, False):
        memory_broker.is_available = is_available
        publisher.update()
        assert not publisher.is_standby
    publisher.update()
    with pytest.raises(UnavailableError):
        publisher.election.get_state()


@pytest.mark.parametrize("seed", range(5))
def test_pauses_between_read_and_append_never_repeat_a_version(
    seed, start_candidate, records, clock
):
    random = np.random.default_rng(seed)
    candidates = [start_candidate(name) for name in ("first", "second", "third")]
    paused = []
    published_versions = []

    def run_random_candidate():
        runnable = [candidate for candidate in candidates if candidate not in paused]
        candidate = runnable[random.integers(len(runnable))]
        clock.now += random.exponential(8)
        candidate.update()
        if random.random() < 0.5 and candidate.publish_next_version():
            published_versions.append(candidate.election.get_state().selection.version)

    def pause_before_appends(candidate):
        append_if_unchanged = candidate.log.append_if_unchanged

        def append_after_pause(selection, lease):
            if not paused and random.random() < 0.3:
                paused.append(candidate)
                for _ in range(5):
                    run_random_candidate()
                paused.clear()
            append_if_unchanged(selection, lease)

        candidate.log.append_if_unchanged = append_after_pause

    for candidate in candidates:
        pause_before_appends(candidate)
    for _ in range(300):
        run_random_candidate()
    versions = [record.selection.version for record in records]
    assert versions == sorted(versions)
    assert published_versions == list(range(1, versions[-1] + 1))
    assert len({record.lease.directory_id for record in records}) == 3


def test_directory_id_survives_a_loss_of_the_state_and_differs_for_a_copy(tmp_path):
    original = tmp_path / "state"
    original.mkdir()
    directory_id = get_directory_id(original)
    original.rename(tmp_path / "lost")  # Unlike a deletion, this prevents reuse of the inode.
    original.mkdir()
    assert get_directory_id(original) == directory_id
    for copy_path in (tmp_path / "copy", tmp_path / "volume" / "state"):
        assert get_directory_id(shutil.copytree(original, copy_path)) != directory_id
