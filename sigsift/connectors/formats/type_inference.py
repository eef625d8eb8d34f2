"""Infer which fields are signals, and whether each signal is numeric or categorical.

The type matters for non-numeric text. In a categorical field it is a category, such as the "R" of
a gearbox. In a numeric field it is stray text, such as "ERR", and is read as missing.

`is_numeric_field` is the rule. `FieldTypeInference` applies it to a stream one cell at a time, and
`is_numeric_column` applies it to a column of a file, where value frequencies are known too.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np

from sigsift.batches import Floats, Mask, StateDict
from sigsift.connectors.cells import CELL_CACHE_SIZE, Cell, parse_number, signal_value
from sigsift.connectors.field_names import (
    format_stray_text_warning,
    format_timestamp_field_warning,
    is_timestamp_field,
)
from sigsift.connectors.formats.field_limiter import FieldLimiter
from sigsift.connectors.formats.unit_id_redactor import UNIT_ID_WARNING, UnitIdRedactor
from sigsift.limits import MAX_SIGNALS

MAX_CATEGORY_MAGNITUDE = 20
"""Integers up to this magnitude may be categories, such as the gears of a truck."""

MIN_CATEGORICAL_TEXT_COUNT = 2
"""One text value among measurements is probably an error marker. Two suggest a set of codes."""

MAX_DISTINCT_CATEGORY_NUMBERS = 64
"""A file column with more distinct numbers is numeric, however much text it has."""

_MAX_WARNINGS_PER_KIND = 20
"""Bounds the size of a selection message, which carries the warnings."""

_parse_number_cached = lru_cache(maxsize=CELL_CACHE_SIZE)(parse_number)


def is_numeric_field(
    has_measurement: bool, text_count: int, text_limit: float = MIN_CATEGORICAL_TEXT_COUNT
) -> bool:
    """Return whether a field is numeric: it has a measurement, and too little text to be codes.

    A measurement is a fraction, or a number whose magnitude exceeds `MAX_CATEGORY_MAGNITUDE`.
    """
    return has_measurement and text_count < text_limit


def is_numeric_column(numbers: Floats, text_count: int) -> bool:
    """Return whether a file column with `numbers` and `text_count` text cells is numeric.

    Categories are few and never fractional, so a fraction or many distinct numbers outweigh any
    amount of text. Otherwise the text must be rarer than the average number.

    >>> is_numeric_column(np.array([1.0, 2, 3]), 1), is_numeric_column(np.array([1.5, 2, 3]), 9)
    (False, True)
    """
    finite_numbers = numbers[np.isfinite(numbers)]
    distinct = np.unique(finite_numbers)
    if not len(distinct):
        return False
    if len(distinct) > MAX_DISTINCT_CATEGORY_NUMBERS or (distinct % 1).any():
        text_limit = math.inf
    else:
        mean_frequency = len(finite_numbers) / len(distinct)
        text_limit = max(mean_frequency, MIN_CATEGORICAL_TEXT_COUNT)
    return is_numeric_field(bool(_find_measurements(distinct).any()), text_count, text_limit)


def _find_measurements(numbers: Floats) -> Mask:
    magnitudes = abs(numbers)
    is_fraction = np.floor(magnitudes) < magnitudes
    is_large = (magnitudes > MAX_CATEGORY_MAGNITUDE) & (magnitudes < np.inf)
    is_measurement: Mask = is_fraction | is_large
    return is_measurement


class FieldTypeInference:
    """Infers the types of one stream's fields.

    A field is categorical until `is_numeric_field` holds for its distinct text values so far, and
    numeric from then on. Only earlier records count, so batch boundaries change nothing.

    >>> field_types = FieldTypeInference("fault")
    >>> [field_types.parse_value("rpm", cell) for cell in (812, "ERR")]
    [812.0, nan]
    >>> [0 < field_types.parse_value("gear", cell) < 1 for cell in (2, "R")]
    [False, True]
    """

    def __init__(
        self,
        target: str,
        timestamp_fields: Collection[str] = (),
        numeric_fields: Collection[str] = (),
        delay_new_names: bool = False,
    ) -> None:
        self.target = target
        self.limiter = FieldLimiter(delay_new_names)
        self.redactor = UnitIdRedactor()
        self.timestamp_fields = set(timestamp_fields)
        self._signals: set[str] = set()
        self._numeric_fields = set(numeric_fields)
        self._category_codes: defaultdict[str, set[float]] = defaultdict(set)
        """The codes of each field's first `MIN_CATEGORICAL_TEXT_COUNT` text values."""
        self._stray_text_fields: set[str] = set()

    def redact_name(self, name: str, row_number: int) -> str:
        """Return the name under which a field is read: a new name loses its unit ids."""
        if name == self.target or self.limiter.is_admitted(name):
            return name
        return self.redactor.redact_name(name, row_number)

    def admit_signal(self, name: str, first_cell: Cell, row_number: int) -> bool:
        """Return whether the field is a signal, and register it if it is new.

        A timestamp field is not a signal, and does not count towards `MAX_SIGNALS`.
        """
        if name in self._signals:
            return True
        if name in self.timestamp_fields or not self.limiter.admit_field(name, row_number):
            return False
        if is_timestamp_field(name, [first_cell]):
            self.timestamp_fields.add(name)
            return False
        if len(self._signals) >= MAX_SIGNALS:
            self.limiter.count_ignored("too_many")
            return False
        self._signals.add(name)
        return True

    def is_numeric_signal(self, name: str) -> bool:
        """Return whether `name` is a numeric signal, whose floats can bypass `parse_value`."""
        return name in self._numeric_fields and name in self._signals

    def parse_value(self, name: str, cell: Cell) -> float:
        """Return `cell` as a number, and update the field's type. Infinity may pass through."""
        is_numeric = name in self._numeric_fields
        if is_numeric and type(cell) is float:
            return cell
        number = _parse_number_cached(cell) if type(cell) is str else parse_number(cell)
        if number is None:
            return self._parse_text(name, cell)
        # The scalar form of `_find_measurements`. numpy is too slow for one value.
        if not is_numeric and (number % 1 > 0 or abs(number) > MAX_CATEGORY_MAGNITUDE):
            self._observe_measurement(name)
        return number

    def parse_values(self, name: str, cells: Sequence[Cell]) -> list[float]:
        """Return `parse_value` of each cell, parsing each distinct cell once where possible."""
        was_numeric = name in self._numeric_fields
        values_by_cell = {cell: self.parse_value(name, cell) for cell in dict.fromkeys(cells)}
        if was_numeric or name not in self._numeric_fields:
            return list(map(values_by_cell.__getitem__, cells))
        # The type changed within `cells`, so the value of a text cell depends on its position.
        self._numeric_fields.remove(name)
        return [self.parse_value(name, cell) for cell in cells]

    def observe_numbers(self, names: Sequence[str], numbers: Floats) -> None:
        """Update the types as `parse_value` would for each of the (rows, names) `numbers`."""
        columns = [index for index, name in enumerate(names) if name not in self._numeric_fields]
        has_measurement = _find_measurements(numbers[:, columns]).any(axis=0)
        for index in np.flatnonzero(has_measurement):
            self._observe_measurement(names[columns[index]])

    def get_warnings(self) -> list[str]:
        """Return warnings about ignored, renamed and timestamp fields, and stray text."""
        timestamp_fields = sorted(self.timestamp_fields)[:_MAX_WARNINGS_PER_KIND]
        stray_text_fields = sorted(self._stray_text_fields)[:_MAX_WARNINGS_PER_KIND]
        return [
            *self.limiter.get_warnings(),
            *([UNIT_ID_WARNING] if self.redactor.has_redacted else []),
            *map(format_timestamp_field_warning, timestamp_fields),
            *map(format_stray_text_warning, stray_text_fields),
        ]

    def state_dict(self) -> StateDict:
        """Return everything inferred so far."""
        return {
            "field_limiter": self.limiter.state_dict(),
            "redactor": self.redactor.state_dict(),
            "names": sorted(self._signals),
            "timestamp_fields": sorted(self.timestamp_fields),
            "numeric_fields": sorted(self._numeric_fields),
            "category_codes": [
                [name, list(codes)] for name, codes in self._category_codes.items() if codes
            ],
            "stray_text_fields": sorted(self._stray_text_fields),
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self.limiter.load_state_dict(state["field_limiter"])
        self.redactor.load_state_dict(state["redactor"])
        self._signals = set(state["names"])
        self.timestamp_fields = set(state["timestamp_fields"])
        self._numeric_fields = set(state["numeric_fields"])
        self._category_codes.update((name, set(codes)) for name, codes in state["category_codes"])
        self._stray_text_fields = set(state["stray_text_fields"])

    def _observe_measurement(self, name: str) -> None:
        if is_numeric_field(has_measurement=True, text_count=len(self._category_codes[name])):
            self._numeric_fields.add(name)

    def _parse_text(self, name: str, cell: Cell) -> float:
        if name in self._numeric_fields:
            self._stray_text_fields.add(name)
            return math.nan
        code = signal_value(cell)
        codes = self._category_codes[name]
        if len(codes) < MIN_CATEGORICAL_TEXT_COUNT:
            codes.add(code)
        return code
