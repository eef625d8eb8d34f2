"""Parse the body of a text table into polars frames."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from sigsift.connectors.cells import parse_number
from sigsift.connectors.files.csv.decimal_marks import DecimalMarkNormalizer
from sigsift.connectors.files.csv.dialect import COMMENT_PREFIX, WHITESPACE, detect_dialect
from sigsift.connectors.files.source import ProgressCallback
from sigsift.connectors.files.table import TableSource
from sigsift.connectors.files.text_reader import read_chunks
from sigsift.errors import InputError

_LINE_NUMBER_COLUMN = "line"
_EXTRA_CELL_COLUMN = "extra"
"""Receives the first cell beyond the header's width, so that a long row can be reported."""

_HEADER_PROBE_COLUMN_COUNT = 8
"""Leading columns compared to find a repeated header: enough for a majority, and cheap."""


class CsvTable(TableSource):
    """A text table.

    While a frame is parsed, its columns are named by position, because polars would interpret a
    name such as "*" as a pattern.
    """

    def __init__(self, path: Path, head_lines: list[str]) -> None:
        self.path = path
        self._dialect = detect_dialect(path, head_lines)
        self.sample = self._dialect.sample
        self._names_by_position = {str(index): name for index, name in enumerate(self.sample)}

    def read_frames(
        self, id_columns: Collection[str | None], progress: ProgressCallback
    ) -> Iterator[pl.DataFrame]:
        """Yield one frame per chunk, without blank rows, comments and repeated headers."""
        decimal_marks = DecimalMarkNormalizer(self.path, self._dialect.separator)
        float_positions = {
            position
            for position, name in self._names_by_position.items()
            if name not in id_columns and _are_plain_numbers(self._dialect.sample[name])
        }
        for line_number, chunk in self._read_body_chunks(progress):
            frame = self._parse_chunk(self._clean_chunk(chunk), float_positions, line_number)
            frame = frame.with_row_index(_LINE_NUMBER_COLUMN, line_number)
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            frame = frame.filter(pl.any_horizontal(pl.exclude(_LINE_NUMBER_COLUMN).is_not_null()))
            frame = self._drop_repeated_headers(frame)
            self._check_row_widths(frame)
            frame = frame.drop(_LINE_NUMBER_COLUMN, _EXTRA_CELL_COLUMN)
            frame = frame.rename(self._names_by_position)
            yield decimal_marks.replace_decimal_commas(frame, id_columns)

    def _read_body_chunks(self, progress: ProgressCallback) -> Iterator[tuple[int, str]]:
        """Yield the text below the header, with the line number at which each chunk starts."""
        line_number = 1
        for chunk in read_chunks(self.path, progress):
            skip_count = max(self._dialect.preamble_line_count + 1 - line_number, 0)
            line_count = chunk.count("\n")
            if skip_count <= line_count:
                yield line_number + skip_count, chunk.split("\n", skip_count)[-1]
            line_number += line_count

    def _clean_chunk(self, chunk: str) -> str:
        """Blank the comment lines, and remove the padding that polars would read as cells."""
        # Searching for one character first is much faster than searching for two.
        if "#" in chunk and COMMENT_PREFIX in chunk:
            chunk = re.sub(f"(?m)^{COMMENT_PREFIX}.*", "", chunk)
        separator = self._dialect.separator
        if separator == WHITESPACE:
            lines = pl.Series([chunk]).str.split("\n").explode().str.strip_chars()
            return str(lines.str.replace_all(r"\s{2,}|\t", " ").str.join("\n").item())
        if '"' in chunk and ' "' in chunk:
            return re.sub(f'{re.escape(separator)} +"', f'{separator}"', chunk)
        return chunk

    def _parse_chunk(self, chunk: str, float_positions: set[str], line_number: int) -> pl.DataFrame:
        """Parse `float_positions` as floats, or as text if they hold text or decimal commas."""
        if self._dialect.separator == "," or "," not in chunk:
            with suppress(pl.exceptions.ComputeError):
                return self._read_csv(chunk, float_positions)
        try:
            return self._read_csv(chunk, float_positions=set())
        except pl.exceptions.ComputeError as error:
            lines = enumerate(chunk.split("\n"), line_number)
            unbalanced_lines = (number for number, line in lines if line.count('"') % 2)
            raise InputError(
                f"{self.path}, line {next(unbalanced_lines, line_number)}: a quote is misplaced. "
                'Put the whole cell in quotes, and write a quote inside it as "".'
            ) from error

    def _read_csv(self, chunk: str, float_positions: set[str]) -> pl.DataFrame:
        separator = self._dialect.separator
        # With the added line break, polars cannot mistake a leading "x^" for a zlib header.
        text = f"\n{chunk}"
        has_quoted_cells = '"' in text and (f'{separator}"' in text or '\n"' in text)
        schema = {
            position: pl.Float64 if position in float_positions else pl.String
            for position in [*self._names_by_position, _EXTRA_CELL_COLUMN]
        }
        return pl.read_csv(
            text.encode(),
            skip_lines=1,
            has_header=False,
            separator=separator,
            quote_char='"' if has_quoted_cells else None,
            schema=schema,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )

    def _drop_repeated_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Drop the header that a logger writes again on restart. It must not have changed."""
        header = self._dialect.header
        if not header or pl.Float64 in frame.dtypes:  # A header would not have parsed as floats.
            return frame
        probe_columns = list(self._names_by_position)[:_HEADER_PROBE_COLUMN_COUNT]
        match_count = pl.sum_horizontal(pl.col(probe_columns).is_in(header))
        is_header = 2 * match_count > len(probe_columns)
        for line_number, *cells in frame.filter(is_header).iter_rows():
            if [cell or "" for cell in cells] != [*header, ""]:
                raise InputError(
                    f"{self.path}, line {line_number}: a second header names other columns than "
                    "the first. Split the file there."
                )
        return frame.filter(~is_header)

    def _check_row_widths(self, frame: pl.DataFrame) -> None:
        column_count = len(self._names_by_position)
        long_rows = frame.filter(pl.col(_EXTRA_CELL_COLUMN).is_not_null())
        if not long_rows.is_empty():
            raise InputError(
                f"{self.path}, line {long_rows[_LINE_NUMBER_COLUMN][0]}: more cells than the "
                f"table's {column_count} columns. Name every column, and quote a cell that "
                "contains the separator."
            )
        if self._dialect.separator != WHITESPACE:
            return
        short_rows = frame.filter(pl.col(str(column_count - 1)).is_null())
        if not short_rows.is_empty():
            raise InputError(
                f"{self.path}, line {short_rows[_LINE_NUMBER_COLUMN][0]}: fewer cells than the "
                f"table's {column_count} columns, and whitespace does not show which is missing. "
                "Write NaN for a missing cell, and quote a name that contains a space."
            )


def _are_plain_numbers(cells: Sequence[str]) -> bool:
    """Return whether every non-empty cell is a number written in digits."""
    return all(cell[-1].isdigit() and parse_number(cell) is not None for cell in cells if cell)
