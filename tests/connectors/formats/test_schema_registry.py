"""Test framed Avro and JSON records, and a registry that is unavailable."""

import base64
import json
import socket
from decimal import Decimal

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from sigsift.connectors.formats import create_decoder, schema_registry
from sigsift.connectors.formats.avro import create_avro_parser
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.records import RejectedError
from sigsift.errors import UnavailableError
from testing.decoding import decode_documents, make_records
from testing.schemas import make_avro_record_schema, serialize_avro


def make_avro_payload(registry, **values):
    """Register a schema with one int field per value, and return the framed record."""
    schema = make_avro_record_schema("Row", **dict.fromkeys(values, "int"))
    [payload] = serialize_avro(registry.url, schema, [values])
    return payload


def test_topic_may_mix_avro_versions_references_decimals_and_framed_json(registry):
    client = SchemaRegistryClient({"url": registry.url})
    price_type = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}
    fuel_schema = make_avro_record_schema("Fuel", price=price_type)
    client.register_schema("fuel", Schema(json.dumps(fuel_schema), "AVRO"))
    row_schema = make_avro_record_schema("Row", rpm="int", fuel=["null", "Fuel"])
    [newer_avro] = serialize_avro(
        registry.url,
        Schema(json.dumps(row_schema), "AVRO", [SchemaReference("Fuel", "fuel", 1)]),
        [{"rpm": 9, "fuel": {"price": Decimal("1.25")}}],
    )
    json_schema_id = client.register_schema("j", Schema("{}", "JSON"))
    framed_json = b"\0" + json_schema_id.to_bytes(4) + b'{"rpm":1}'
    older_avro = make_avro_payload(registry, rpm=800)
    rows = decode_documents([older_avro, newer_avro, framed_json], registry=registry.url)
    expected = {"rpm": [800, 9, 1], "fuel.price": [np.nan, 1.25, np.nan]}
    np.testing.assert_equal(rows.signals, expected)


@pytest.mark.parametrize("field_type", [["null", "Row"], {"type": "array", "items": "null"}])
def test_avro_schema_with_unbounded_records_is_rejected(field_type):
    schema = make_avro_record_schema("Row", next=field_type)
    with pytest.raises(RejectedError, match="unknown_schema"):
        create_avro_parser(json.dumps(schema), [])


def test_invalid_records_are_counted_and_each_schema_is_requested_once(registry):
    valid = make_avro_payload(registry, rpm=800)
    unframed = b"{}"
    unknown_schema = b"\0\0\0\0\x63x"
    header_only = valid[:5]
    registry.request_count = 0
    payloads = [valid, unframed, unknown_schema, header_only] * 3
    rows = decode_documents(payloads, registry=registry.url)
    assert rows.rejected == {"not_framed": 3, "unknown_schema": 3, "not_avro": 3}
    assert registry.request_count == 2


@pytest.mark.parametrize("status", [404, 503])
def test_unavailable_registry_counts_nothing_and_the_same_records_decode_later(registry, status):
    records = make_records([None, make_avro_payload(registry, rpm=800)])
    url = registry.url.replace("//", "//ann:secret@")
    decoder = create_decoder(InputFormatConfig(registry=url), "y")
    registry.outage = status
    with pytest.raises(UnavailableError, match=str(status)) as error:
        decoder.decode(records)
    assert "secret" not in str(error.value)

    registry.outage = None
    rows = decoder.decode(records)
    assert rows.values.tolist() == [[800]]
    assert rows.times.tolist() == [0]
    assert rows.rejected == {"tombstone": 1}
    assert base64.b64decode(registry.authorization.removeprefix("Basic ")) == b"ann:secret"

    registry.outage = status
    assert len(decoder.decode(records)) == 1


def test_unavailable_registry_raises_before_the_first_batch(registry, monkeypatch):
    monkeypatch.setattr("sigsift.connectors.formats.decoder.MAX_BATCH_BYTES", 1)
    payloads = [make_avro_payload(registry, a=1), make_avro_payload(registry, b=2)]
    cached_record, uncached_record = make_records(payloads)
    decoder = create_decoder(InputFormatConfig(registry=registry.url), "y")
    decoder.decode([cached_record])
    registry.outage = 503
    with pytest.raises(UnavailableError):
        next(decoder.decode_batches([cached_record, uncached_record]))


@pytest.mark.parametrize("is_listening", [False, True])
def test_registry_that_refuses_connections_or_times_out_is_unavailable(is_listening, monkeypatch):
    monkeypatch.setattr(schema_registry, "REQUEST_TIMEOUT_SECONDS", 0.1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if is_listening:
            server.listen()
        _, port = server.getsockname()
        with pytest.raises(UnavailableError):
            decode_documents([b"\0\0\0\0\1x"], registry=f"http://127.0.0.1:{port}")
