"""Convert decimal commas to points, and reject marks that may be thousands separators."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from sigsift.connectors.cells import mask_digits
from sigsift.errors import InputError

_COMMA_NUMBER_PATTERN = r"^[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?$"
_POINT_NUMBER_PATTERN = r"^[-+]?[0-9]*\.[0-9]+$"
_POSSIBLE_THOUSANDS_PATTERN = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


class DecimalMarkNormalizer:
    """Tracks which marks one file has proved to be decimal: 12,5 proves it, and 1,250 does not."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path = path
        self._default_marks = {","} if separator == ";" else set()
        """Assumed to be decimal until the file proves any mark."""
        self._proven_marks: set[str] = set()

    def replace_decimal_commas(
        self, frame: pl.DataFrame, id_columns: Collection[str | None]
    ) -> pl.DataFrame:
        """Return `frame` with decimal points, or raise InputError for an ambiguous number."""
        text_columns = [
            column
            for column in frame
            if column.dtype == pl.String and column.name not in id_columns
        ]
        if not text_columns:
            return frame
        # The columns are concatenated, so that a wide frame needs no more polars calls.
        cells = pl.concat(text_columns)
        has_comma = cells.str.contains(_COMMA_NUMBER_PATTERN)
        if not has_comma.any():
            return frame
        row_count = len(frame)
        ambiguous_index = self._find_ambiguous_cell(cells, has_comma)
        if ambiguous_index is not None:
            column_name = text_columns[ambiguous_index // row_count].name
            masked_cell = mask_digits(cells[ambiguous_index])
            raise InputError(
                f'{self._path}: "{masked_cell}" in column "{column_name}" may be a '
                "fraction or thousands. Save numbers with a decimal point and no thousands "
                "separator."
            )
        cells = cells.str.replace(",", ".", literal=True).zip_with(has_comma, cells)
        converted_columns = {
            column.name: cells.slice(index * row_count, row_count)
            for index, column in enumerate(text_columns)
        }
        return pl.DataFrame(frame.to_dict() | converted_columns)

    def _find_ambiguous_cell(self, cells: pl.Series, has_comma: pl.Series) -> int | None:
        """Return the index of the first number whose mark is not known to be decimal."""
        masks_by_mark = {",": has_comma, ".": cells.str.contains(_POINT_NUMBER_PATTERN)}
        may_be_thousands = cells.str.contains(_POSSIBLE_THOUSANDS_PATTERN)
        for mark, has_mark in masks_by_mark.items():
            if (has_mark & ~may_be_thousands).any():
                self._proven_marks.add(mark)
        decimal_marks = self._proven_marks or self._default_marks
        for mark, has_mark in masks_by_mark.items():
            if mark not in decimal_marks and has_mark.any():
                return int(has_mark.arg_true()[0])
        return None
