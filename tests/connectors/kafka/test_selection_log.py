"""The conditional append on Kafka, when the topic has other writers or loses records."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from kafka import errors

from sigsift.connectors.kafka.selection_log import KafkaSelectionLog
from sigsift.connectors.kafka.sequenced_producer import SequencedProducer
from sigsift.errors import UnavailableError
from testing.selection_messages import (
    LEASE,
    add_future_fields,
    make_message,
    make_selection,
    publish_messages,
)
from testing.waiting import wait_until


@pytest.fixture
def topic(harness):
    """The selection topic, which exists and is not compacted."""
    name = f"{harness.topic}.selection"
    harness.create_topic(name)
    return name


@pytest.fixture
def open_log(harness, topic):
    """A function that returns a log which has read the topic, and is closed after the test."""
    client_factory = harness.load_daemon_config().kafka.client_factory
    with ExitStack() as stack:

        def open_stream(stream="fleet"):
            selection_log = KafkaSelectionLog(client_factory, topic, stream)
            stack.enter_context(closing(selection_log))
            selection_log.read_latest()
            return selection_log

        yield open_stream


def append_versions(selection_log, *versions, stream="fleet"):
    for version in versions:
        selection_log.read_latest()
        selection_log.append_if_unchanged(make_selection(version, stream), LEASE)


def read_versions(harness):
    return [selection["version"] for _, selection in harness.read_published()]


def test_concurrent_writers_store_each_version_once(harness, open_log):
    def append_until_version_30(selection_log):
        while True:
            latest = selection_log.read_latest()
            version = latest.selection.version if latest else 0
            if version >= 30:
                return
            selection_log.append_if_unchanged(make_selection(version + 1), LEASE)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(append_until_version_30, [open_log() for _ in range(3)]))
    assert read_versions(harness) == list(range(1, 31))


def test_streams_on_one_topic_are_independent(harness, open_log):
    fleet_log = open_log()
    append_versions(open_log("trucks"), 7, 8, stream="trucks")
    fleet_log.append_if_unchanged(make_selection(1), LEASE)
    assert read_versions(harness) == [7, 8, 1]
    assert fleet_log.read_latest().selection == make_selection(1)


def test_append_follows_a_record_without_a_lease_and_still_fences(harness, open_log):
    selection_log = open_log()
    for version in (1, 3, 5):
        append_versions(selection_log, version)
        publish_messages(harness, make_message(version + 1))
    stale_log = open_log()
    assert stale_log.read_latest() == (make_selection(6), None)
    append_versions(selection_log, 7)
    stale_log.append_if_unchanged(make_selection(99), LEASE)
    assert read_versions(harness) == [1, 2, 3, 4, 5, 6, 7]


def test_append_succeeds_after_all_records_are_deleted(harness, topic, open_log):
    append_versions(open_log(), 1, 2)
    [future] = harness.admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    future.result()
    selection_log = open_log()
    assert selection_log.read_latest() is None
    append_versions(selection_log, 3)
    assert selection_log.read_latest().selection.version == 3


def test_recreated_topic_is_an_outage(harness, topic, open_log):
    selection_log = open_log()
    append_versions(selection_log, 1, 2)
    harness.admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in harness.admin.list_topics().topics)
    harness.create_topic(topic)
    with pytest.raises(UnavailableError):
        selection_log.read_latest()


def test_stream_stays_in_its_partition_when_partitions_are_added(harness, topic, open_log):
    append_versions(open_log(), 1)
    harness.admin.create_partitions([NewPartitions(topic, 7)])[topic].result()
    wait_until(lambda: len(harness.admin.list_topics().topics[topic].partitions) == 7)
    append_versions(open_log(), 2)
    assert read_versions(harness) == [1, 2]


def test_repeated_selection_keeps_the_fields_of_a_later_release(harness, topic, open_log):
    message = add_future_fields(make_message(1))
    publish_messages(harness, message)
    selection_log = open_log()
    selection_log.append_if_unchanged(selection_log.read_latest().selection, LEASE)
    assert harness.read_messages(topic) == [(b"fleet", json.dumps(message).encode())] * 2


def test_broker_that_rejects_the_producer_id_gets_records_without_one(
    harness, open_log, monkeypatch, caplog
):
    send_batch = SequencedProducer._send_batch
    producer_id_bytes = slice(43, 51)  # In a record batch of message format 2.

    def reject_any_producer_id(producer, partition, batch):
        if int.from_bytes(batch[producer_id_bytes], signed=True) != -1:
            raise errors.UnknownProducerIdError
        return send_batch(producer, partition, batch)

    monkeypatch.setattr(SequencedProducer, "_send_batch", reject_any_producer_id)
    append_versions(open_log(), 1, 2)
    assert read_versions(harness) == [1, 2]
    assert caplog.text.count("cannot fence") == 1
