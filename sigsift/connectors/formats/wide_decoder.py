"""Decode wide rows, which hold each of a unit's signals in a field of its own.

The decoder infers the stream's fields and compiles them into a schema. A row that does not match
(a new field, or text in a field of numbers) is read field by field, and extends the schema.
"""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np

from sigsift.batches import Floats, RowBatch
from sigsift.connectors.cells import Cell
from sigsift.connectors.formats.compiled_schema import (
    CELL_TYPE,
    LIST_TYPE,
    NUMBER_TYPE,
    SCHEMA_MISMATCH_ERRORS,
    CompiledSchema,
    FieldSpec,
)
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.decoder import Decoder, ParsedBatch
from sigsift.connectors.formats.documents import (
    FieldPath,
    Row,
    convert_to_cell,
    flatten_row,
    get_field,
    iter_leaves,
    parse_json,
)
from sigsift.connectors.formats.records import PayloadParser, Record
from sigsift.connectors.formats.row_builder import ColumnBatch
from sigsift.connectors.formats.row_packer import RowPacker, RowTuple
from sigsift.connectors.formats.type_inference import FieldTypeInference
from sigsift.limits import MAX_RECORD_BYTES

# Placeholders for a key field that the config does not name. No real field starts with NUL.
_NO_UNIT_FIELD = "\0unit"
_NO_TIME_FIELD = "\0time"


