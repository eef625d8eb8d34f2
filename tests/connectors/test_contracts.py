"""The contracts of `sigsift.connectors.base`, on Kafka with both clients and in memory."""

from contextlib import closing

import pytest

from sigsift.connectors.base import TopicOffsets, TopicReplacedError
from sigsift.daemon.wiring import KafkaConnectorFactory
from sigsift.errors import UnavailableError
from testing.daemon_inputs import make_daemon_config
from testing.in_memory_connectors import InMemoryBroker, InMemoryConnectorFactory
from testing.selection_messages import LEASE, make_selection
from testing.source_reading import make_numbered_records, read_numbers
from testing.waiting import wait_until

# `kafka.client` affects only the source.
with_one_kafka_client = pytest.mark.parametrize("implementation", ["kafka-python", "memory"])


@pytest.fixture(params=["kafka-python", "librdkafka", "memory"])
def implementation(request):
    return request.param


@pytest.fixture
def cluster(implementation, request):
    """An `InMemoryBroker` or a `DaemonHarness`, with an empty input topic."""
    cluster = InMemoryBroker() if implementation == "memory" else request.getfixturevalue("harness")
    cluster.create_topic()
    return cluster


@pytest.fixture
def config(implementation, cluster):
    if implementation == "memory":
        return make_daemon_config(stream="fleet")
    cluster.write_config(kafka={"client": implementation})
    return cluster.load_daemon_config()


@pytest.fixture
def connectors(implementation, cluster, config):
    if implementation == "memory":
        return InMemoryConnectorFactory(cluster, config)
    return KafkaConnectorFactory(config)


@pytest.fixture
def open_source(cluster, connectors):
    """A function that opens a source of the input topic, as a context manager."""

    def open_input(offsets, **options):
        return closing(connectors.create_source([cluster.topic], offsets, **options))

    return open_input


def wait_for_committed_offsets(member):
    """Wait until `member` has partitions, and return their offsets by topic and partition."""

    def poll_assignment():
        should_wait = True
        member.poll_for_rebalance(should_wait)
        return member.get_assignment()

    _, committed = wait_until(poll_assignment)
    return committed.offsets


def test_records_that_were_polled_and_not_acknowledged_are_read_again(cluster, open_source):
    offsets = TopicOffsets()
    cluster.send_records(make_numbered_records([0, 1]))
    with open_source(offsets) as source:
        assert read_numbers(source, 2) == [0, 1]
        cluster.send_records([("key", "2", 1234)])
        [record] = wait_until(source.poll)[0]
        assert (record.key, record.timestamp, record.offset) == (b"key", 1234, 2)
        assert record.topic == cluster.topic
    with open_source(offsets) as source:
        assert source.refresh_metadata() == (1, 0)
        assert read_numbers(source, 1) == [2]


def test_expired_records_are_counted_unless_they_are_only_in_the_look_back(cluster, open_source):
    cluster.send_records(make_numbered_records(range(10)))
    cluster.delete_records(before_offset=6)
    with open_source(TopicOffsets(offsets={cluster.topic: {0: 2}})) as source:
        assert source.refresh_metadata() == (4, 4)
        assert read_numbers(source, 4) == [6, 7, 8, 9]
    offsets = TopicOffsets(offsets={cluster.topic: {0: 8}})
    with open_source(offsets, partitions={0}, look_back_count=5) as source:
        assert source.refresh_metadata() == (4, 0)
        assert read_numbers(source, 4) == [6, 7, 8, 9]


@pytest.mark.soak
def test_new_partitions_are_read_from_their_start(cluster, open_source):
    cluster.send_records(make_numbered_records([0]))
    with open_source(TopicOffsets()) as source:
        assert read_numbers(source, 1) == [0]
        cluster.increase_partition_count(3)
        cluster.send_records(make_numbered_records(range(1, 20)))
        assert sorted(read_numbers(source, 19)) == list(range(1, 20))


def test_records_that_expire_during_reading_fail_the_source_and_are_counted_by_the_next(
    cluster, open_source
):
    offsets = TopicOffsets()
    cluster.send_records([("key", b"1".rjust(900_000))] * 40)  # More than a client prefetches.
    with open_source(offsets) as source:
        read_count = len(read_numbers(source, 1))
        cluster.delete_records(before_offset=39)
        with pytest.raises(UnavailableError, match="no longer has"):
            read_numbers(source, 40 - read_count)
    expired_count = 39 - offsets.offsets[cluster.topic][0]
    with open_source(offsets) as source:
        assert source.refresh_metadata() == (1, expired_count)


