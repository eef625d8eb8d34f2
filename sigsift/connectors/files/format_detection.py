"""Detect a file's format from its content. Only some CAN logs are detected by their extension."""

import re
from pathlib import Path

from sigsift.connectors.files.can_log import CAN_LOG_SUFFIXES, CANDUMP_LINE_PATTERN, CanLogSource
from sigsift.connectors.files.csv.table import CsvTable
from sigsift.connectors.files.date_order import DateNormalizingTable
from sigsift.connectors.files.json_lines import JsonLinesSource
from sigsift.connectors.files.parquet import ParquetTable
from sigsift.connectors.files.source import FileSource, check_column_limits
from sigsift.connectors.files.text_reader import read_head_lines
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.errors import InputError

_PARQUET_MAGIC = b"PAR1"
_JSON_LINE_PATTERN = re.compile(r"^\s*(\[\s*)?\{\s*[\"}]", re.MULTILINE)

_DETECTION_LINE_COUNT = 5
"""More than one, because the first lines may be blank or truncated."""


def open_source(path: Path, config: InputFormatConfig) -> FileSource:
    """Open `path` in its detected format, or raise InputError if it cannot be read."""
    source = _open_detected_format(path, config)
    check_column_limits(path, list(source.sample))
    return source


def _open_detected_format(path: Path, config: InputFormatConfig) -> FileSource:
    if _read_magic_bytes(path) == _PARQUET_MAGIC:
        return DateNormalizingTable(ParquetTable(path))
    if path.name.lower().removesuffix(".gz").endswith(CAN_LOG_SUFFIXES):
        return CanLogSource(path, is_candump=False)
    head_lines = read_head_lines(path)
    first_lines = "\n".join(head_lines[:_DETECTION_LINE_COUNT])
    if CANDUMP_LINE_PATTERN.search(first_lines):
        return CanLogSource(path, is_candump=True)
    if _JSON_LINE_PATTERN.search(first_lines):
        return JsonLinesSource(path, head_lines, config.rows)
    if config.dbc:
        return CanLogSource(path, is_candump=False)
    return DateNormalizingTable(CsvTable(path, head_lines))


def _read_magic_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path}: a directory. Name the files in it, as in {path / '*.csv'}.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: a pipe or a device. Save the data to a file first.")
        with path.open("rb") as file:
            return file.read(len(_PARQUET_MAGIC))
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Check the path and its permissions."
        ) from error
