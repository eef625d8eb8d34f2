"""Read several files as one stream. Every file is opened and checked before the first batch."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from sigsift.batches import NO_TARGET_FIELD, RowBatch
from sigsift.connectors.files.column_names import warn_of_spelling_variants
from sigsift.connectors.files.column_resolver import (
    create_no_target_error,
    resolve_record_mappings,
    resolve_row_mappings,
)
from sigsift.connectors.files.data_frame import DataFrameSource
from sigsift.connectors.files.date_order import DateNormalizingTable
from sigsift.connectors.files.format_detection import open_source
from sigsift.connectors.files.source import (
    ColumnMapping,
    FileSource,
    KeyedPayloads,
    ProgressCallback,
    WarningCallback,
    ignore_report,
)
from sigsift.connectors.files.time_sort import read_in_time_order
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.value_filter import InvalidValueFilter


def read_rows(
    paths: Sequence[Path],
    config: InputFormatConfig,
    target: str,
    *,
    progress: ProgressCallback = ignore_report,
    warn: WarningCallback = ignore_report,
) -> Iterator[RowBatch]:
    """Yield the files' rows, in time order within each unit of each file.

    Without `config.unit` each file is a unit, and without `config.time` wide rows are numbered.
    `warn` receives each distinct warning once. No warning names a file or quotes a cell, because
    either may be a unit id. Raises InputError for a file that cannot be read.
    """
    sources = [open_source(path, config) for path in paths]
    yield from _read_sources(sources, _split_progress(paths, progress), config, target, warn)


def read_frame_rows(
    frame: pl.DataFrame, config: InputFormatConfig, target: str, warn: WarningCallback
) -> Iterator[RowBatch]:
    """Return the rows that `read_rows` would yield for `frame` saved as Parquet."""
    source = DateNormalizingTable(DataFrameSource(frame))
    return _read_sources([source], [ignore_report], config, target, warn)


def read_records(
    paths: Sequence[Path], unit: str | None, *, progress: ProgressCallback = ignore_report
) -> Iterator[KeyedPayloads]:
    """Yield the files' rows in file order, each as its unit id and a JSON object.

    Without `unit`, the column "unit" is used; if there is none, a field "unit" with the file's
    name is added. A file without a time column gets a field "time" with row numbers.
    """
    sources = [open_source(path, InputFormatConfig()) for path in paths]
    mappings = resolve_record_mappings(sources, unit)
    callbacks = _split_progress(paths, progress)
    for source, mapping, file_progress in zip(sources, mappings, callbacks, strict=True):
        yield from source.read_records(mapping, file_progress)


def _read_sources(
    sources: list[FileSource],
    progress_callbacks: list[ProgressCallback],
    config: InputFormatConfig,
    target: str,
    warn: WarningCallback,
) -> Iterator[RowBatch]:
    warn_once = cache(warn)
    mappings = resolve_row_mappings(sources, config, target, warn_once)
    value_filter = InvalidValueFilter(config, target)
    has_target = False
    signal_names: set[str] = set()
    for source, mapping, progress in zip(sources, mappings, progress_callbacks, strict=True):
        has_target = has_target or mapping.key_fields.target in source.sample
        read_file = partial(source.read_rows, mapping, warn=_rename_in_warnings(mapping, warn_once))
        if mapping.key_fields.time:
            batches = read_in_time_order(read_file, progress, warn_once)
        else:
            batches = read_file(progress)
        for rows in batches:
            has_target = has_target or not np.isnan(rows.targets).all()
            signal_names.update(rows.names)
            yield value_filter.mask_invalid_values(rows)
    if not has_target and target != NO_TARGET_FIELD:
        raise create_no_target_error(sources[0], config, target, signal_names)
    if config.signal:
        warn_of_spelling_variants({*signal_names, target}, warn_once)


def _rename_in_warnings(mapping: ColumnMapping, warn: WarningCallback) -> WarningCallback:
    """Return a callback that warns with output names, because a column's own may hold a unit id."""

    def warn_with_output_names(warning: str) -> None:
        for name, output_name in mapping.renames.items():
            warning = warning.replace(f'"{name}"', f'"{output_name}"')
        warn(warning)

    return warn_with_output_names


def _split_progress(paths: Sequence[Path], progress: ProgressCallback) -> list[ProgressCallback]:
    """Return one callback per file, which reports its fraction as a fraction of all bytes."""
    sizes = [path.stat().st_size for path in paths]
    total_size = sum(sizes)

    def report_progress(end_offset: int, size: int, fraction: float) -> None:
        remaining_size = size * (1 - min(fraction, 1))
        progress((end_offset - remaining_size) / total_size)

    return [
        partial(report_progress, end_offset, size)
        for end_offset, size in zip(accumulate(sizes), sizes, strict=True)
    ]
