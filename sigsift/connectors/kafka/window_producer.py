"""Produce a reader's encoded windows to the window topic."""

from collections.abc import Iterable

from sigsift.connectors.kafka.client_factory import REQUEST_TIMEOUT_MS, KafkaClientFactory
from sigsift.connectors.kafka.kafka_python_patches import force_close_producer

MAX_WINDOW_MESSAGE_BYTES = 32 << 20
"""Fits one window of the maximum length with the maximum number of signals."""

RETENTION_BYTES = 8 << 30
"""Per partition. It trades the broker's disk space against how long the selector may be down."""

_TOPIC_CONFIGS = {"retention.bytes": RETENTION_BYTES, "max.message.bytes": MAX_WINDOW_MESSAGE_BYTES}


class WindowProducer:
    """Writes to the window topic, which it creates if necessary.

    Any method may raise `UnavailableError`.
    """

    def __init__(self, cluster: KafkaClientFactory, topic: str) -> None:
        self._client_factory = cluster
        self._topic = topic
        cluster.ensure_topic(topic, compacted=False, configs=_TOPIC_CONFIGS)
        with cluster.translate_errors(topic):
            self._producer = cluster.create_producer(
                compression_type="zstd",
                max_request_size=MAX_WINDOW_MESSAGE_BYTES,
                max_block_ms=REQUEST_TIMEOUT_MS,
            )

    def send_messages(self, messages: Iterable[tuple[int, bytes]]) -> None:
        """Produce (input partition, message) pairs, and return once all are acknowledged.

        The input partition is the key, so the messages of one input partition stay in order.
        """
        with self._client_factory.translate_errors(self._topic):
            futures = [
                self._producer.send(self._topic, value=message, key=str(partition).encode())
                for partition, message in messages
            ]
            for future in futures:
                future.get(REQUEST_TIMEOUT_MS / 1000)

    def close(self) -> None:
        """Close the producer without waiting for unacknowledged messages."""
        force_close_producer(self._producer)
