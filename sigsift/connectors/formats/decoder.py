"""Parse records into documents in bounded batches. Subclasses extract the columns."""

import sys
from abc import ABC, abstractmethod
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import attrgetter, length_hint
from typing import Any

import numpy as np

from sigsift.batches import RowBatch, StateDict
from sigsift.connectors.cells import Cell
from sigsift.connectors.formats.config import RECORD_KEY, RECORD_TIMESTAMP, InputFormatConfig
from sigsift.connectors.formats.confluent_framing import HEADER_BYTES
from sigsift.connectors.formats.documents import Row, extract_rows
from sigsift.connectors.formats.records import PayloadParser, Record, RejectedError, RejectionReason
from sigsift.connectors.formats.row_builder import RowBuilder, TimeColumn, UnitColumn
from sigsift.connectors.formats.type_inference import FieldTypeInference
from sigsift.connectors.formats.value_filter import InvalidValueFilter
from sigsift.limits import MAX_RECORD_BYTES, MAX_TEXT_LENGTH

# `decode_batches` limits both its input and its output, because either can be the larger. Larger
# batches spread the fixed cost of a batch over more rows, and take more memory.
MAX_BATCH_BYTES = 4 << 20
MAX_BATCH_CELLS = 1 << 21


@dataclass
class ParsedBatch:
    """The parsed rows of some records. A record may hold any number of rows."""

    records: Sequence[Record]
    rows: Sequence[Any]
    record_indices: Sequence[int]
    """For each row, the index of its record."""
    rejections: dict[int, RejectionReason] = field(default_factory=dict)
    """By record index, the first reason to reject the record. Slices share this dict."""

    def __getitem__(self, rows: slice) -> "ParsedBatch":
        return replace(self, rows=self.rows[rows], record_indices=self.record_indices[rows])

    def reject_row(self, row: int, reason: RejectionReason) -> None:
        """Count the record of `row` as rejected, unless it already is."""
        self.rejections.setdefault(self.record_indices[row], reason)


