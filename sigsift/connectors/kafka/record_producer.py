"""Produce input records to a topic, for the `replay` and `simulate` commands."""

from collections.abc import Iterable, Sequence
from typing import Any

from sigsift.connectors.kafka.client_factory import KafkaClientFactory
from sigsift.connectors.kafka.kafka_python_patches import force_close_producer

PRODUCER_BATCH_BYTES = 512 << 10
"""Large for throughput and compression, but below the broker's default limit of about 1 MiB."""

PRODUCER_LINGER_MS = 20
"""The wait for a producer batch to fill. It trades a little latency for fewer requests."""


def produce_records(
    client_factory: KafkaClientFactory,
    topic: str,
    batches: Iterable[Sequence[tuple[bytes, bytes]]],
) -> int:
    """Produce batches of (key, value) records, and return their count once all are acknowledged.

    It creates `topic` if necessary. One batch is in flight while the next is queued, so memory is
    bounded for any input.
    """
    client_factory.ensure_topic(topic, compacted=False)
    with client_factory.translate_errors(topic):
        producer = client_factory.create_producer(
            compression_type="lz4", batch_size=PRODUCER_BATCH_BYTES, linger_ms=PRODUCER_LINGER_MS
        )
        record_count = 0
        in_flight: list[Any] = []
        try:
            for batch in batches:
                queued = [producer.send(topic, value, key) for key, value in batch]
                _wait_for_delivery(in_flight)
                in_flight = queued
                record_count += len(batch)
            _wait_for_delivery(in_flight)
        finally:
            force_close_producer(producer)
    return record_count


def _wait_for_delivery(futures: Iterable[Any]) -> None:
    for future in futures:
        future.get()
