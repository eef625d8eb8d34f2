"""`--role reader`: build windows from some input partitions, and produce them for the selector."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext

from sigsift.config.schema import DaemonConfig
from sigsift.connectors.base import (
    ConnectorFactory,
    GroupMember,
    RecordSource,
    TopicOffsets,
    TopicReplacedError,
    WindowSink,
)
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.window_codec import encode_window_messages, hash_fingerprint
from sigsift.daemon.monitoring.ingest_monitor import IngestMonitor
from sigsift.daemon.roles.idle_detector import IdleDetector
from sigsift.daemon.roles.partition_processor import PartitionProcessor
from sigsift.daemon.roles.rate_limited_buffer import RateLimitedBuffer
from sigsift.daemon.timer import Clock, Timer
from sigsift.errors import UnavailableError
from sigsift.report.page import SelectionPage
from sigsift.selectors.reader_pipeline import ReaderPipeline

log = logging.getLogger(__name__)

PRODUCE_INTERVAL_SECONDS = 1.0
"""A longer interval gives fewer, larger messages. A shorter one loses fewer records in a crash."""

MAX_SEQUENCES_PER_SECOND = 100
"""For all readers together. With more partitions, each produces less often, which bounds the
selector's per-message work."""

MAX_BUFFERED_BYTES = 128 << 20
"""Bounds the memory for windows while a backlog is read: above it, they are produced early."""


