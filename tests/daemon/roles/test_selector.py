"""The selector role, on an in-memory broker and a manual clock."""

import pytest

from sigsift.connectors.base import LeasedSelection
from sigsift.connectors.checkpoint.store import read_latest_state
from sigsift.daemon.components import create_components
from sigsift.daemon.roles.selector import SelectorRole
from sigsift.errors import InputError, UnavailableError
from testing.daemon_doubles import DisabledStudyScheduler, ImmediateExecutor, ManualRunner
from testing.daemon_inputs import make_daemon_config
from testing.in_memory_connectors import InMemoryConnectorFactory
from testing.selection_messages import LEASE, make_selection

CHECKPOINT_INTERVAL_SECONDS = 10


@pytest.fixture
def components(tmp_path, clock):
    config = make_daemon_config(state_dir=tmp_path, checkpoint_interval=CHECKPOINT_INTERVAL_SECONDS)
    return create_components(config, clock=clock)


def create_role(components, connectors, election_runner=None):
    return SelectorRole(
        components,
        connectors,
        studies=DisabledStudyScheduler(),
        checkpoint_executor=ImmediateExecutor(),
        election_runner=election_runner or ManualRunner(),
    )


def send_rows(broker, start, count):
    """Send the rows of one unit for `count` consecutive times from `start`."""
    times = range(start, start + count)
    broker.send_records(
        ("u", f'{{"unit": "u", "time": {time}, "a": {time % 7}.5}}') for time in times
    )


@pytest.mark.parametrize("does_broker_return", [False, True])
def test_records_read_just_before_an_outage_are_saved_only_once_their_topic_is_verified(
    does_broker_return, components, memory_broker, clock, tmp_path
):
    role = create_role(components, InMemoryConnectorFactory(memory_broker, components.config))
    send_rows(memory_broker, start=0, count=1)

    def read_until_outage():
        with role.open_connections():
            role.run_once()
            memory_broker.is_available = False
            clock.now += CHECKPOINT_INTERVAL_SECONDS
            role.run_once()

    with role.open_state():
        with pytest.raises(UnavailableError):
            read_until_outage()
        role.run_once_disconnected()
        if does_broker_return:
            memory_broker.is_available = True
            with role.open_connections():
                pass

    checkpoint = read_latest_state(tmp_path)
    assert role.monitor.status.records == 1
    if does_broker_return:
        assert checkpoint["totals"]["records"] == 1
    else:
        assert checkpoint is None


def test_records_of_a_recreated_topic_are_not_saved(components, memory_broker, tmp_path):
    role = create_role(components, InMemoryConnectorFactory(memory_broker, components.config))

    def read_recreated_topic():
        with role.open_state(), role.open_connections():
            memory_broker.delete_topic()
            send_rows(memory_broker, start=0, count=1)
            role.run_once()

    with pytest.raises(InputError, match="recreated"):
        read_recreated_topic()
    assert role.monitor.status.records == 1
    assert read_latest_state(tmp_path) is None


def test_without_a_selection_one_is_computed_whenever_the_window_count_doubles(
    components, memory_broker
):
    window_counts = []

    def record_window_count(input_warnings):
        window_counts.append(components.monitor.status.windows)

    components.service.build_message = record_window_count
    role = create_role(components, InMemoryConnectorFactory(memory_broker, components.config))
    with role.open_state(), role.open_connections():
        for start in range(0, 1000, 100):
            send_rows(memory_broker, start, count=100)
            role.run_once()
    assert window_counts == [100, 300, 700]


class FailingCommitConnectors(InMemoryConnectorFactory):
    """Records the (time, offset) of each commit, and fails the first `failure_count`."""

    def __init__(self, broker, components, failure_count):
        super().__init__(broker, components.config)
        self.commits = []
        self._clock = components.clock
        self._failure_count = failure_count

    def create_source(self, topics, offsets):
        source = super().create_source(topics, offsets)
        source.commit = self._record_commit
        return source

    def _record_commit(self, group, offsets):
        self.commits.append((self._clock(), offsets.offsets["in"][0]))
        return len(self.commits) > self._failure_count


