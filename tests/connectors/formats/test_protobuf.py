"""Test Protobuf records, with schemas from a registry and from a descriptor file."""

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.json_format import MessageToDict

from sigsift.connectors.cells import hash_unit_id, signal_value
from sigsift.connectors.formats import create_decoder
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.formats.protobuf_documents import convert_to_document
from sigsift.errors import InputError
from testing.decoding import decode_documents
from testing.schemas import create_message_class, parse_descriptor_set, serialize_protobuf

# Modelled on Tesla's Fleet Telemetry schema.
DESCRIPTOR_SET = parse_descriptor_set(
    """name: "value.proto" package: "t"
    enum_type {name: "Shift" value {name: "P" number: 0} value {name: "D" number: 5}}
    message_type {name: "Value" oneof_decl {name: "value"}
      field {name: "double_value" number: 5 type: TYPE_DOUBLE oneof_index: 0}
      field {name: "shift_state_value" number: 9 type_name: ".t.Shift" oneof_index: 0}
      field {name: "invalid" number: 10 type: TYPE_BOOL oneof_index: 0}}""",
    """name: "data.proto" package: "t"
    dependency: ["value.proto", "google/protobuf/timestamp.proto"]
    enum_type {name: "Field"
      value {name: "Soc" number: 0} value {name: "Gear" number: 1} value {name: "Odo" number: 2}}
    message_type {name: "Datum" field {name: "key" number: 1 type_name: ".t.Field"}
      field {name: "value" number: 2 type_name: ".t.Value"}}
    message_type {name: "Payload"
      field {name: "data" number: 1 type_name: ".t.Datum" label: LABEL_REPEATED}
      field {name: "created_at" number: 2 type_name: ".google.protobuf.Timestamp"}
      field {name: "vin" number: 3 type: TYPE_STRING}
      nested_type {name: "Other"}
      nested_type {name: "Row" field {name: "rpm" number: 1 type: TYPE_INT64}
        field {name: "cell" number: 2 type_name: ".t.Payload.Row.CellEntry" label: LABEL_REPEATED}
        nested_type {name: "CellEntry" options {map_entry: true}
          field {name: "key" number: 1 type: TYPE_INT32}
          field {name: "value" number: 2 type: TYPE_FLOAT}}}}""",
)


@pytest.fixture(params=["registry", "descriptor"])
def get_schema_settings(request, registry, tmp_path):
    """A function that returns the `[input]` settings that locate a message type."""
    if request.param == "registry":
        return lambda _: {"registry": registry.url}
    path = tmp_path / "t.desc"
    path.write_bytes(DESCRIPTOR_SET.SerializeToString())
    return lambda message_name: {"descriptor": path, "message": message_name}


def test_pairs_with_imports_and_enums_decode_like_json(registry, get_schema_settings):
    values = [{"double_value": 0}, {"shift_state_value": "D"}, {"invalid": True}]
    data = [{"key": key, "value": value} for key, value in enumerate(values)]
    payload_class = create_message_class(DESCRIPTOR_SET, "t.Payload")
    message = payload_class(vin="v1", created_at={"seconds": 9}, data=data)
    rows = decode_documents(
        serialize_protobuf(registry.url, [message]),
        unit="vin",
        time="created_at",
        rows="data",
        signal="key",
        value="value",
        **get_schema_settings("t.Payload"),
    )
    np.testing.assert_equal(rows.signals, {"Soc": [0], "Gear": [signal_value("D")], "Odo": np.nan})
    assert rows.units.tolist() == [hash_unit_id("v1")]
    assert rows.times.tolist() == [9]


def test_nested_type_keeps_zeros_and_flattens_maps(registry, get_schema_settings):
    row_class = create_message_class(DESCRIPTOR_SET, "t.Payload.Row")
    payloads = serialize_protobuf(registry.url, [row_class(rpm=0), row_class(rpm=7, cell={1: 3.5})])
    truncated = [payloads[1][:-1], payloads[1][:6]]
    rows = decode_documents(payloads + truncated, **get_schema_settings("t.Payload.Row"))
    np.testing.assert_equal(rows.signals, {"rpm": [0, 7], "cell.1": [np.nan, 3.5]})
    assert rows.rejected == {"not_protobuf": 2}


@pytest.mark.parametrize(
    ("content", "message_name", "remedy"),
    [
        (None, None, "No such file"),
        (b'syntax = "proto3";', None, "--descriptor_set_out"),
        (b"", None, "--descriptor_set_out"),
        (
            FileDescriptorSet(file=DESCRIPTOR_SET.file[2:]).SerializeToString(),
            None,
            "--include_imports",
        ),
        (DESCRIPTOR_SET.SerializeToString(), None, "t.Datum, t.Payload"),
        (DESCRIPTOR_SET.SerializeToString(), "Payload", 'Closest: "t.Payload"'),
    ],
    ids=["absent", "source", "empty", "no_imports", "no_message", "wrong_message"],
)
def test_invalid_descriptor_raises_with_a_remedy(content, message_name, remedy, tmp_path):
    path = tmp_path / "t.desc"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=remedy):
        create_decoder(InputFormatConfig(descriptor=path, message=message_name), "y")


def test_message_of_mostly_plain_fields_converts_like_json_format():
    plain_fields = " ".join(
        f'field {{name: "s{number}" number: {number} type: TYPE_DOUBLE}}' for number in range(1, 11)
    )
    descriptor_set = parse_descriptor_set(
        f"""name: "w.proto" dependency: "google/protobuf/timestamp.proto"
        enum_type {{name: "Gear" value {{name: "P" number: 0}} value {{name: "D" number: 1}}}}
        message_type {{name: "Wide" {plain_fields} oneof_decl {{name: "_soc"}}
          field {{name: "gear" number: 11 type: TYPE_ENUM type_name: ".Gear"}}
          field {{name: "at" number: 12 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp"}}
          field {{name: "soc" number: 13 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true}}
        }}"""
    )
    wide_class = create_message_class(descriptor_set, "Wide")
    for message in (wide_class(), wide_class(s2=1.5, gear="D", at={"seconds": 9}, soc=0)):
        expected = MessageToDict(message, always_print_fields_with_no_presence=True)
        assert convert_to_document(message) == expected