class ReaderRole:
    """Implements `Role` without a checkpoint: the consumer group stores its offsets."""

    # Set by `open_connections`.
    _sink: WindowSink
    _group: GroupMember

    def __init__(
        self, config: DaemonConfig, connectors: ConnectorFactory, clock: Clock = time.monotonic
    ) -> None:
        self.monitor = IngestMonitor(config.stream, "reader", clock)
        self.page = SelectionPage(selects=False)
        self._config = config
        self._connectors = connectors
        self._clock = clock
        self._decoder = create_decoder(config.input, config.target.column)
        self._fingerprint_hash = hash_fingerprint(config.get_state_fingerprint())
        self._produce_timer = Timer(PRODUCE_INTERVAL_SECONDS, clock)
        self._idle_detector = IdleDetector(clock)
        self._source: RecordSource | None = None
        """None while no partition is assigned."""
        self._offsets = TopicOffsets()
        self._processors: dict[int, PartitionProcessor] = {}
        self._total_partition_count = 1

    def get_selection(self) -> None:
        """Return None, because a reader does not select."""

    def open_state(self) -> AbstractContextManager[None]:
        """Do nothing, because a reader has no local state."""
        return nullcontext()

    @contextmanager
    def open_connections(self) -> Iterator[None]:
        """Join the group. On a clean exit, produce the buffered windows before leaving it."""
        try:
            with (
                closing(self._connectors.create_window_sink()) as self._sink,
                closing(self._connectors.join_group()) as self._group,
            ):
                yield
                self._produce_windows()
        except TopicReplacedError as error:
            # No local state depends on the old topic, so reconnecting is enough.
            raise UnavailableError("The input topic was recreated or truncated.") from error
        finally:
            self._release_partitions()

    def run_once(self) -> None:
        """Poll once. When it is due, produce the buffered windows and follow any rebalance."""
        if self._source:
            self._read_records(self._source)
        buffered_bytes = sum(processor.nbytes for processor in self._processors.values())
        if self._produce_timer.is_due or buffered_bytes > MAX_BUFFERED_BYTES or not self._source:
            self._produce_windows()
            self._update_assignment()
            min_seconds = self._total_partition_count / MAX_SEQUENCES_PER_SECOND
            self._produce_timer.reset(min_seconds)

    def run_once_disconnected(self) -> None:
        """Do nothing: records whose windows were not produced will be read again."""

    def _read_records(self, source: RecordSource) -> None:
        self.monitor.refresh_lag_if_due(source)
        records_by_partition = source.poll()
        if not records_by_partition:
            self._flush_if_idle()
            return
        try:
            for partition, records in records_by_partition.items():
                self._processors[partition].add_records(records)
        except UnavailableError as error:
            # The schema registry is unavailable. Stay in the group, because leaving it would stall
            # the other readers, and read again from the committed offsets.
            self.monitor.report_outage(str(error))
            self._release_partitions()
            return
        source.acknowledge()
        self.monitor.report_input_readable()
        self._idle_detector.reset(self._config.input.step)

    def _flush_if_idle(self) -> None:
        if not self._idle_detector.detect_idle_start(self.monitor.status.lag):
            return
        self._produce_windows()  # This leaves no processors if the partitions were revoked.
        for processor in self._processors.values():
            processor.flush()

    def _produce_windows(self) -> None:
        """Run the reader's commit protocol for the partitions that have anything to report.

        After a crash between steps 1 and 2, the next owner produces the same range again, and the
        selector skips it.
        """
        processors = {
            partition: processor
            for partition, processor in self._processors.items()
            if not processor.is_empty
        }
        if not processors:
            return

        # 1. Produce the windows, and wait until the broker has stored them.
        self._sink.send_messages(
            (partition, payload)
            for partition, processor in processors.items()
            for payload in self._drain_partition(partition, processor)
        )
        self._report_stream_size()

        # 2. Commit the end of each produced range.
        is_committed = self._group.commit(
            {partition: processor.start_offsets for partition, processor in processors.items()}
        )

        # 3. A rejected commit means that the partitions have a new owner.
        if not is_committed:
            self._release_partitions()

    def _drain_partition(self, partition: int, processor: PartitionProcessor) -> Iterator[bytes]:
        """Return the messages for the buffered range, and move `start_offsets` to its end."""
        windows, stats = processor.drain_windows()
        self.monitor.count_reader_stats(stats)
        self.monitor.add_to_total("windows", len(windows))
        start_offsets = processor.start_offsets
        read_offsets = self._offsets.get_partition_offsets(partition)
        # During the look-back, the read offset is still before the start offset.
        end_offsets = {
            topic: max(offset, read_offsets[topic]) for topic, offset in start_offsets.items()
        }
        processor.start_offsets = end_offsets
        return encode_window_messages(
            windows,
            stats,
            fingerprint_hash=self._fingerprint_hash,
            partition=partition,
            start_offsets=self._offsets.key_by_topic_id(start_offsets),
            end_offsets=self._offsets.key_by_topic_id(end_offsets),
        )

    def _report_stream_size(self) -> None:
        all_stats = [processor.pipeline.get_stats() for processor in self._processors.values()]
        unit_count = sum(stats.unit_count for stats in all_stats)
        signal_names = set().union(*(stats.signals for stats in all_stats))
        self.monitor.set_stream_size(unit_count, len(signal_names), all_stats[0].step)

    def _update_assignment(self) -> None:
        should_wait = self._source is None  # Without a source, nothing else paces the run loop.
        if self._group.poll_for_rebalance(should_wait):
            self._release_partitions()
        if self._source:
            return
        assignment = self._group.get_assignment()
        if assignment:
            partitions, committed_offsets = assignment
            self._assign_partitions(partitions, committed_offsets)
        else:
            self.monitor.set_lag(0)

    def _assign_partitions(self, partitions: set[int], committed_offsets: TopicOffsets) -> None:
        config = self._config
        log.info("Reading partitions %s.", sorted(partitions))
        self._offsets = committed_offsets
        self._source = self._connectors.create_source(
            config.kafka.input_topics, self._offsets, partitions, config.scale.look_back
        )
        self.monitor.refresh_lag(self._source)  # This fills in the offsets of new partitions.
        self._total_partition_count = self._source.partition_count
        bytes_per_second = config.scale.window_rate / self._total_partition_count
        self._processors = {
            partition: PartitionProcessor(
                pipeline=ReaderPipeline(config, len(partitions)),
                decoder=self._decoder,
                buffer=RateLimitedBuffer(bytes_per_second, self._clock),
                start_offsets=self._offsets.get_partition_offsets(partition),
            )
            for partition in partitions
        }

    def _release_partitions(self) -> None:
        if self._source:
            self._source.close()
        self._source = None
        self._processors = {}
        status = self.monitor.status
        self.monitor.set_stream_size(unit_count=0, signal_count=status.signals, step=status.step)
