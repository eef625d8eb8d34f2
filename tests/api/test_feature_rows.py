"""Test that any Python value in a dict is read as a topic's decoder reads its JSON equivalent."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sigsift.api.feature_rows import FeatureRowBuilder, convert_dicts_to_columns
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from testing.decoding import make_records

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
VALUES_AND_JSON_EQUIVALENTS = {
    "numpy": ([np.float32(1.5), np.int64(2), np.bool_(True)], [1.5, 2, True]),
    "numpy_text": ([np.str_("R"), np.int8(2), np.float64(3)], ["R", 2, 3.0]),
    "missing": ([pd.NA, 1.5, pd.NaT, np.nan, None], [None, 1.5, None, None, None]),
    "too_large": ([1e39, float("inf"), 10**400, 1], [None, None, None, 1]),
    "decimal": ([Decimal("1.25"), Decimal("NaN"), "ERR"], [1.25, None, "ERR"]),
    "text": (["12.5", "1_2", "n/a"], ["12.5", "1_2", "n/a"]),
    "duration": ([timedelta(seconds=1.5), pd.Timedelta("2s")], [1.5, 2]),
    "numpy_duration": ([np.timedelta64(1500, "ms"), np.timedelta64(2 * 10**9, "ns")], [1.5, 2]),
    "datetime": ([NOON, pd.Timestamp(NOON)], [NOON.isoformat()] * 2),
    "numpy_datetime": ([np.datetime64("2024-01-31T12", "ns")] * 2, [NOON.isoformat()] * 2),
    "containers": ([1.5, [1], (1, 2), np.ones(2), {1}], [1.5, None, None, None, None]),
}


def build_actual_and_expected(case, key, unit=None, time=None):
    """Return the rows with the case's values under `key`: from dicts, and from JSON records."""
    values, json_values = VALUES_AND_JSON_EQUIVALENTS[case]
    columns = convert_dicts_to_columns([{"rpm": 1.0, key: value} for value in values])
    actual = FeatureRowBuilder(unit, time).build_rows(columns, [0] * len(values))
    records = make_records({"rpm": 1.0, key: value} for value in json_values)
    expected = create_decoder(InputFormatConfig(unit=unit, time=time), "y").decode(records)
    return actual, expected


@pytest.mark.parametrize("case", VALUES_AND_JSON_EQUIVALENTS)
def test_signal_value_equals_its_json_equivalent(case):
    actual, expected = build_actual_and_expected(case, "x")
    assert actual.names == expected.names
    np.testing.assert_array_equal(actual.values, expected.values)


@pytest.mark.parametrize("case", sorted(VALUES_AND_JSON_EQUIVALENTS.keys() - {"too_large"}))
def test_time_equals_its_json_equivalent(case):
    actual, expected = build_actual_and_expected(case, "at", time="at")
    assert actual.times.tolist() == expected.times.tolist()
    assert actual.rejected == expected.rejected


@pytest.mark.parametrize(
    "case", sorted(VALUES_AND_JSON_EQUIVALENTS.keys() - {"too_large", "datetime", "numpy_datetime"})
)
def test_unit_equals_its_json_equivalent(case):
    actual, expected = build_actual_and_expected(case, "vin", unit="vin")
    assert actual.units.tolist() == expected.units.tolist()
    assert actual.rejected == expected.rejected
