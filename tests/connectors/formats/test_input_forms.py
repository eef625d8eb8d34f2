"""Test that one table, in every input form, decodes to the readings that it holds."""

import random
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from sigsift.connectors.cells import hash_unit_id
from sigsift.connectors.files import read_records, read_rows
from sigsift.connectors.formats import REJECTION_REASONS, create_decoder, suggest_input_config
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.records import PlainRecord
from testing.decoding import (
    collect_readings,
    create_form_decoder,
    decode_in_batches,
    get_expected_readings,
)
from testing.input_forms import FILE_FORMS, WIDE_SETTINGS, WIRE_FORMS, make_small_table
from testing.paths import REPOSITORY_ROOT

TABLE = make_small_table()
SPARSE_FORM_PREFIXES = ("long", "tesla", "telegraf", "can", "phone", "blf")


@pytest.fixture(params=WIRE_FORMS)
def wire_form_name(request):
    return request.param


@pytest.fixture
def wire_form(wire_form_name, tmp_path, registry):
    return WIRE_FORMS[wire_form_name](TABLE, tmp_path, registry.url)


def test_records_decode_to_the_table_at_any_batch_size(wire_form_name, wire_form):
    for batch_size in (1, 7, 1000):
        decoder = create_form_decoder(wire_form)
        batches = decode_in_batches(decoder, wire_form.records, batch_size)
        readings = collect_readings([*batches, decoder.decode([])], wire_form)
        assert readings == get_expected_readings(TABLE, wire_form)
        assert {rows.is_sparse for rows in batches} == {
            wire_form_name.startswith(SPARSE_FORM_PREFIXES)
        }
    assert len(batches[0]) == len(TABLE.units)


def test_corrupt_record_is_counted_at_most_once_and_others_are_kept(wire_form):
    rng = random.Random(0)
    decoder = create_form_decoder(wire_form)
    for record in rng.choices(wire_form.records, k=150):
        payload = bytearray(record.value)
        payload[rng.randrange(5, len(payload))] = rng.choice(b'\0\xff\x80[{"09e')
        truncated_length = rng.choice([None, None, 9])
        rows = decoder.decode([record._replace(value=bytes(payload[:truncated_length]))])
        assert rows.rejected.total() <= 1
        assert set(rows.rejected) <= set(REJECTION_REASONS)
        assert not np.isinf(rows.values).any()
    rows = decoder.decode([PlainRecord(None), *wire_form.records, PlainRecord(b"\x07")])
    assert rows.rejected.pop("tombstone") == 1
    _, other_count = rows.rejected.popitem()
    assert other_count == 1
    assert collect_readings([rows], wire_form) == get_expected_readings(TABLE, wire_form)


def test_suggestion_for_default_settings_is_the_settings_of_the_form(wire_form):
    records = wire_form.records
    target = wire_form.get_output_name("fault")
    assert suggest_input_config(records, InputFormatConfig(**wire_form.settings), target) is None
    suggestion = suggest_input_config(records, InputFormatConfig(**WIDE_SETTINGS), target)
    suggested_settings = tomllib.loads(suggestion)["input"] if suggestion else WIDE_SETTINGS
    placeholder_keys = {"registry", "descriptor", "dbc"} & set(wire_form.settings)
    if placeholder_keys:
        assert placeholder_keys <= set(suggested_settings)
    else:
        assert suggested_settings == wire_form.settings


@pytest.mark.parametrize("name", FILE_FORMS)
def test_files_give_the_table_in_time_order(name, tmp_path):
    form = FILE_FORMS[name](TABLE, tmp_path)
    config = InputFormatConfig(**form.settings)
    warnings = []
    batches = list(
        read_rows(form.paths, config, form.get_output_name("fault"), warn=warnings.append)
    )
    assert collect_readings(batches, form) == get_expected_readings(TABLE, form)
    assert {rows.is_sparse for rows in batches} == {name.startswith(SPARSE_FORM_PREFIXES)}
    for rows in batches:
        assert (np.diff(rows.times[rows.units == hash_unit_id("v0")]) >= 0).all()
    assert len(warnings) == (1 if name.endswith("by_signal") else 0)


@pytest.mark.parametrize("name", FILE_FORMS)
def test_replayed_files_decode_to_the_table(name, tmp_path):
    form = FILE_FORMS[name](TABLE, tmp_path)
    batches = read_records(form.paths, form.settings.get("unit"))
    records = [PlainRecord(payload, key) for batch in batches for key, payload in batch]
    assert {record.key for record in records} == {b"v0", b"v1"}
    rows = create_form_decoder(form, **WIDE_SETTINGS | form.settings).decode(records)
    assert collect_readings([rows], form) == get_expected_readings(TABLE, form)
    if name.endswith("lines") and name != "array_of_rows_lines":
        assert [record.value for record in records] == form.paths[0].read_bytes().splitlines()


def test_each_documented_record_decodes_with_its_documented_settings(tmp_path, monkeypatch):
    page = (REPOSITORY_ROOT / "docs/formats.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("car.dbc").write_text('BO_ 180 SPEED: 8 ECU\n SG_ SPEED : 47|16@0+ (1,0) [0|0] "" ECU\n')
    examples = re.findall(r"(?s)```json\n(.*?)```\s+```toml\n(.*?)```", page)
    assert len(examples) == 6
    for payload, config_text in examples:
        config = InputFormatConfig(**tomllib.loads(config_text)["input"])
        rows = create_decoder(config, "fault").decode([PlainRecord(payload.encode())])
        assert rows.values.size
        assert np.isfinite(rows.values).all()
    assert all(f"`{reason}`" in page for reason in REJECTION_REASONS)
