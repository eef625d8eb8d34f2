"""Decode a few records in one call, and compare decoded readings with a source table."""

import json

import numpy as np

from sigsift.connectors.cells import encode_label, hash_unit_id
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.records import PlainRecord
from testing.tables import join_batches


def make_records(documents):
    """Return one record per document. Bytes and None (a tombstone) are used as the payload."""
    return [PlainRecord(_encode_payload(document)) for document in documents]


def _encode_payload(document):
    if document is None or isinstance(document, bytes):
        return document
    return json.dumps(document).encode()


def decode_in_batches(decoder, records, batch_size):
    """Return the result of `decoder.decode` for each `batch_size` records."""
    starts = range(0, len(records), batch_size)
    return [decoder.decode(records[start : start + batch_size]) for start in starts]


def decode_documents(documents, batch_size=None, target="y", **settings):
    """Decode `documents` with a new decoder and the given `[input]` settings, as `JoinedRows`."""
    decoder = create_decoder(InputFormatConfig(**settings), target)
    batches = decode_in_batches(decoder, make_records(documents), batch_size or len(documents))
    return join_batches(batches, decoder.get_warnings())


def create_form_decoder(form, **settings):
    """Return a decoder for an input form whose target is "fault". `settings` override its own."""
    return create_decoder(
        InputFormatConfig(**form.settings | settings), form.get_output_name("fault")
    )


def get_expected_readings(table, form):
    """Return the values that `form` should decode to, by unit hash, millisecond and name."""
    encode_target = table.text_labels.index if "dbc" in form.settings else encode_label
    readings = {}
    for unit, time_ms, name, cell in table.iter_readings():
        value = encode_target(cell) if name == table.target else np.float64(cell)
        readings[hash_unit_id(unit), time_ms, form.get_output_name(name)] = value
    return readings


def collect_readings(batches, form):
    """Check that no record was rejected, and return the values as `get_expected_readings` does."""
    readings = {}
    for rows in batches:
        assert not rows.rejected
        assert rows.values.dtype == np.float64
        assert rows.values.flags.c_contiguous
        columns = [
            *zip(rows.names, rows.values.T, strict=True),
            (form.get_output_name("fault"), rows.targets),
        ]
        for name, column in columns:
            for row in np.flatnonzero(~np.isnan(column)):
                time_ms = round(rows.times[row] * 1000)
                assert rows.times[row] == time_ms / 1000
                readings[rows.units[row], time_ms, name] = column[row]
    return readings
