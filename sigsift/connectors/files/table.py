"""Convert a file with fixed columns, which is read as polars frames, to rows or records."""

from abc import abstractmethod
from collections.abc import Collection, Iterator

import polars as pl

from sigsift.batches import RowBatch
from sigsift.connectors.cells import signal_value
from sigsift.connectors.files.column_parsers import (
    encode_as_dictionary,
    parse_numbers,
    parse_times,
    parse_unit_ids,
)
from sigsift.connectors.files.column_types import ColumnTypeInference
from sigsift.connectors.files.record_decoding import MAX_SPARSE_BATCH_RECORDS, decode_file
from sigsift.connectors.files.source import (
    ColumnMapping,
    FileSource,
    KeyedPayloads,
    ProgressCallback,
    WarningCallback,
    ignore_report,
)
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.documents import ColumnarRows
from sigsift.connectors.formats.row_builder import (
    ColumnBatch,
    RowBuilder,
    TargetColumn,
    stack_columns,
)


class TableSource(FileSource):
    """The base of the tabular formats. A subclass implements only `read_frames`."""

    @abstractmethod
    def read_frames(
        self, id_columns: Collection[str | None], progress: ProgressCallback
    ) -> Iterator[pl.DataFrame]:
        """Yield frames of numbers, booleans and stripped text. Types may differ between frames.

        The cells of `id_columns` are kept as written: 007 is not 7.
        """

    def read_rows(
        self, mapping: ColumnMapping, progress: ProgressCallback, warn: WarningCallback
    ) -> Iterator[RowBatch]:
        """Yield the rows in file order."""
        if mapping.config.signal:
            batches = self._read_long_rows(mapping, progress)
            yield from decode_file(self.path, mapping, batches, Decoder.decode_rows, warn)
            return
        row_builder = RowBuilder(mapping.default_unit)
        column_types = ColumnTypeInference(self.path, warn)
        raw_columns = mapping.timestamp_columns | {mapping.key_fields.unit, mapping.key_fields.time}
        for frame in self.read_frames([mapping.key_fields.unit], progress):
            columns = {
                column.name: column
                if column.name in raw_columns
                else column_types.convert_column(column)
                for column in frame
            }
            if len(frame):
                yield row_builder.build_rows(_create_column_batch(columns, len(frame), mapping))

    def read_records(
        self, mapping: ColumnMapping, progress: ProgressCallback
    ) -> Iterator[KeyedPayloads]:
        """Yield one JSON record per row, in file order."""
        unit_column = mapping.key_fields.unit
        column_types = ColumnTypeInference(self.path, ignore_report)
        raw_columns = mapping.timestamp_columns | {mapping.key_fields.time}
        first_row = 0
        for frame in self.read_frames([unit_column], progress):
            columns = [
                column if column.name in raw_columns else column_types.convert_keeping_text(column)
                for column in frame
                if column.name != unit_column
            ]
            if frame.is_empty():
                continue
            if unit_column:
                unit_ids = parse_unit_ids(frame[unit_column])
            else:
                unit_ids = parse_unit_ids(pl.repeat(mapping.default_unit, len(frame), eager=True))
            yield _encode_records(columns, unit_ids, first_row, mapping)
            first_row += len(frame)

    def _read_long_rows(
        self, mapping: ColumnMapping, progress: ProgressCallback
    ) -> Iterator[ColumnarRows]:
        """Yield the rows of a table with one reading per row, without its unused columns."""
        config = mapping.config
        used_columns = {*mapping.key_fields.names, config.signal, config.value}
        for frame in self.read_frames([mapping.key_fields.unit, config.signal], progress):
            for part in frame.iter_slices(MAX_SPARSE_BATCH_RECORDS):
                columns = [column for column in part if column.name in used_columns]
                yield ColumnarRows({column.name: column.to_list() for column in columns})


def _create_column_batch(
    columns: dict[str, pl.Series], row_count: int, mapping: ColumnMapping
) -> ColumnBatch:
    key_fields = mapping.key_fields
    non_signal_columns = mapping.non_signal_columns
    signals = [name for name in columns if name not in non_signal_columns]
    values = [parse_numbers(columns[name], signal_value).to_numpy() for name in signals]
    target = columns.get(key_fields.target)
    if target is None:
        target = pl.repeat(None, row_count, dtype=pl.Float64, eager=True)
    return ColumnBatch(
        names=tuple(map(mapping.get_output_name, signals)),
        values=stack_columns(values, row_count),
        units=encode_as_dictionary(columns[key_fields.unit]) if key_fields.unit else None,
        times=None if key_fields.time is None else parse_times(columns[key_fields.time]),
        targets=_convert_target_column(target),
    )


def _convert_target_column(column: pl.Series) -> TargetColumn:
    if column.dtype == pl.String:
        return encode_as_dictionary(column)
    return column.cast(pl.Float64).to_numpy()


def _encode_records(
    columns: list[pl.Series], unit_ids: pl.Series, first_row: int, mapping: ColumnMapping
) -> KeyedPayloads:
    fields = [unit_ids.alias(mapping.get_output_name(mapping.key_fields.unit or "unit"))]
    if mapping.key_fields.time is None:
        row_numbers = pl.int_range(first_row, first_row + len(unit_ids), eager=True)
        fields.append(row_numbers.alias("time"))
    fields += [column.alias(mapping.get_output_name(column.name)) for column in columns]
    payloads = pl.DataFrame(fields).write_ndjson().encode().splitlines()
    keys = unit_ids.fill_null("").cast(pl.Binary)
    return list(zip(keys, payloads, strict=True))
