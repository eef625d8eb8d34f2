"""What only the Kafka consumers do. test_contracts.py covers what every implementation does."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Producer
from kafka import TopicPartition

from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.kafka.selection_topic import SelectionConsumer
from sigsift.connectors.kafka.timestamp_merger import TimestampMerger
from sigsift.daemon.wiring import KafkaConnectorFactory
from testing.selection_messages import make_message, publish_messages
from testing.source_reading import make_numbered_records, read_numbers
from testing.waiting import wait_until


@pytest.mark.parametrize("client", ["kafka-python", "librdkafka"])
def test_aborted_and_open_transactions_are_not_read(harness, client):
    harness.create_topic()
    harness.write_config(kafka={"client": client})
    producer = Producer(harness.client_settings | {"transactional.id": harness.topic})
    producer.init_transactions(60)

    def produce_in_new_transaction(number):
        producer.begin_transaction()
        producer.produce(harness.topic, str(number))
        producer.flush()

    for number in (0, 2):
        produce_in_new_transaction(number)
        producer.commit_transaction()
        produce_in_new_transaction(number + 1)
        producer.abort_transaction()
    harness.send_records(make_numbered_records([4]))
    produce_in_new_transaction(5)

    connectors = KafkaConnectorFactory(harness.load_daemon_config())
    with closing(connectors.create_source([harness.topic], TopicOffsets())) as source:
        assert read_numbers(source, 3) == [0, 2, 4]
        assert source.poll() == {}
        producer.abort_transaction()
        wait_until(lambda: not source.poll() and source.refresh_metadata() == (0, 0))


def test_merge_pauses_a_partition_whose_large_records_wait_for_another_topic():
    leading = TopicPartition("leading", 0)
    lagging = TopicPartition("lagging", 0)
    record = SimpleNamespace(value=bytes(1 << 20), timestamp=9, offset=0)
    merge = TimestampMerger()
    merge.merge_records({leading: [record] * 4}, [leading, lagging])
    assert merge.get_partitions_to_pause() == set()
    merge.merge_records({leading: [record] * 60}, [leading, lagging])
    assert merge.get_partitions_to_pause() == {leading}


@pytest.mark.parametrize(
    ("stream", "expected_version"), [("trucks", 300), ("fleet", 2), ("vans", None)]
)
def test_current_selection_is_found_at_any_distance_from_the_end(harness, stream, expected_version):
    truck_messages = [make_message(version, "trucks") for version in range(1, 301)]
    publish_messages(harness, make_message(1), make_message(2), *truck_messages, create=True)
    kafka_config = harness.load_daemon_config().kafka
    consumer = SelectionConsumer(kafka_config.client_factory, kafka_config.selection_topic, stream)
    with closing(consumer):
        current = consumer.read_current()
        assert (current.version if current else None) == expected_version
        publish_messages(harness, make_message(400, stream))
        selections = wait_until(lambda: consumer.poll(0.5))
        assert [selection.version for selection in selections] == [400]