class Decoder(ABC):
    """Decodes the records of one stream into rows.

    If `config` names no unit field, every row belongs to `default_unit`. If it names no time
    field, rows are numbered.
    """

    def __init__(
        self,
        config: InputFormatConfig,
        parse_payload: PayloadParser,
        field_types: FieldTypeInference,
        default_unit: str,
    ) -> None:
        self.field_types = field_types
        self._config = config
        self._parse_payload = parse_payload
        self._row_builder = RowBuilder(default_unit)
        self._value_filter = InvalidValueFilter(config, field_types.target)
        self._unknown_schema_headers: set[bytes] = set()
        """The headers, among the current records, for which the registry has no schema."""

    def decode(self, records: Sequence[Record]) -> RowBatch:
        """Return the rows of `records`. An invalid record never raises, and is counted once.

        This blocks only to fetch a new schema from a registry. If that raises UnavailableError,
        the decoder's state is unchanged, and the same records can be passed again.
        """
        self._prefetch_schemas(records)
        return self._decode_parsed(self._parse_records(records, max_rows=sys.maxsize))

    def decode_batches(self, records: Sequence[Record]) -> Iterator[RowBatch]:
        """Decode like `decode`, in bounded memory. UnavailableError precedes the first batch."""
        self._prefetch_schemas(records)
        payload_sizes = map(length_hint, map(attrgetter("value"), records))  # 0 for None.
        byte_offsets = list(accumulate(payload_sizes, initial=0))
        start = 0
        while start < len(records):
            max_rows = MAX_BATCH_CELLS // self.field_types.limiter.estimate_max_width()
            end = bisect(byte_offsets, byte_offsets[start] + MAX_BATCH_BYTES) - 1
            end = min(max(end, start + 1), start + max_rows)
            batch = self._parse_records(records[start:end], max_rows)
            start += len(batch.records)
            # One record can hold many rows. The last slice reports the rejections of all slices.
            while len(batch.rows) > 2 * max_rows:
                yield replace(self._decode_parsed(batch[:max_rows]), rejected=Counter())
                batch = batch[max_rows:]
            yield self._decode_parsed(batch)

    def decode_rows(self, rows: Sequence[Row]) -> RowBatch:
        """Decode like `decode`, from rows that are already parsed."""
        batch = ParsedBatch(records=(), rows=rows, record_indices=range(len(rows)))
        return self._decode_parsed(batch)

    def get_warnings(self) -> list[str]:
        """Return warnings about everything decoded so far. No warning quotes a value."""
        return self.field_types.get_warnings()

    def state_dict(self) -> StateDict:
        """Return what was inferred from the stream, so that a restart changes no row."""
        return {"field_types": self.field_types.state_dict(), "rows": self._row_builder.row_count}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self.field_types.load_state_dict(state["field_types"])
        self._row_builder.row_count = state["rows"]

    @abstractmethod
    def _build_rows(self, batch: ParsedBatch) -> RowBatch:
        """Extract the columns of `batch` and pass them to the row builder."""

    def _decode_parsed(self, batch: ParsedBatch) -> RowBatch:
        rows = self._value_filter.mask_invalid_values(self._build_rows(batch))
        ignored = self.field_types.limiter.finish_batch(self._row_builder.row_count)
        return replace(rows, rejected=Counter(batch.rejections.values()), ignored=ignored)

    def _prefetch_schemas(self, records: Sequence[Record]) -> None:
        """Make every registry request that `records` need, before any state changes."""
        self._unknown_schema_headers = set()
        if not self._config.registry:
            return
        headers = dict.fromkeys(record.value[:HEADER_BYTES] for record in records if record.value)
        for header in headers:
            try:
                self._parse_payload(header)
            except RejectedError as error:
                if error.reason == "unknown_schema":
                    self._unknown_schema_headers.add(header)

    def _parse_records(self, records: Sequence[Record], max_rows: int) -> ParsedBatch:
        """Parse the leading records, up to the one that brings the row count to `max_rows`."""
        rows: list[Any] = []
        record_indices: list[int] = []
        batch = ParsedBatch(records, rows, record_indices)
        for index, record in enumerate(records):
            if len(rows) >= max_rows:
                return replace(batch, records=records[:index])
            try:
                record_rows = self._parse_rows(record.value)
            except RejectedError as error:
                batch.rejections[index] = error.reason
            else:
                rows += record_rows
                record_indices += [index] * len(record_rows)
        return batch

    def _parse_rows(self, payload: bytes | None) -> list[Any]:
        """Return the rows of one payload, or raise RejectedError."""
        if payload is None:
            raise RejectedError("tombstone")
        if len(payload) > MAX_RECORD_BYTES:
            raise RejectedError("too_large")
        if self._unknown_schema_headers and payload[:HEADER_BYTES] in self._unknown_schema_headers:
            raise RejectedError("unknown_schema")
        return extract_rows(self._parse_payload(payload), self._config.rows)

    def _read_unit_column(self, batch: ParsedBatch, field_cells: Sequence[Cell]) -> UnitColumn:
        """Return the record keys or `field_cells`, whichever `input.unit` names.

        The redactor learns from them, so this must precede any new field name of `batch`.
        """
        if self._config.unit is None:
            return None
        units = field_cells
        if self._config.unit == RECORD_KEY:
            units = [_decode_key(batch.records[index].key or b"") for index in batch.record_indices]
        self.field_types.redactor.observe_units(units, self._row_builder.row_count)
        return units

    def _get_time_column(self, batch: ParsedBatch, field_cells: Sequence[Cell]) -> TimeColumn:
        """Return the record timestamps or `field_cells`, whichever `input.time` names."""
        if self._config.time is None:
            return None
        if self._config.time == RECORD_TIMESTAMP:
            timestamps = [batch.records[index].timestamp for index in batch.record_indices]
            milliseconds = np.array(timestamps, np.float64)
            return np.where(milliseconds < 0, np.nan, milliseconds / 1000)
        return field_cells


def _decode_key(key: bytes) -> str:
    """Return a record key as a unit id. A binary key (an integer, an Avro string) becomes hex."""
    if len(key) > MAX_TEXT_LENGTH:
        return ""
    text = key.decode(errors="surrogateescape")
    return text if text.isprintable() else key.hex()