@pytest.fixture
def run_with_failing_commits(components, memory_broker, clock):
    """Return a function that runs seconds 0 to 35, and returns each commit's (second, offset)."""
    components.service.build_message = lambda input_warnings: None  # Publishing is a change too.

    def run(arrival_seconds, failure_count):
        connectors = FailingCommitConnectors(memory_broker, components, failure_count)
        role = create_role(components, connectors)
        clock.now = -CHECKPOINT_INTERVAL_SECONDS  # The first checkpoint is due from second 0.
        with role.open_state():
            clock.now = 0
            with role.open_connections():
                for second in range(36):
                    clock.now = second
                    if second in arrival_seconds:
                        send_rows(memory_broker, start=100 * second, count=100)
                    role.run_once()
        return connectors.commits

    return run


def test_failed_commit_is_retried_on_an_idle_stream_until_it_succeeds(run_with_failing_commits):
    # The idle flush causes a checkpoint at second 11. None precedes the retry at second 21.
    commits = run_with_failing_commits(arrival_seconds={1}, failure_count=2)
    assert commits == [(1, 100), (11, 100), (21, 100)]


def test_commit_that_always_fails_is_retried_once_per_interval_and_at_shutdown(
    run_with_failing_commits,
):
    commits = run_with_failing_commits(arrival_seconds={1, 13, 25}, failure_count=99)
    assert commits == [(1, 100), (11, 100), (21, 200), (31, 300), (35, 300)]


def test_offsets_saved_during_an_outage_are_committed_after_it(
    components, memory_broker, clock, tmp_path
):
    connectors = FailingCommitConnectors(memory_broker, components, failure_count=0)
    role = create_role(components, connectors)
    send_rows(memory_broker, start=0, count=100)

    def run_until_outage():
        with role.open_connections():
            role.run_once()
            memory_broker.is_available = False

    with role.open_state():
        # The second connection verifies the records that the first one read.
        for _ in range(2):
            memory_broker.is_available = True
            with pytest.raises(UnavailableError):
                run_until_outage()
        clock.now = 10
        role.run_once_disconnected()
        assert read_latest_state(tmp_path)["totals"]["records"] == 100
        assert connectors.commits == []

        clock.now = 13
        memory_broker.is_available = True
        with role.open_connections():
            role.run_once()
            assert connectors.commits == [(13, 100)]


@pytest.fixture
def published_records(components, memory_broker):
    """The stream's records on the selection topic, where another daemon has published version 7."""
    config = components.config
    records = memory_broker.selection_records[config.kafka.selection_topic, config.stream]
    records.append(LeasedSelection(make_selection(7), LEASE))
    return records


def test_standby_is_ready_and_checkpoints_but_neither_publishes_nor_commits(
    components, memory_broker, published_records, tmp_path
):
    components.service.build_message = lambda input_warnings: make_selection(8)
    role = create_role(components, InMemoryConnectorFactory(memory_broker, components.config))
    send_rows(memory_broker, start=0, count=100)
    with role.open_state(), role.open_connections():
        role.run_once()
    status = role.monitor.status
    assert (status.standby, status.problem, status.version) == (True, None, 7)
    assert read_latest_state(tmp_path)["totals"]["records"] == 100
    assert {record.selection.version for record in published_records} == {7}
    assert memory_broker.committed == {}


def test_daemon_that_takes_over_reads_its_backlog_before_it_publishes(
    components, memory_broker, published_records, clock, monkeypatch
):
    monkeypatch.setattr("testing.in_memory_connectors.MAX_POLL_BYTES", 1000)
    components.service.build_message = lambda input_warnings: make_selection(8)
    runner = ManualRunner()
    connectors = InMemoryConnectorFactory(memory_broker, components.config)
    role = create_role(components, connectors, runner)
    with role.open_state(), role.open_connections():
        send_rows(memory_broker, start=0, count=300)
        released = LEASE.model_copy(update={"state": "released"})
        published_records.append(LeasedSelection(make_selection(7), released))
        runner.run_once()
        # The input grows faster than it is read, so the lag never reaches 0.
        for second in range(1, 30):
            clock.now = second
            role.run_once()
            if published_records[-1].selection.version == 8:
                break
            send_rows(memory_broker, start=300 * second, count=300)
        assert published_records[-1].selection.version == 8
        assert 300 <= role.monitor.status.records < 350
