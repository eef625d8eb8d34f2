"""Turn the records of one input partition into windows, in a reader."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sigsift.batches import WindowBatch
from sigsift.connectors.base import SourceRecord
from sigsift.connectors.formats import Decoder
from sigsift.connectors.window_codec import ReaderStats
from sigsift.daemon.roles.rate_limited_buffer import RateLimitedBuffer
from sigsift.selectors.reader_pipeline import ReaderPipeline


class PartitionProcessor:
    """Builds one partition's windows, and buffers them until the reader produces them.

    Records before `start_offsets` are the look-back. Their windows have been produced already, so
    they only restore each unit's recent steps.
    """

    def __init__(
        self,
        pipeline: ReaderPipeline,
        decoder: Decoder,
        buffer: RateLimitedBuffer,
        start_offsets: dict[str, int],
    ) -> None:
        self.pipeline = pipeline
        self.start_offsets = start_offsets
        """The first offset in each topic whose windows have not been produced."""
        self._decoder = decoder
        self._buffer = buffer
        self._is_in_look_back = True
        self._reset_counts()

    @property
    def is_empty(self) -> bool:
        """Whether there is no record to report and no window to produce."""
        return not self._record_count and not self.nbytes

    @property
    def nbytes(self) -> int:
        """The size of the buffered windows."""
        return self._buffer.nbytes

    def add_records(self, records: Sequence[SourceRecord]) -> None:
        """Buffer the windows that `records` complete. The decoder may raise `UnavailableError`."""
        if self._is_in_look_back:
            records = self._consume_look_back(records)
        elif len(self.start_offsets) > 1:  # One topic's look-back may end later than another's.
            records = self._filter_new_records(records)
        for rows in self._decoder.decode_batches(records):
            self._buffer.add_windows(self.pipeline.add_rows(rows))
            self._rejected += rows.rejected
            self._ignored += rows.ignored
        self._record_count += len(records)

    def flush(self) -> None:
        """Stop waiting for late readings, and buffer the windows that this completes.

        Commit all consumed records first, or the partition's next owner could produce them too.
        """
        if not self._is_in_look_back:
            self._buffer.add_windows(self.pipeline.flush())

    def drain_windows(self) -> tuple[WindowBatch, ReaderStats]:
        """Return the windows and stats since the last call, downsampled to the buffer's rate."""
        windows, downsampled_count = self._buffer.drain_windows()
        label_codes = set(windows.targets.tolist())
        label_names = self.pipeline.label_names
        pipeline_stats = self.pipeline.get_stats()
        stats = ReaderStats(
            record_count=self._record_count,
            rejected_by_reason=dict(self._rejected),
            ignored_by_reason=dict(self._ignored),
            downsampled_count=downsampled_count,
            unit_count=pipeline_stats.unit_count,
            signal_names=list(pipeline_stats.signals),
            warnings=[*self._decoder.get_warnings(), *self.pipeline.get_warnings()],
            label_names=[(code, name) for code, name in label_names.items() if code in label_codes],
        )
        self._reset_counts()
        return windows, stats

    def _reset_counts(self) -> None:
        self._record_count = 0
        self._rejected = Counter[str]()
        self._ignored = Counter[str]()

    def _consume_look_back(self, records: Sequence[SourceRecord]) -> list[SourceRecord]:
        """Add the look-back records to the pipeline, and return the other records."""
        look_back = [
            record for record in records if record.offset < self.start_offsets[record.topic]
        ]
        if look_back:
            for rows in self._decoder.decode_batches(look_back):
                _discard_windows(self.pipeline.add_rows(rows))
        new_records = self._filter_new_records(records)
        if new_records:
            # The previous owner may have flushed and produced the steps that are still open.
            _discard_windows(self.pipeline.flush())
            self._is_in_look_back = False
        return new_records

    def _filter_new_records(self, records: Sequence[SourceRecord]) -> list[SourceRecord]:
        return [record for record in records if record.offset >= self.start_offsets[record.topic]]


def _discard_windows(batches: Iterable[WindowBatch]) -> None:
    """Exhaust `batches`, because the pipeline consumes its input only as they are iterated."""
    for _ in batches:
        pass
