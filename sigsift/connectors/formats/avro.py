"""Parse Avro records with their writer's schema."""

import json
from collections.abc import Iterable
from io import BytesIO
from typing import Any

import msgspec
from fastavro import parse_schema, schemaless_reader
from fastavro.schema import SchemaParseException

from sigsift.connectors.formats.records import PayloadParser, RejectedError
from sigsift.limits import MAX_DEPTH


def create_avro_parser(schema_text: str, referenced_schemas: Iterable[str]) -> PayloadParser:
    """Return a parser for record bodies, or raise RejectedError for an invalid or unsafe schema.

    Timestamps become ISO 8601 text and decimals become their digits, as they would be in JSON.
    """
    named_types: dict[str, Any] = {}
    try:
        for referenced_text in referenced_schemas:
            parse_schema(json.loads(referenced_text), named_types)
        schema = parse_schema(json.loads(schema_text), named_types)
        _check_consumes_bytes(schema, named_types, depth=0)
    except (SchemaParseException, ValueError, KeyError, TypeError) as error:
        raise RejectedError("unknown_schema") from error
    has_logical_types = "logicalType" in str([schema, named_types])

    def parse_body(body: bytes) -> Any:
        try:
            document = schemaless_reader(BytesIO(body), schema)
        except Exception:  # fastavro has no exception type for bytes that do not match.
            raise RejectedError("not_avro") from None
        if has_logical_types:
            return msgspec.to_builtins(document, builtin_types=[bytes])
        return document

    return parse_body


def _check_consumes_bytes(schema: Any, named_types: dict[str, Any], depth: int) -> bool:
    """Return whether every value of `schema` takes at least one byte on the wire.

    Raise ValueError if a few bytes could exhaust the stack or the memory in fastavro: for a
    recursive type, or for an array of items that take no bytes.
    """
    if depth > MAX_DEPTH:
        raise ValueError(f"the schema is nested more than {MAX_DEPTH} levels deep")
    if isinstance(schema, str):
        if schema in named_types:
            return _check_consumes_bytes(named_types[schema], named_types, depth)
        return schema != "null"
    if isinstance(schema, list):
        for branch in schema:
            _check_consumes_bytes(branch, named_types, depth)
        return bool(schema)  # A union encodes the index of its branch.
    match schema["type"]:
        case "record" | "error":
            # A list, not a generator: every field must be checked.
            fields_consume_bytes = [
                _check_consumes_bytes(field["type"], named_types, depth + 1)
                for field in schema["fields"]
            ]
            return any(fields_consume_bytes)
        case "array":
            if not _check_consumes_bytes(schema["items"], named_types, depth + 1):
                raise ValueError("the schema has an array whose items take no bytes")
        case "map":
            _check_consumes_bytes(schema["values"], named_types, depth + 1)
    return bool(schema["type"] != "null" and schema.get("size", 1))
