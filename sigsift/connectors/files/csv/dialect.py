"""Detect a text table's separator, header and first data line from its first lines."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest
from pathlib import Path
from statistics import mode
from typing import TypeAlias

from sigsift.connectors.cells import is_timestamp, parse_number
from sigsift.connectors.files.source import MAX_COLUMNS, check_column_limits, create_no_rows_error
from sigsift.errors import InputError

WHITESPACE = " "
"""The separator of a table whose cells are separated by any run of spaces and tabs."""

COMMENT_PREFIX = "# "
"""Starts a comment line. A header may also be written as a comment."""

_SEPARATORS = ("\t", ";", "|", ",")
"""In order of preference. The comma is last, because it may be a decimal mark."""

_SEPARATOR_SAMPLE_LINE_COUNT = 10
"""Enough for a majority. Each line is split once for every candidate separator."""

_NUMBER_PATTERN = re.compile(r"[-+]?\d+([.,]\d+)*([eE][-+]?\d+)?")
_FRACTION_PATTERN = re.compile(r"[-+]?\d*[.,]\d+")

TextRow: TypeAlias = list[str]


class _CellKind(Enum):
    MISSING = auto()
    VALUE = auto()
    """A number or a timestamp."""
    TEXT = auto()


@dataclass(frozen=True)
class CsvDialect:
    """The layout of one text table."""

    separator: str
    header: TextRow
    """The header's cells as written. Empty if the table has no header."""
    preamble_line_count: int
    """The number of lines above the first data row."""
    sample: dict[str, Sequence[str]]
    """The first cells of each column, under a name that is unique and not blank."""


def detect_dialect(path: Path, lines: list[str]) -> CsvDialect:
    """Return the layout of the table that starts with `lines`.

    The data rows tell the header apart from titles, comments and a row of measurement units.
    """
    try:
        separator = _detect_separator([line for line in lines if line.strip()])
        all_rows = [_split_line(line.removeprefix(COMMENT_PREFIX), separator) for line in lines]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Save it as CSV.") from error
    rows = {index: row for index, row in enumerate(all_rows) if any(row)}
    if not rows:
        raise create_no_rows_error(path)
    check_column_limits(path, [""] * max(map(_count_cells, rows.values())))

    profile = _DataProfile(list(rows.values())[len(rows) // 2 :])
    header_index = profile.find_header(rows)
    has_header = header_index >= 0
    rows_below = {
        index: row
        for index, row in rows.items()
        if index > header_index and not lines[index].startswith(COMMENT_PREFIX)
    }
    data_index = profile.find_first_data_row(rows_below, has_header)
    if data_index is None:
        raise create_no_rows_error(path)
    data_rows = [row for index, row in rows_below.items() if index >= data_index]

    header = rows[header_index][: _count_cells(rows[header_index])] if has_header else []
    return CsvDialect(separator, header, data_index, _create_sample(header, data_rows))


class _DataProfile:
    """The usual width and the numeric columns of rows that are far enough down to be data."""

    def __init__(self, rows: list[TextRow]) -> None:
        self._width = mode(map(_count_cells, rows))
        self._numeric_columns = []
        for index, column in enumerate(zip_longest(*rows, fillvalue="")):
            kind_counts = Counter(map(_classify_cell, column))
            if kind_counts[_CellKind.VALUE] > kind_counts[_CellKind.TEXT]:
                self._numeric_columns.append(index)

    def find_header(self, rows: dict[int, TextRow]) -> int:
        """Return the line above the data with the most text in numeric columns, or -1 if none."""
        scores = {}
        for index, row in rows.items():
            kind_counts = self._count_kinds(row)
            text_count = kind_counts[_CellKind.TEXT]
            is_mostly_values = kind_counts[_CellKind.VALUE] > len(self._numeric_columns) / 2
            # A header may number its columns, as in "unit,time,0,1,2", but not with fractions.
            if is_mostly_values and (not text_count or any(map(_FRACTION_PATTERN.fullmatch, row))):
                break
            is_mostly_filled = sum(map(bool, row)) > self._width / 2
            if is_mostly_filled and (text_count or not self._numeric_columns):
                scores[index] = (text_count, _count_cells(row) == self._width)
        return max(scores, key=scores.__getitem__, default=-1)

    def find_first_data_row(self, rows: dict[int, TextRow], has_header: bool) -> int | None:
        """Skip at most a row of units below a header, or any titles if there is no header."""
        for position, (index, row) in enumerate(rows.items()):
            if self._is_data_row(row) or (has_header and position > 0):
                return index
        return None

    def _is_data_row(self, row: TextRow) -> bool:
        if not self._numeric_columns:
            return True
        kind_counts = self._count_kinds(row)
        return kind_counts[_CellKind.VALUE] >= max(kind_counts[_CellKind.TEXT], 1)

    def _count_kinds(self, row: TextRow) -> Counter[_CellKind]:
        """Count the kinds of the row's cells in the numeric columns."""
        cells = (row[index] for index in self._numeric_columns if index < len(row))
        return Counter(map(_classify_cell, cells))


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most numbers out of the last lines."""
    last_lines = lines[len(lines) // 2 :][-_SEPARATOR_SAMPLE_LINE_COUNT:]
    candidates = [
        separator
        for separator in _SEPARATORS
        if 2 * sum(separator in line for line in last_lines) > len(last_lines)
    ]
    if candidates in ([], [","]):
        candidates.append(WHITESPACE)

    def count_numbers(separator: str) -> int:
        cells = (cell for line in last_lines for cell in _split_line(line, separator)[:MAX_COLUMNS])
        return sum(_NUMBER_PATTERN.fullmatch(cell) is not None for cell in cells)

    return max(candidates, key=count_numbers)


def _split_line(line: str, separator: str) -> TextRow:
    if separator == WHITESPACE:
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _count_cells(row: TextRow) -> int:
    """Count the cells up to the last non-empty one."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1]), 0)


def _classify_cell(cell: str) -> _CellKind:
    if _NUMBER_PATTERN.fullmatch(cell) or is_timestamp(cell):
        return _CellKind.VALUE
    number = parse_number(cell)
    if number is None:
        return _CellKind.TEXT
    return _CellKind.MISSING if math.isnan(number) else _CellKind.VALUE


def _create_sample(header: TextRow, data_rows: list[TextRow]) -> dict[str, Sequence[str]]:
    """Return the cells of `data_rows` by column name. Without a header, the names are c1, c2..."""
    if header:
        names = _make_unique_names(header)
    else:
        names = [f"c{index + 1}" for index in range(max(map(_count_cells, data_rows)))]
    columns = list(zip_longest(*data_rows, fillvalue=""))
    return {
        name: columns[index] if index < len(columns) else () for index, name in enumerate(names)
    }


def _make_unique_names(header: TextRow) -> list[str]:
    """Name the blank cells of `header`, and add the column number to a repeated name."""
    names: dict[str, None] = {}
    for index, cell in enumerate(header):
        # A blank first name is the index of a data frame, which pandas reads under this name.
        default_name = "Unnamed: 0" if index == 0 else f"c{index + 1}"
        name = cell or default_name
        while name in names:
            name += f" (column {index + 1})"
        names[name] = None
    return list(names)
