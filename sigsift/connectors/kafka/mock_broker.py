"""Run librdkafka's in-process mock cluster, so that the demo needs no Java or real Kafka."""

import logging
from collections.abc import Iterable

from confluent_kafka import Producer

MOCK_API_VERSION = (2, 3)
"""kafka-python cannot detect the mock broker's version, and connects only with this one."""

MOCK_REQUEST_TIMEOUT_SECONDS = 10
"""The broker is in this process, so only an overloaded machine comes near this timeout."""


class MockBroker:
    """A mock broker with `topics`, which listens at `address` for as long as this object lives.

    It retains about 5 MiB per partition. It has no admin API, but a metadata request for a topic
    creates the topic.
    """

    def __init__(self, *topics: str) -> None:
        silent_logger = logging.Logger("librdkafka", logging.CRITICAL)
        self._producer = Producer({"test.mock.num.brokers": 1, "logger": silent_logger})
        for topic in topics:
            metadata = self._producer.list_topics(topic, timeout=MOCK_REQUEST_TIMEOUT_SECONDS)
        [broker] = metadata.brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def send_records(self, topic: str, records: Iterable[tuple[bytes, bytes]]) -> None:
        """Produce (key, value) records to `topic`, and wait for their delivery."""
        for key, value in records:
            self._producer.produce(topic, value, key)
        self._producer.flush(MOCK_REQUEST_TIMEOUT_SECONDS)
