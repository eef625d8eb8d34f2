"""Test the `[input]` settings suggested for records that are easy to misclassify."""

import numpy as np
import pytest

from sigsift.connectors.formats import suggest_input_config
from sigsift.connectors.formats.config import InputFormatConfig
from testing.decoding import decode_documents, make_records
from testing.input_forms import WIDE_SETTINGS

WIDE_ROW_WITH_LONG_FORMAT_NAMES = {
    "unit": 1,
    "time": 1,
    "name": "bus",
    "value": 1,
    "dtc": [{"code": 1}],
    **dict.fromkeys("abcd", 1.5),
}


def suggest_for_documents(documents):
    return suggest_input_config(make_records(documents), InputFormatConfig(**WIDE_SETTINGS), "y")


def test_settings_suggested_for_a_telegraf_batch_decode_it():
    metric = {"fields": {"rpm": 800}, "name": "obd", "tags": {"vin": "a"}, "timestamp": 1458229140}
    documents = [{"metrics": [metric]}]
    settings = {
        "unit": "tags.vin",
        "time": "timestamp",
        "rows": "metrics",
        "signal": "name",
        "value": "fields",
    }
    expected_lines = ["[input]", *(f'{key} = "{name}"' for key, name in settings.items())]
    assert suggest_for_documents(documents).splitlines() == expected_lines
    np.testing.assert_equal(decode_documents(documents, **settings).signals, {"obd.rpm": [800]})


def test_long_format_is_suggested_even_if_the_records_decode_as_wide():
    documents = [{"unit": 1, "time": time, "name": "rpm", "value": time} for time in range(9)]
    assert suggest_for_documents(documents).endswith('signal = "name"\nvalue = "value"')


@pytest.mark.parametrize(
    "documents", [[WIDE_ROW_WITH_LONG_FORMAT_NAMES], [b"hello"], [None], [7], []]
)
def test_nothing_is_suggested_for_wide_rows_or_invalid_records(documents):
    assert suggest_for_documents(documents) is None
