"""Test that every decoder counts any corrupt record once, keeps the others, and continues."""

import json
import math
import random
from collections import Counter
from contextlib import suppress
from itertools import chain

import numpy as np
import pytest

from sigsift.connectors.formats import IGNORED_FIELD_REASONS, REJECTION_REASONS
from sigsift.connectors.formats.confluent_framing import HEADER_BYTES
from testing.decoding import (
    collect_readings,
    create_form_decoder,
    decode_in_batches,
    get_expected_readings,
)
from testing.input_forms import WIRE_FORMS, make_small_table

EDGE_CASE_VALUES = [
    *(None, True, 0, -1, 2**63, -(10**30), 10**400, 1e308, -1e308, 5e-324, math.inf, math.nan),
    *("", " ", "\0", "\ud800", "1e999", "0x1F", "١٢٣", "²", "1_0", "a.b", '"', "\x7f0", "x" * 300),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "25:61:59", "1:00:00Z", "ff"),
    *([], {}, [[]], [{}], [300], [1.5], {"": {"": 1}}, {"value": {}}, {"doubleValue": [1]}),
]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(1, 20))]


def mutate_document(value, rng):
    """Return the document with a few of its keys and values replaced."""
    if rng.random() < 0.12:
        return rng.choice([*EDGE_CASE_VALUES, [value], {"value": value}, str(value)])
    if isinstance(value, dict):
        keys = [str(rng.choice(EDGE_CASE_VALUES)) if rng.random() < 0.04 else key for key in value]
        children = [mutate_document(child, rng) for child in value.values()]
        return dict(zip(keys, children, strict=True))
    if isinstance(value, list):
        return [mutate_document(item, rng) for item in value]
    return value


def mutate_bytes(payload, rng):
    """Insert bytes after the header, overwrite some, or replace the rest of the payload."""
    start = rng.randrange(HEADER_BYTES, len(payload))
    patches = [rng.randbytes(rng.randrange(9)), b"\xff" * 9, b"[" * 3000, payload[HEADER_BYTES:]]
    patch = rng.choice(patches)
    removed_length = rng.choice([0, len(patch), len(payload)])
    return payload[:start] + patch + payload[start + removed_length :]


def corrupt_record(record, rng):
    payload = mutate_bytes(record.value, rng)
    if rng.random() < 0.8:
        with suppress(ValueError):  # The payload may not be JSON.
            payload = json.dumps(mutate_document(json.loads(record.value), rng)).encode()
    if rng.random() < 0.1:
        return record._replace(key=rng.choice([None, b"", rng.randbytes(300)]), timestamp=-1)
    return record._replace(value=payload)


def sum_counters(batches, attribute):
    return sum((getattr(rows, attribute) for rows in batches), Counter())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", WIRE_FORMS)
def test_corruption_is_counted_equally_at_any_batch_size_and_valid_records_are_kept(
    name, seed, tmp_path, registry
):
    table = make_small_table()
    form = WIRE_FORMS[name](table, tmp_path, registry.url)
    rng = random.Random(seed)
    corrupt_records = [corrupt_record(record, rng) for record in rng.choices(form.records, k=200)]
    records = form.records[:8] + corrupt_records
    batch_decoder = create_form_decoder(form)
    single_decoder = create_form_decoder(form)
    large_batches = list(batch_decoder.decode_batches(records))
    single_batches = decode_in_batches(single_decoder, records, batch_size=1)

    for rows in large_batches + single_batches:
        assert not np.isinf(rows.values).any()
        assert not np.isinf(rows.targets).any()
        assert np.isfinite(rows.times).all()
        assert rows.values.shape == (len(rows.units), len(set(rows.names)))
    assert max(rows.rejected.total() for rows in single_batches) == 1
    for attribute, reasons in (("rejected", REJECTION_REASONS), ("ignored", IGNORED_FIELD_REASONS)):
        counts = sum_counters(large_batches, attribute)
        assert counts == sum_counters(single_batches, attribute)
        assert set(counts) <= set(reasons)
    # The state and the warnings must still be encodable as UTF-8 JSON.
    json.dumps(
        [batch_decoder.state_dict(), batch_decoder.get_warnings()], ensure_ascii=False
    ).encode()

    readings = collect_readings([batch_decoder.decode(form.records)], form)
    assert readings == get_expected_readings(table, form)
    interleaved_records = list(
        chain.from_iterable(zip(corrupt_records, form.records, strict=False))
    )
    interleaved_rows = batch_decoder.decode(interleaved_records)
    assert set(single_decoder.decode(form.records[:200]).times) <= set(interleaved_rows.times)
