"""Resolve dates such as 01/02/2024, whose day and month only the rest of the column tells apart."""

import re
from collections.abc import Collection, Iterator, Sequence

import polars as pl

from sigsift.connectors.cells import Cell
from sigsift.connectors.files.source import ProgressCallback, ignore_report
from sigsift.connectors.files.table import TableSource

_YEAR_LAST_DATE_PATTERN = r"^([0-9]{1,2})[-/]([0-9]{1,2})[-/]([0-9]{4}),?"
_DAY_FIRST_REPLACEMENT = "${3}-${2}-${1}"
_MONTH_FIRST_REPLACEMENT = "${3}-${1}-${2}"
_MAX_MONTH = 12


class DateNormalizingTable(TableSource):
    """Wraps a table, and rewrites such dates as year-month-day. An ambiguous column is kept."""

    def __init__(self, table: TableSource) -> None:
        self._table = table
        self.path = table.path
        self._replacements: dict[str, str] = {}
        sample = dict(table.sample)
        for name, cells in table.sample.items():
            replacement = self._detect_replacement(name) if _starts_with_date(cells) else None
            if replacement:
                self._replacements[name] = replacement
                sample[name] = self._rewrite_dates(pl.Series(name, cells)).to_list()
        self.sample = sample

    def read_frames(
        self, id_columns: Collection[str | None], progress: ProgressCallback
    ) -> Iterator[pl.DataFrame]:
        """Yield the wrapped table's frames with their dates rewritten."""
        for frame in self._table.read_frames(id_columns, progress):
            yield frame.with_columns(
                self._rewrite_dates(frame[name]) for name in self._replacements
            )

    def _rewrite_dates(self, column: pl.Series) -> pl.Series:
        return column.str.replace(_YEAR_LAST_DATE_PATTERN, self._replacements[column.name])

    def _detect_replacement(self, name: str) -> str | None:
        """Read the column until a number above 12 shows which part is the day."""
        dates: set[tuple[int, ...]] = set()
        for frame in self._table.read_frames((), ignore_report):
            parts = frame[name].str.extract_groups(_YEAR_LAST_DATE_PATTERN).struct.unnest()
            dates.update(parts.drop_nulls().unique().cast(pl.Int32).iter_rows())
            for first, second, _ in sorted(dates):
                if first > _MAX_MONTH:
                    return _DAY_FIRST_REPLACEMENT
                if second > _MAX_MONTH:
                    return _MONTH_FIRST_REPLACEMENT
        # Within a single day, both orders give the same time differences.
        return _DAY_FIRST_REPLACEMENT if len(dates) == 1 else None


def _starts_with_date(cells: Sequence[Cell]) -> bool:
    first_cell = next(filter(None, cells), None)
    return isinstance(first_cell, str) and re.match(_YEAR_LAST_DATE_PATTERN, first_cell) is not None