def test_two_topics_are_merged_by_timestamp(cluster, connectors):
    other_topic = f"{cluster.topic}.other"
    cluster.create_topic(other_topic)
    for topic, start in ((cluster.topic, 1), (other_topic, 2)):
        numbers = range(start, 40_000, 2)
        cluster.send_records([("key", str(number), number) for number in numbers], topic)
    source = connectors.create_source([cluster.topic, other_topic], TopicOffsets())
    with closing(source):
        assert read_numbers(source, 39_999) == list(range(1, 40_000))


@with_one_kafka_client
def test_recreated_topic_fails_verification_and_cannot_be_opened(cluster, open_source):
    offsets = TopicOffsets()
    with open_source(offsets) as source:
        source.verify_topics()
        cluster.delete_topic()
        cluster.send_records(make_numbered_records([0]))
        with pytest.raises(TopicReplacedError):
            source.verify_topics()
    with pytest.raises(TopicReplacedError):
        open_source(offsets)


@with_one_kafka_client
def test_offsets_committed_by_a_source_are_those_of_its_group(
    cluster, config, connectors, open_source
):
    offsets = TopicOffsets()
    cluster.send_records(make_numbered_records([0, 1]))
    with open_source(offsets) as source:
        read_numbers(source, 2)
        wait_until(lambda: source.commit(config.group, offsets))
    with closing(connectors.join_group()) as member:
        assert wait_for_committed_offsets(member) == {cluster.topic: {0: 2}}


@with_one_kafka_client
def test_offset_committed_for_a_deleted_topic_is_not_used_for_its_successor(cluster, connectors):
    with closing(connectors.join_group()) as member:
        assert wait_for_committed_offsets(member) == {}
        assert member.commit({0: {cluster.topic: 7}})
        assert wait_for_committed_offsets(member) == {cluster.topic: {0: 7}}
        cluster.delete_topic()
        cluster.send_records(make_numbered_records([0]))
        assert member.commit({0: {cluster.topic: 9}})
        assert wait_for_committed_offsets(member) == {}


@with_one_kafka_client
def test_latest_selection_is_the_same_object_until_another_is_appended(connectors):
    with closing(connectors.open_selection_log()) as selection_log:
        assert selection_log.read_latest() is None
        for version in (1, 2):
            selection_log.append_if_unchanged(make_selection(version), LEASE)
            latest = selection_log.read_latest()
            assert latest == (make_selection(version), LEASE)
            assert selection_log.read_latest() is latest
    with closing(connectors.open_selection_log()) as selection_log:
        assert selection_log.read_latest() == latest


# Kafka remembers the last five sequence numbers, and rejects an older one with another error.
@with_one_kafka_client
@pytest.mark.parametrize(("read_count", "unread_count"), [(0, 1), (0, 8), (2, 1), (2, 8)])
def test_append_after_an_unread_record_stores_nothing(connectors, read_count, unread_count):
    with (
        closing(connectors.open_selection_log()) as active_log,
        closing(connectors.open_selection_log()) as stale_log,
    ):
        for index in range(read_count + unread_count):
            if index == read_count:
                stale_log.read_latest()
            active_log.read_latest()
            active_log.append_if_unchanged(make_selection(index + 1), LEASE)
        stale_log.append_if_unchanged(make_selection(99), LEASE)
        assert stale_log.read_latest().selection.version == read_count + unread_count
        stale_log.append_if_unchanged(make_selection(100), LEASE)
        assert active_log.read_latest().selection.version == 100


@with_one_kafka_client
def test_window_messages_are_stored_in_order_and_keyed_by_input_partition(
    cluster, config, connectors
):
    with closing(connectors.create_window_sink()) as sink:
        sink.send_messages(iter([(0, b"first"), (5, b"second"), (0, b"third")]))
    expected = [(b"0", b"first"), (b"5", b"second"), (b"0", b"third")]
    assert cluster.read_messages(config.window_topic) == expected
