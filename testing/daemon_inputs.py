"""Configs, records and window messages for testing the daemon's components without a broker."""

import time

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig, DistributedDaemonConfig
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.records import PlainRecord
from sigsift.connectors.window_codec import encode_window_messages, hash_fingerprint
from sigsift.daemon.roles.partition_processor import PartitionProcessor
from sigsift.daemon.roles.rate_limited_buffer import RateLimitedBuffer
from sigsift.selectors.reader_pipeline import ReaderPipeline
from testing.daemon_harness import to_json_records
from testing.in_memory_connectors import InMemoryRecord

KAFKA_SECTION = {
    "bootstrap_servers": "127.0.0.1:9092",
    "input_topic": "in",
    "selection_topic": "out",
}
"""Makes a config valid. Nothing connects to the address."""

UNLIMITED_BYTES_PER_SECOND = 1e12


def make_daemon_config(**options):
    """Return a config for `--role all` that reads the topic "in"."""
    return load_config(DaemonConfig, None, {"kafka": KAFKA_SECTION, **options})


def make_scaled_config(**options):
    """Return a config for readers and their selector, by default with the target "target"."""
    defaults = {"kafka": KAFKA_SECTION, "target.field": "target"}
    return load_config(DistributedDaemonConfig, None, defaults | options)


def make_partition_records(fleet):
    """Return the rows of a `SyntheticFleet` as the JSON records of one partition of "in"."""
    records = to_json_records(fleet.generate_rows())
    return [InMemoryRecord(value.encode(), offset) for offset, (_, value) in enumerate(records)]


def make_partition_processor(
    config, start_offsets, bytes_per_second=UNLIMITED_BYTES_PER_SECOND, **buffer_options
):
    """Return a processor with its own pipeline, decoder and buffer."""
    return PartitionProcessor(
        pipeline=ReaderPipeline(config),
        decoder=create_decoder(config.input, config.target.column),
        buffer=RateLimitedBuffer(bytes_per_second, time.monotonic, **buffer_options),
        start_offsets=start_offsets,
    )


class SimulatedReader:
    """A reader of one partition, which holds `records`. Its look-back is all before `offset`."""

    def __init__(self, config, records, offset=0, bytes_per_second=UNLIMITED_BYTES_PER_SECOND):
        self.offset = offset
        self._records = records
        self._fingerprint_hash = hash_fingerprint(config.get_state_fingerprint())
        self._processor = make_partition_processor(config, {"in": offset}, bytes_per_second)
        self._processor.add_records(records[:offset])

    def produce_messages(self, record_count):
        """Read up to `record_count` more records, and return their window topic records."""
        start_offset = self.offset
        self.offset = min(start_offset + record_count, len(self._records))
        self._processor.add_records(self._records[start_offset : self.offset])
        windows, stats = self._processor.drain_windows()
        payloads = encode_window_messages(
            windows,
            stats,
            fingerprint_hash=self._fingerprint_hash,
            partition=0,
            start_offsets={"in": start_offset},
            end_offsets={"in": self.offset},
        )
        return [PlainRecord(payload) for payload in payloads]
