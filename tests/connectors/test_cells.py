"""Test the cell parsers, and that the column parsers agree with them."""

import math
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from sigsift.batches import MAX_TEXT_LABEL_CODE
from sigsift.connectors.cells import encode_label, hash_unit_id, parse_timestamp, signal_value
from sigsift.connectors.files.column_parsers import parse_numbers, parse_times

NUMBERS = {" 12.5 ": 12.5, "+1E3": 1000, ".5": 0.5, "\N{MINUS SIGN}3": -3, "TRUE": 1, "false": 0}
MISSING_VALUES = ["", "-", "∞", "N/A", "#DIV/0!", "nan", "-inf", "1e999"]
CATEGORIES = ["none", "R", "1_2", "P0301", "2.1.0", "00:11:22:33:44:55"]
EQUAL_TIMESTAMPS = [
    "2022-02-23T18:34:27.5Z",
    "2022-02-23 18:34:27,5",
    "2022-02-24T00:04:27.500+05:30",
    "2022-02-23 19:34:27.5 +0100",
    "2022-02-23 18:34:27.5 UTC",
    "2022/02/23 6:34:27.5 PM",
    "23.02.2022 18:34:27.5",
    "23-Feb-2022 18:34:27.500",
]
INVALID_TIMESTAMPS = ["soon", "", "01/02/2024 10:00:00", "2022-02-30T10:00:00", "10:61:00"]


@pytest.mark.parametrize("text", NUMBERS)
def test_numeric_text_is_parsed_as_its_number(text):
    assert signal_value(text) == encode_label(text) == NUMBERS[text]


@pytest.mark.parametrize("cell", [*MISSING_VALUES, None, math.inf, 10**400])
def test_missing_or_infinite_value_is_nan(cell):
    assert math.isnan(signal_value(cell))
    assert math.isnan(encode_label(cell))


def test_categories_get_distinct_codes_that_are_exact_in_float32():
    codes = [signal_value(category) for category in CATEGORIES]
    assert len(set(codes)) == len(CATEGORIES)
    assert all(0 <= code < 1 and float(np.float32(code)) == code for code in codes)
    assert all(encode_label(category) <= MAX_TEXT_LABEL_CODE for category in CATEGORIES)


def test_label_code_ignores_case_and_unicode_form():
    assert encode_label("Défaut") == encode_label(" DE\N{COMBINING ACUTE ACCENT}FAUT")


@pytest.mark.parametrize("text", EQUAL_TIMESTAMPS)
def test_timestamp_in_any_format_is_parsed_and_is_not_a_signal_value(text):
    assert parse_timestamp(text) == datetime(2022, 2, 23, 18, 34, 27, 500000, UTC).timestamp()
    assert math.isnan(signal_value(text))


@pytest.mark.parametrize(
    ("text", "expected"), [("8:19:47.5", 29987.5), ("08:19", 29940), ("1:00:00 PM", 46800)]
)
def test_time_of_day_is_seconds_since_midnight(text, expected):
    assert parse_timestamp(text) == expected


@pytest.mark.parametrize("text", INVALID_TIMESTAMPS)
def test_invalid_or_ambiguous_timestamp_is_nan(text):
    assert math.isnan(parse_timestamp(text))


def test_unit_id_has_one_hash_as_number_or_text():
    assert len({hash_unit_id(unit) for unit in (7, 7.0, "7", " 7.0")}) == 1
    assert hash_unit_id("007") != hash_unit_id(7)


def test_column_parsers_agree_with_cell_parsers():
    texts = [*NUMBERS, *MISSING_VALUES, *CATEGORIES, *EQUAL_TIMESTAMPS, *INVALID_TIMESTAMPS]
    column = pl.Series([*map(str.strip, texts), None])
    for parse_cell in (signal_value, encode_label):
        values = parse_numbers(column, parse_cell).to_numpy()
        finite_values = np.where(np.isfinite(values), values, np.nan)  # As `RowBuilder` does.
        np.testing.assert_array_equal(finite_values, list(map(parse_cell, column)))
    np.testing.assert_array_equal(parse_times(column), list(map(parse_timestamp, column)))
