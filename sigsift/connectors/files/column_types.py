"""Convert each text column of a file to numbers, unless the column is categorical."""

from pathlib import Path

import polars as pl

from sigsift.connectors.cells import mask_digits, parse_number
from sigsift.connectors.field_names import format_stray_text_warning
from sigsift.connectors.files.column_parsers import parse_numbers
from sigsift.connectors.files.source import WarningCallback
from sigsift.connectors.formats.type_inference import is_numeric_column
from sigsift.errors import InputError

_FORMATTED_NUMBER_PATTERN = (
    r"^[-+($€£]*([0-9]{1,3}([,.'\s][0-9]{3})+|[0-9]+)([.,][0-9]+)?\s?[^0-9]{0,8}$"
)
"""A number with a unit, a currency, brackets or thousands separators: "12 kPa", "1,250.5"."""

_MAX_FORMATTED_NUMBERS = 20
"""A few distinct ones may be categories, such as "1st" and "2nd". More are unread measurements."""


class ColumnTypeInference:
    """Converts the frames of one file in order. A column that proves numeric stays numeric."""

    def __init__(self, path: Path, warn: WarningCallback) -> None:
        self._path = path
        self._warn = warn
        self._first_frame_numbers: dict[str, pl.Series] = {}
        self._numeric_columns: set[str] = set()

    def convert_column(self, column: pl.Series) -> pl.Series:
        """Return `column` as numbers, with null for stray text, or unchanged if it is categorical.

        Raises InputError if it holds many formatted numbers, which would be read as categories.
        """
        name = column.name
        numbers = parse_numbers(column, parse_number) if column.dtype == pl.String else column
        earlier_numbers = self._first_frame_numbers.get(name, numbers.clear())
        self._first_frame_numbers.setdefault(name, numbers)
        if numbers.null_count() == column.null_count():
            return numbers
        texts = column.filter(numbers.is_null()).drop_nulls()
        formatted_count = self._count_formatted_numbers(texts)
        known_numbers = pl.concat([earlier_numbers.cast(pl.Float64), numbers])
        if is_numeric_column(known_numbers.to_numpy(), len(texts)):
            self._numeric_columns.add(name)
        if name in self._numeric_columns:
            self._warn(format_stray_text_warning(name))
            return numbers
        if numbers.is_finite().any() or formatted_count > 1:
            self._warn(f'Column "{name}" mixes text and numbers, all read as categories.')
        return column

    def convert_keeping_text(self, column: pl.Series) -> pl.Series:
        """Convert like `convert_column`, but return `column` unchanged if it would lose text.

        In the long format, one column holds numeric and categorical signals, so no text is stray.
        """
        converted = self.convert_column(column)
        loses_text = column.dtype == pl.String and converted.null_count() > column.null_count()
        return column if loses_text else converted

    def _count_formatted_numbers(self, texts: pl.Series) -> int:
        is_formatted = texts.str.contains(_FORMATTED_NUMBER_PATTERN)
        formatted = texts.filter(is_formatted).unique(maintain_order=True)
        if len(formatted) > _MAX_FORMATTED_NUMBERS:
            raise InputError(
                f'{self._path}: "{mask_digits(formatted[0])}" in column "{texts.name}" is not a '
                "plain number. Save the numbers without units, brackets or thousands separators."
            )
        return len(formatted)