class WideDecoder(Decoder):
    """Converts each row to a tuple: unit, time, target, other cells, and last the plain numbers."""

    def __init__(
        self,
        config: InputFormatConfig,
        parse_payload: PayloadParser,
        field_types: FieldTypeInference,
        default_unit: str,
    ) -> None:
        super().__init__(config, parse_payload, field_types, default_unit)
        self._is_plain_json = parse_payload is parse_json and config.rows is None
        self._key_fields = (
            config.unit or _NO_UNIT_FIELD,
            config.time or _NO_TIME_FIELD,
            field_types.target,
        )
        self._field_specs: dict[str, FieldSpec] = {}
        self._signal_indices: dict[str, int] = {}
        """Each signal's column in the output, in order of first appearance."""
        self._compile_schema()

    def _parse_records(self, records: Sequence[Record], max_rows: int) -> ParsedBatch:
        """Parse all records in one pass if they match the schema, and otherwise one by one."""
        if self._is_plain_json:
            if not self._field_specs:
                self._infer_initial_schema(records, max_rows)
            payloads: list[Any] = [record.value for record in records]
            with suppress(*SCHEMA_MISMATCH_ERRORS):
                if max(map(len, payloads)) <= MAX_RECORD_BYTES:
                    structs = map(self._schema.decode_json, payloads)
                    packed_rows = self._packer.pack_rows(map(self._schema.to_tuple, structs))
                    return ParsedBatch(records, packed_rows, range(len(packed_rows)))
        return super()._parse_records(records, max_rows)

    def _infer_initial_schema(self, records: Sequence[Record], max_rows: int) -> None:
        """Infer the schema from the first row, so that the other rows can take the fast path."""
        self._convert_to_tuples(super()._parse_records(records[:1], max_rows)[:1])
        # The row is decoded again with the batch, so its ignored fields must not count twice.
        self.field_types.limiter.finish_batch(self._row_builder.row_count)

    def _parse_rows(self, payload: bytes | None) -> list[Any]:
        if self._is_plain_json and payload and len(payload) <= MAX_RECORD_BYTES:
            try:
                return [self._schema.decode_json(payload)]
            except SCHEMA_MISMATCH_ERRORS:
                pass
        return super()._parse_rows(payload)

    def _build_rows(self, batch: ParsedBatch) -> RowBatch:
        packed_rows = batch.rows
        if not packed_rows or type(packed_rows[0]) is not tuple:
            row_tuples = self._convert_to_tuples(batch)  # This may replace `self._packer`.
            packed_rows = self._packer.pack_rows(row_tuples)
        columns = ColumnBatch(
            names=tuple(self._signal_indices),
            values=self._extract_values(packed_rows),
            units=self._read_unit_column(batch, _extract_cells(packed_rows, 0)),
            times=self._get_time_column(batch, _extract_cells(packed_rows, 1)),
            targets=_extract_cells(packed_rows, 2),
        )
        return self._row_builder.build_rows(columns, batch.reject_row)

    def _convert_to_tuples(self, batch: ParsedBatch) -> list[RowTuple]:
        """Convert structs and dicts to tuples, extending the schema for dicts that do not match."""
        if dict not in map(type, batch.rows):
            return list(map(self._schema.to_tuple, batch.rows))
        rows = list(map(self._convert_if_matching, batch.rows))
        self._read_unit_column(batch, list(map(self._get_unit_cell, rows)))
        previous_order = self._field_order
        previous_specs = self._field_specs.copy()
        numbered_rows = enumerate(rows, self._row_builder.row_count)
        converted: list[Any] = [
            self._infer_fields(row, row_number) if type(row) is dict else row
            for row_number, row in numbered_rows
        ]
        if self._field_specs != previous_specs:
            self._compile_schema()
            # The tuples made so far are in the previous schema's order.
            converted = [
                row
                if type(row) is dict
                else flatten_row(dict(zip(previous_order, row, strict=True)))
                for row in converted
            ]
        order = self._field_order
        return [tuple(map(row.get, order)) if type(row) is dict else row for row in converted]

    def _convert_if_matching(self, row: Any) -> Any:
        """Return `row` as a tuple, or unchanged if it does not match the schema."""
        try:
            struct = self._schema.convert_row(row) if type(row) is dict else row
            return self._schema.to_tuple(struct)
        except SCHEMA_MISMATCH_ERRORS:
            return row

    def _get_unit_cell(self, row: Any) -> Cell:
        """Return the unit field of a tuple or of a dict."""
        return convert_to_cell(get_field(row, self._config.unit) if type(row) is dict else row[0])

    def _infer_fields(self, row: Row, row_number: int) -> dict[str, Cell]:
        """Record the new fields and value types of `row`. Return the cells that are read."""
        cells = {}
        for source_path, value in iter_leaves(row):
            name, path = self._redact_path(source_path, row_number)
            spec = self._field_specs.get(name)
            known_type = spec.value_type if spec else None
            value_type = self._infer_value_type(name, value, known_type, row_number)
            if value_type is not known_type:
                self._field_specs[name] = FieldSpec(path, value_type)
            if value_type is not None and type(value) is not list:
                cells[name] = convert_to_cell(value)
        return cells

    def _redact_path(self, path: FieldPath, row_number: int) -> tuple[str, FieldPath]:
        """Return a field's name, and its path in the schema, which a unit id is no part of."""
        name = ".".join(path)
        if name in self._field_specs or name in self._key_fields:
            return name, path
        redacted_name = self.field_types.redact_name(name, row_number)
        return redacted_name, path if redacted_name == name else (redacted_name,)

    def _infer_value_type(self, name: str, value: Any, known_type: Any, row_number: int) -> Any:
        """Return the field's type in the schema, or None if it is left out of the schema."""
        if known_type is CELL_TYPE or name in self._key_fields:
            return CELL_TYPE
        if known_type and (value is None or type(value) is list):
            return known_type
        if type(value) is list:
            return LIST_TYPE if self.field_types.limiter.admit_field(name, row_number) else None
        if self.field_types.admit_signal(name, convert_to_cell(value), row_number):
            self._signal_indices.setdefault(name, len(self._signal_indices))
            return NUMBER_TYPE if value is None or type(value) in (int, float) else CELL_TYPE
        return CELL_TYPE if name in self.field_types.timestamp_fields else known_type

    def _compile_schema(self) -> None:
        specs = self._field_specs
        self._number_signals = [
            name for name in self._signal_indices if specs[name].value_type is NUMBER_TYPE
        ]
        positioned_fields = {*self._key_fields, *self._number_signals}
        other_fields = [name for name in specs if name not in positioned_fields]
        self._field_order = (*self._key_fields, *other_fields, *self._number_signals)
        self._text_signal_positions = {
            name: position
            for position, name in enumerate(other_fields, len(self._key_fields))
            if name in self._signal_indices
        }
        self._packer = RowPacker(
            cell_count=len(self._key_fields) + len(other_fields),
            number_count=len(self._number_signals),
        )
        unseen_field = FieldSpec((), CELL_TYPE)
        self._schema = CompiledSchema([specs.get(name, unseen_field) for name in self._field_order])

    def _extract_values(self, packed_rows: Sequence[RowTuple]) -> Floats:
        numbers = self._packer.unpack_numbers(packed_rows)
        self.field_types.observe_numbers(self._number_signals, numbers)
        if self._text_signal_positions:
            return self._add_text_signals(numbers, packed_rows)
        return numbers.copy()

    def _add_text_signals(self, numbers: Floats, packed_rows: Sequence[RowTuple]) -> Floats:
        values = np.empty((len(packed_rows), len(self._signal_indices)))
        values[:, [self._signal_indices[name] for name in self._number_signals]] = numbers
        for name, position in self._text_signal_positions.items():
            cells = _extract_cells(packed_rows, position)
            values[:, self._signal_indices[name]] = self.field_types.parse_values(name, cells)
        return values


def _extract_cells(rows: Sequence[RowTuple], position: int) -> list[Cell]:
    return list(map(itemgetter(position), rows))
