"""Read a file of one JSON object per line, with the decoder that reads a topic."""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path

import msgspec
import numpy as np

from sigsift.batches import RowBatch
from sigsift.connectors.cells import Cell, normalize_unit_id, parse_number
from sigsift.connectors.files.record_decoding import MAX_SPARSE_BATCH_RECORDS, decode_file
from sigsift.connectors.files.source import (
    ColumnMapping,
    FileSource,
    KeyedPayloads,
    ProgressCallback,
    WarningCallback,
    ignore_report,
)
from sigsift.connectors.files.text_reader import read_chunks
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.documents import (
    Row,
    convert_to_cell,
    extract_rows,
    flatten_row,
    get_field,
    parse_json,
)
from sigsift.connectors.formats.records import PlainRecord, RejectedError
from sigsift.connectors.formats.type_inference import is_numeric_column
from sigsift.connectors.formats.unit_id_redactor import MAX_OBSERVED_IDS
from sigsift.errors import InputError


class JsonLinesSource(FileSource):
    """A JSON lines file. Most of `head_lines` must be valid; later invalid lines are counted."""

    has_fixed_columns = False

    def __init__(self, path: Path, head_lines: list[str], rows_field: str | None) -> None:
        self.path = path
        lines = [line.encode() for line in head_lines if line.strip()]
        valid_count = sum(bool(_parse_rows(line, None)) for line in lines)
        if 2 * valid_count < len(lines):
            raise InputError(f"{path}: not JSON lines. Save one whole JSON object per line.")
        rows = [flatten_row(row) for line in lines for row in _parse_rows(line, rows_field)]
        if not rows:
            raise InputError(f'{path}: no list of objects in "{rows_field}" (input.rows).')
        names = dict.fromkeys(name for row in rows for name in row)
        self.sample = {name: [row.get(name) for row in rows] for name in names}
        self._has_varying_fields = any(len(row) < len(names) for row in rows)

    def list_units(self, mapping: ColumnMapping) -> Sequence[Cell]:
        """Read the whole file if its nested keys vary, as they do if they are unit ids."""
        unit_field = mapping.key_fields.unit
        has_nested_fields = any("." in name for name in self.sample)
        if not (unit_field and has_nested_fields and self._has_varying_fields):
            return super().list_units(mapping)
        units: dict[Cell, None] = {}
        for line in chain.from_iterable(self._read_lines(ignore_report)):
            for row in _parse_rows(line, mapping.config.rows):
                units[convert_to_cell(get_field(row, unit_field))] = None
            if len(units) >= MAX_OBSERVED_IDS:
                break
        return list(units)

    def read_rows(
        self, mapping: ColumnMapping, progress: ProgressCallback, warn: WarningCallback
    ) -> Iterator[RowBatch]:
        """Yield the rows in file order."""
        numeric_fields = [name for name, cells in self.sample.items() if _is_numeric_sample(cells)]
        batches = self._read_record_batches(progress, mapping.config.is_sparse)
        return decode_file(self.path, mapping, batches, Decoder.decode, warn, numeric_fields)

    def read_records(
        self, mapping: ColumnMapping, progress: ProgressCallback
    ) -> Iterator[KeyedPayloads]:
        """Yield one record per line, in file order."""
        row_numbers = count()
        for lines in self._read_lines(progress):
            yield [_create_record(line, mapping, row_numbers) for line in lines]

    def _read_record_batches(
        self, progress: ProgressCallback, is_sparse: bool
    ) -> Iterator[list[PlainRecord]]:
        for lines in self._read_lines(progress):
            records = list(map(PlainRecord, lines))
            if is_sparse:
                for start in range(0, len(records), MAX_SPARSE_BATCH_RECORDS):
                    yield records[start : start + MAX_SPARSE_BATCH_RECORDS]
            else:
                yield records

    def _read_lines(self, progress: ProgressCallback) -> Iterator[list[bytes]]:
        """Yield the non-blank lines of each chunk."""
        for chunk in read_chunks(self.path, progress):
            yield list(filter(bytes.strip, chunk.encode().splitlines()))


def _parse_rows(line: bytes, rows_field: str | None) -> list[Row]:
    """Return the rows of one line, or none if it is invalid."""
    try:
        return extract_rows(parse_json(line), rows_field)
    except RejectedError:
        return []


def _is_numeric_sample(cells: Sequence[Cell]) -> bool:
    numbers = [number for number in map(parse_number, cells) if number is not None]
    return is_numeric_column(np.array(numbers, np.float64), text_count=len(cells) - len(numbers))


def _create_record(
    line: bytes, mapping: ColumnMapping, row_numbers: Iterator[int]
) -> tuple[bytes, bytes]:
    """Return the key and the payload of a line.

    The line is re-encoded only to add a unit or a time, or to rename fields. An invalid line is
    sent unchanged, and the daemon counts it.
    """
    rows = _parse_rows(line, None)
    if not rows:
        return b"", line
    added_fields: dict[str, str | int] = {}
    if mapping.key_fields.unit:
        unit = convert_to_cell(get_field(rows[0], mapping.key_fields.unit))
    else:
        unit = mapping.default_unit
        added_fields["unit"] = unit
    key = b"" if unit is None else normalize_unit_id(unit).encode()
    if not line.lstrip().startswith(b"{"):
        return key, line
    if mapping.key_fields.time is None:
        added_fields["time"] = next(row_numbers)
    if added_fields or mapping.renames:
        fields = {mapping.get_output_name(name): value for name, value in rows[0].items()}
        line = msgspec.json.encode(added_fields | fields)
    return key, line
