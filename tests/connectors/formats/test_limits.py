"""Test input that exceeds a limit, and producers that generate field names."""

import json

import numpy as np
import pytest

from sigsift.cardinality import CardinalityLimiter
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from testing.decoding import decode_documents, make_records
from testing.input_forms import LONG_SETTINGS, WIDE_SETTINGS, WIRE_FORMS, make_small_table
from testing.tables import assert_same_rows, join_batches

SETTINGS_BY_LAYOUT = {"wide": WIDE_SETTINGS, "long": LONG_SETTINGS}
each_layout = pytest.mark.parametrize("layout", SETTINGS_BY_LAYOUT)


def create_layout_decoder(layout):
    return create_decoder(InputFormatConfig(**SETTINGS_BY_LAYOUT[layout]), "y")


def make_layout_records(layout, rows):
    """Return the records of one unit whose cells at time n are `rows[n]`."""
    if layout == "wide":
        return make_records({"unit": 1, "time": time, **cells} for time, cells in enumerate(rows))
    return make_records(
        {"vin": 1, "ts": time, "signal": name, "value": value}
        for time, cells in enumerate(rows)
        for name, value in cells.items()
    )


def decode_layout(layout, rows):
    decoder = create_layout_decoder(layout)
    batches = list(decoder.decode_batches(make_layout_records(layout, rows)))
    return join_batches(batches, decoder.get_warnings())


def get_values_by_time_and_name(batches):
    return {
        (rows.times[row], rows.names[column]): rows.values[row, column]
        for rows in batches
        for row, column in np.argwhere(~np.isnan(rows.values))
    }


def make_nested_object(depth):
    return 1 if depth == 0 else {"a": make_nested_object(depth - 1)}


@each_layout
def test_fields_at_a_limit_are_read_and_those_over_it_are_counted(layout):
    at_limit = {"x" * 256: 1, "deep": make_nested_object(31), "text": "t" * 256}
    over_limit = {"x" * 257: 1, "deeper": make_nested_object(32), "long_text": "t" * 257}
    records = make_layout_records(layout, [at_limit | over_limit] * 3)
    rows = create_layout_decoder(layout).decode(records)
    read_names = {rows.names[column] for column in np.flatnonzero(~np.isnan(rows.values[-1]))}
    assert read_names == {"x" * 256, "deep" + ".a" * 31, "text"}
    assert rows.ignored == {"long_name": 3, "too_deep": 3}
    assert not rows.rejected


@pytest.mark.parametrize("name", WIRE_FORMS)
def test_record_over_four_mebibytes_is_rejected_without_parsing(name, tmp_path, registry):
    form = WIRE_FORMS[name](make_small_table(4), tmp_path, registry.url)
    decoder = create_decoder(InputFormatConfig(**form.settings), "fault")
    record = form.records[0]
    assert not decoder.decode([record]).rejected
    oversized = record._replace(value=record.value.ljust((4 << 20) + 1))
    assert decoder.decode([record, oversized]).rejected == {"too_large": 1}


def test_record_whose_rows_would_inherit_a_million_fields_is_rejected():
    oversized = {f"s{index}": 1 for index in range(1100)} | {"at": [{}] * 1000}
    rows = decode_documents([oversized, {"at": [{"rpm": 5}]}], rows="at")
    assert rows.rejected == {"too_large": 1}
    assert list(rows.signals) == ["rpm"]


@pytest.mark.parametrize("batch_size", [1, 100])
def test_unit_id_over_the_text_limit_is_rejected(batch_size):
    documents = [{"unit": "v" * length, "time": 1} for length in (256, 257)]
    assert decode_documents(documents, batch_size, **WIDE_SETTINGS).rejected == {"no_unit": 1}


@each_layout
def test_generated_names_stop_getting_columns_and_a_late_signal_still_gets_one(layout):
    def make_cells(time):
        cells = {f"{index}_{time}": 1 for index in range(10)} | {"rpm": time}
        if time >= 1700:
            cells["late"] = time
        return cells

    rows = decode_layout(layout, map(make_cells, range(1800)))
    assert len(rows.signals) <= 11 + 128 + 1  # The first row, the undelayed names, and "late".
    assert np.nanmax(rows.signals["late"]) == np.nanmax(rows.signals["rpm"]) == 1799
    assert rows.warnings[0].endswith("16,384 are waiting.")


def test_session_names_soon_stop_being_admitted_and_a_persistent_name_is_admitted():
    limiter = CardinalityLimiter(free_count=0, admissions_per_doubling=64)
    admission_rows = {}
    for row in range(200_000):
        name = "persistent" if row > 150_000 and row % 50 == 0 else f"{row % 9}_{row // 1000}"
        if name not in admission_rows and limiter.admit_value(name, row):
            admission_rows[name] = row
    assert admission_rows.pop("persistent") < 152_000
    assert max(admission_rows.values()) < 40_000


@each_layout
def test_thousand_signals_that_appear_together_all_get_columns(layout):
    new_signals = {f"s{index}": 1 for index in range(1000)}
    rows = decode_layout(layout, [{"rpm": 1}, new_signals, *[{"rpm": 1}] * 64, new_signals])
    assert len(rows.signals) == 1001
    assert not rows.warnings


@each_layout
def test_batching_and_restarts_change_no_value_while_names_are_delayed(layout):
    rng = np.random.default_rng(0)
    values = np.array([1, 2.5, "on", "off", [1], None], object)
    rows = [
        {f"s{index}": rng.choice(values) for index in rng.integers(400, size=3)} for _ in range(500)
    ]
    records = make_layout_records(layout, rows)
    expected = create_layout_decoder(layout).decode(records)

    batches = []
    state = create_layout_decoder(layout).state_dict()
    for start in range(0, len(records), 42):
        decoder = create_layout_decoder(layout)
        decoder.load_state_dict(json.loads(json.dumps(state)))
        batches.append(decoder.decode(records[start : start + 42]))
        state = decoder.state_dict()
    assert get_values_by_time_and_name(batches) == get_values_by_time_and_name([expected])
    assert sum(batch.ignored["new_name"] for batch in batches) == expected.ignored["new_name"] > 0


def test_large_poll_is_decoded_in_bounded_batches(monkeypatch):
    monkeypatch.setattr("sigsift.connectors.formats.decoder.MAX_BATCH_CELLS", 20_000)
    wide_row = {"unit": 1, "time": 0} | {f"s{index}": 1 for index in range(300)}
    many_rows = [{"unit": 1, "time": time, f"s{time}": time, "new": time} for time in range(300)]
    many_rows += [{}] * 200
    documents = [wide_row, wide_row, many_rows, None, *[wide_row] * 100]
    batches = list(create_layout_decoder("wide").decode_batches(make_records(documents)))
    assert max(batch.values.size for batch in batches) <= 40_000
    rows = join_batches(batches)
    assert_same_rows(rows, decode_documents(documents, **WIDE_SETTINGS))
    assert rows.rejected == {"no_unit": 1, "tombstone": 1}
