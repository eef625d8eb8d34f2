"""Feed the pipeline from input records (`--role all`) or readers' windows (`--role selector`)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import msgspec

from sigsift.batches import StateDict
from sigsift.config.schema import DaemonConfig
from sigsift.connectors.formats import Record, create_decoder
from sigsift.connectors.window_codec import (
    OffsetDeduplicator,
    ReaderStats,
    WindowMessage,
    hash_fingerprint,
)
from sigsift.daemon.monitoring.ingest_monitor import IngestMonitor
from sigsift.selectors.pipeline import SelectionPipeline


class Intake(Protocol):
    """Decodes the records of `topics`, adds them to a pipeline, and counts them in a monitor."""

    topics: list[str]

    @property
    def unit_count(self) -> int:
        """The count of units being tracked."""

    def add_records(self, records: Sequence[Record]) -> None:
        """Add `records` to the pipeline. Invalid records are counted and skipped.

        It raises `UnavailableError`, with nothing counted, if a schema registry is unavailable.
        """

    def get_warnings(self) -> list[str]:
        """Return warnings about the input, for the selection message."""

    def state_dict(self) -> StateDict:
        """Return the intake's own state, without the pipeline's."""

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state that `state_dict` returned."""


class RecordIntake(Intake):
    """Decodes the input topics into rows."""

    def __init__(
        self, config: DaemonConfig, pipeline: SelectionPipeline, monitor: IngestMonitor
    ) -> None:
        self.topics = config.kafka.input_topics
        self._pipeline = pipeline
        self._monitor = monitor
        self._decoder = create_decoder(config.input, config.target.column)

    @property
    def unit_count(self) -> int:
        return self._pipeline.get_stats().unit_count

    def add_records(self, records: Sequence[Record]) -> None:
        rejected = Counter[str]()
        ignored = Counter[str]()
        with report_pipeline_changes(self._pipeline, self, self._monitor):
            for rows in self._decoder.decode_batches(records):
                self._pipeline.add_rows(rows)
                rejected += rows.rejected
                ignored += rows.ignored
        self._monitor.count_records(len(records), rejected, ignored)

    def get_warnings(self) -> list[str]:
        return self._decoder.get_warnings()

    def state_dict(self) -> StateDict:
        return self._decoder.state_dict()

    def load_state_dict(self, state: StateDict) -> None:
        self._decoder.load_state_dict(state)


class WindowIntake(Intake):
    """Decodes the window topic, and skips the messages that may repeat a window."""

    def __init__(
        self, config: DaemonConfig, pipeline: SelectionPipeline, monitor: IngestMonitor
    ) -> None:
        self.topics = [config.window_topic]
        self._pipeline = pipeline
        self._monitor = monitor
        self._fingerprint_hash = hash_fingerprint(config.get_state_fingerprint())
        self._deduplicator = OffsetDeduplicator()
        self._stats_by_partition: dict[int, ReaderStats] = {}
        """The latest stats of each input partition."""

    @property
    def unit_count(self) -> int:
        return sum(stats.unit_count for stats in self._stats_by_partition.values())

    def add_records(self, records: Sequence[Record]) -> None:
        for record in records:
            message = WindowMessage.decode(record.value)
            if message is None:
                self._monitor.count_records(1, rejected={"not_windows": 1}, ignored={})
            elif message.fingerprint_hash != self._fingerprint_hash:
                self._monitor.count_records(1, rejected={"other_config": 1}, ignored={})
            else:
                self._add_message(message)

    def get_warnings(self) -> list[str]:
        latest_stats = self._stats_by_partition.values()
        return sorted({warning for stats in latest_stats for warning in stats.warnings})

    def state_dict(self) -> StateDict:
        return {
            "deduplicator": msgspec.to_builtins(self._deduplicator, str_keys=True),
            "reader_stats": msgspec.to_builtins(self._stats_by_partition, str_keys=True),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._deduplicator = msgspec.convert(
            state["deduplicator"], OffsetDeduplicator, str_keys=True
        )
        self._stats_by_partition = msgspec.convert(
            state["reader_stats"], dict[int, ReaderStats], str_keys=True
        )

    def _add_message(self, message: WindowMessage) -> None:
        lost_count = self._deduplicator.register_message(message)
        if lost_count is None:
            self._monitor.add_to_total("repeated", len(message.windows))
            return
        self._monitor.add_to_total("lost", lost_count)

        stats = message.stats
        if stats:
            self._stats_by_partition[message.partition] = stats
        signal_names = stats.signal_names if stats else []
        label_names = dict(stats.label_names) if stats else {}
        with report_pipeline_changes(self._pipeline, self, self._monitor):
            self._pipeline.add_windows(message.windows, signal_names, label_names)
        if stats:
            self._monitor.count_reader_stats(stats)


@contextmanager
def report_pipeline_changes(
    pipeline: SelectionPipeline, intake: Intake, monitor: IngestMonitor
) -> Iterator[None]:
    """Add to `monitor` what `pipeline` counts during the block, and update the stream's size."""
    before = pipeline.get_stats()
    yield
    after = pipeline.get_stats()
    monitor.add_to_total("windows", after.window_count - before.window_count)
    monitor.metrics.drifts.inc(after.drift_count - before.drift_count)
    monitor.metrics.resent_rows.inc(after.resent_row_count - before.resent_row_count)
    monitor.set_stream_size(intake.unit_count, len(after.signals), after.step)
