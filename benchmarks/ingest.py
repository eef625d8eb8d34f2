"""Measure the records per second that `sigsift run` reads from Kafka, against two baselines.

The river baseline feeds SelectKBest, which only correlates raw values, from confluent-kafka and
orjson. The decode-only baseline polls and decodes. The daemon has its default config. All three
read the same topic from its start, and are timed from their first batch.
"""

import argparse
import gc
import struct
import time
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import kafka
import msgspec
import numpy as np
import orjson
from confluent_kafka import Consumer, TopicPartition
from msgspec.structs import astuple
from river import feature_selection, stats

from benchmarks import record_formats
from benchmarks.arguments import parse_arguments
from benchmarks.daemon_load import (
    create_filled_topic,
    encode_as_json,
    generate_documents,
    measure_daemon,
    warm_up_kernel_cache,
)
from benchmarks.report import print_heading, print_rate_comparison
from sigsift.connectors.kafka.client_factory import KafkaClientFactory
from sigsift.connectors.kafka.fetchers.kafka_python import (
    MAX_PARTITION_FETCH_BYTES,
    MAX_POLL_RECORDS,
)
from testing.broker import provide_kafka
from testing.daemon_harness import DaemonHarness
from testing.schema_registry import serve_registry

BatchDecoder = Callable[[list[bytes]], object]


class JsonCase(NamedTuple):
    """A topic of JSON rows, and each Kafka client's target speedup over the river baseline."""

    signal_count: int
    record_count: int
    kafka_python_target: str
    librdkafka_target: str


JSON_CASES = (
    JsonCase(24, 4_000_000, kafka_python_target="3.5", librdkafka_target="8"),
    JsonCase(200, 1_000_000, kafka_python_target="8", librdkafka_target="10"),
)

FORMAT_ROW_COUNT = 400_000
"""The rows in the Avro and Protobuf topics. Formats with several records a row use fewer."""

DAEMON_GC_THRESHOLD = 100_000
"""The daemon's allocation threshold for a garbage collection, which the baselines also get."""


def measure_river_baseline(harness: DaemonHarness, record_count: int) -> float:
    """Return the records per second that SelectKBest learns from the harness's topic."""
    consumer = Consumer(
        harness.client_settings | {"group.id": "baseline", "fetch.queue.backoff.ms": 10}
    )
    consumer.assign([TopicPartition(harness.topic, partition=0, offset=0)])
    selector = feature_selection.SelectKBest(stats.PearsonCorr(), k=8)
    consumer.consume(1, timeout=30)
    consumed_count = 0
    start_time = time.perf_counter()
    while consumed_count < record_count:
        for message in consumer.consume(1000, timeout=1):
            row = orjson.loads(message.value())
            del row["unit"], row["time"]
            target = row.pop("target")
            selector.learn_one(row, target)
            consumed_count += 1
    elapsed_seconds = time.perf_counter() - start_time
    consumer.close()
    return consumed_count / elapsed_seconds


def measure_decode_baseline(
    harness: DaemonHarness, record_count: int, decode_batch: BatchDecoder
) -> float:
    """Return the records per second that the daemon's client polls and `decode_batch` decodes."""
    consumer = KafkaClientFactory(harness.broker).create_consumer(
        max_poll_records=MAX_POLL_RECORDS, max_partition_fetch_bytes=MAX_PARTITION_FETCH_BYTES
    )
    partition = kafka.TopicPartition(harness.topic, 0)
    consumer.assign([partition])
    consumer.seek(partition, 0)
    consumer.poll(timeout_ms=30_000, max_records=1)
    consumed_count = 0
    start_time = time.perf_counter()
    while consumed_count < record_count:
        records_by_partition = consumer.poll(timeout_ms=1000)
        values = [record.value for record in chain.from_iterable(records_by_partition.values())]
        consumed_count += len(values)
        decode_batch(values)
    elapsed_seconds = time.perf_counter() - start_time
    consumer.close()
    return consumed_count / elapsed_seconds


def create_json_array_decoder(signal_count: int) -> BatchDecoder:
    """Return a function that decodes JSON rows into one array, with a schema known in advance."""
    [row] = generate_documents(signal_count, record_count=1, unit_count=1)
    fields = [(name, float) for name in row if name != "unit"]
    decode_row = msgspec.json.Decoder(msgspec.defstruct("Row", fields)).decode
    pack_row = struct.Struct(f"{len(fields)}d").pack

    def decode_batch(values: list[bytes]) -> np.ndarray:
        packed_rows = [pack_row(*astuple(decode_row(value))) for value in values]
        return np.frombuffer(b"".join(packed_rows))

    return decode_batch


def benchmark_json_rows(broker: str) -> None:
    """Compare the daemon with both baselines on JSON rows, with each Kafka client."""
    for case in JSON_CASES:
        print_heading(f"JSON rows of {case.signal_count} signals, records per second")
        with create_filled_topic(
            broker, encode_as_json(generate_documents(case.signal_count, case.record_count))
        ) as harness:
            # A baseline's rate is constant, so a part of the topic is enough to measure it.
            river_rate = measure_river_baseline(harness, case.record_count // 20)
            decode_batch = create_json_array_decoder(case.signal_count)
            decode_rate = measure_decode_baseline(harness, case.record_count // 4, decode_batch)

            rate = measure_daemon(harness, case.record_count).records_per_second
            print_rate_comparison("against river", rate, river_rate, case.kafka_python_target)
            print_rate_comparison("against decode-only", rate, decode_rate, target="0.65")

            run = measure_daemon(harness, case.record_count, kafka={"client": "librdkafka"})
            label = "with librdkafka, against river"
            print_rate_comparison(label, run.records_per_second, river_rate, case.librdkafka_target)


def benchmark_formats(broker: str) -> None:
    """Compare the daemon with the decode-only baseline on each other input format."""
    print_heading("Records per second, against decode-only with the format's library")
    with serve_registry() as registry, TemporaryDirectory() as directory:
        encoded = record_formats.encode_single_readings(FORMAT_ROW_COUNT // 10)
        _compare_format(broker, "single readings", encoded)
        encoded = record_formats.encode_can_frames(FORMAT_ROW_COUNT // 4, Path(directory))
        _compare_format(broker, "CAN frames", encoded)
        encoded = record_formats.encode_avro(FORMAT_ROW_COUNT, registry.url)
        _compare_format(broker, "Avro", encoded)
        encoded = record_formats.encode_protobuf(FORMAT_ROW_COUNT, Path(directory))
        _compare_format(broker, "Protobuf", encoded)


def _compare_format(broker: str, label: str, encoded: record_formats.EncodedInput) -> None:
    record_count = len(encoded.records)
    with create_filled_topic(broker, encoded.records) as harness:
        # Live records would lengthen the baseline's garbage collections.
        encoded.records.clear()
        decode_rate = measure_decode_baseline(
            harness, record_count // 3, lambda values: list(map(encoded.decode, values))
        )
        run = measure_daemon(
            harness,
            record_count,
            input=encoded.input_section,
            target={"field": encoded.target_field},
        )
    print_rate_comparison(label, run.records_per_second, decode_rate, target="0.5")


def main() -> None:
    """Run the benchmarks that the command line names."""
    benchmarks = {"json": benchmark_json_rows, "formats": benchmark_formats}
    arguments = parse_arguments(argparse.ArgumentParser(description=__doc__), benchmarks)
    gc.set_threshold(DAEMON_GC_THRESHOLD)
    with provide_kafka() as broker:
        warm_up_kernel_cache(broker)
        for name in arguments.names:
            benchmarks[name](broker)


if __name__ == "__main__":
    main()
