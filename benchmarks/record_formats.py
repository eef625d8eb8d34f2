"""Encode the generated rows in each input format, with a plain decoder as the baseline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from io import BytesIO
from operator import attrgetter
from pathlib import Path
from typing import Any

import cantools
import fastavro
import numpy as np
import orjson

from benchmarks.daemon_load import Document, Record, encode_as_json, generate_documents
from testing import schemas

SIGNAL_COUNT = 24

CAN_MESSAGE_COUNT = 7
SIGNALS_PER_CAN_MESSAGE = 4
"""Four signals of 16 bits fill the 8 bytes of a classic CAN frame."""

CONFLUENT_HEADER_BYTES = 5
"""The magic byte and the schema id."""


@dataclass(frozen=True)
class EncodedInput:
    """Records in one format, and what the daemon and the baseline need to read them."""

    records: list[Record]
    input_section: dict[str, Any]
    """The keys of the daemon's `[input]` section."""
    decode: Callable[[bytes], object]
    """Decodes one record value with the format's usual library."""
    target_field: str = "target"


def encode_single_readings(row_count: int) -> EncodedInput:
    """Encode each value of each row, including the target, as a JSON record of its own."""
    readings = (
        {"unit": row["unit"], "time": row["time"], "signal": name, "value": value}
        for row in generate_documents(SIGNAL_COUNT, row_count)
        for name, value in _get_readings(row).items()
    )
    return EncodedInput(
        records=list(encode_as_json(readings)),
        input_section={"signal": "signal", "value": "value"},
        decode=orjson.loads,
    )


def encode_can_frames(row_count: int, directory: Path) -> EncodedInput:
    """Encode each row as CAN frames in JSON records, and write their DBC file to `directory`."""
    dbc_path = directory / "bus.dbc"
    dbc_path.write_text(_format_dbc())
    database = cantools.database.load_file(dbc_path)

    def decode_frame(value: bytes) -> object:
        frame = orjson.loads(value)
        payload = bytes.fromhex(frame["data"])
        return database.decode_message(frame["id"], payload, decode_choices=False)

    # The target takes the last signal of the last message.
    rows = generate_documents(CAN_MESSAGE_COUNT * SIGNALS_PER_CAN_MESSAGE - 1, row_count)
    frames = (frame for row in rows for frame in _split_into_frames(row))
    return EncodedInput(
        records=list(encode_as_json(frames)),
        input_section={"dbc": dbc_path},
        decode=decode_frame,
        target_field=f"M{CAN_MESSAGE_COUNT - 1}.S{SIGNALS_PER_CAN_MESSAGE - 1}",
    )


def encode_avro(row_count: int, registry_url: str) -> EncodedInput:
    """Encode each row as Confluent-framed Avro, and register the schema at `registry_url`."""
    rows = list(generate_documents(SIGNAL_COUNT, row_count))
    key_types = {"unit": "string", "time": "long"}
    fields = [{"name": name, "type": key_types.get(name, "double")} for name in rows[0]]
    schema = {"type": "record", "name": "Row", "fields": fields}
    parsed_schema = fastavro.parse_schema(schema)

    def decode_row(value: bytes) -> object:
        return fastavro.schemaless_reader(BytesIO(value[CONFLUENT_HEADER_BYTES:]), parsed_schema)

    keys = (row["unit"] for row in rows)
    values = schemas.serialize_avro(registry_url, schema, rows)
    return EncodedInput(
        records=list(zip(keys, values, strict=True)),
        input_section={"registry": registry_url},
        decode=decode_row,
    )


def encode_protobuf(row_count: int, directory: Path) -> EncodedInput:
    """Encode each row as a Protobuf message, and write its descriptor set to `directory`."""
    rows = list(generate_documents(SIGNAL_COUNT, row_count))
    field_names = list(rows[0])
    key_types = {"unit": "TYPE_STRING", "time": "TYPE_INT64"}
    fields = " ".join(
        f'field {{name: "{name}" number: {number} type: {key_types.get(name, "TYPE_DOUBLE")}}}'
        for number, name in enumerate(field_names, start=1)
    )
    descriptor_set = schemas.parse_descriptor_set(
        f'name: "row.proto" message_type {{name: "Row" {fields}}}'
    )
    descriptor_path = directory / "row.desc"
    descriptor_path.write_bytes(descriptor_set.SerializeToString())
    row_class = schemas.create_message_class(descriptor_set, "Row")
    get_field_values = attrgetter(*field_names)

    def decode_row(value: bytes) -> object:
        # Parsing alone creates no Python values, so the baseline also reads every field.
        return get_field_values(row_class.FromString(value))

    return EncodedInput(
        records=[(row["unit"], row_class(**row).SerializeToString()) for row in rows],
        input_section={"descriptor": descriptor_path},
        decode=decode_row,
    )


def _get_readings(row: Document) -> Document:
    """Return the signals and the target of `row`."""
    return {name: value for name, value in row.items() if name not in ("unit", "time")}


def _format_dbc() -> str:
    """Return a DBC file whose signals are signed 16-bit integers with a scale of 0.01."""
    lines = ['VERSION ""', "BS_:", "BU_: ECU"]
    for message_index in range(CAN_MESSAGE_COUNT):
        lines.append(f"BO_ {message_index + 1} M{message_index}: 8 ECU")
        for signal_index in range(SIGNALS_PER_CAN_MESSAGE):
            start_bit = 16 * signal_index
            lines.append(f' SG_ S{signal_index} : {start_bit}|16@1- (0.01,0) [0|0] "" ECU')
    return "\n".join(lines) + "\n"


def _split_into_frames(row: Document) -> Iterator[Document]:
    values = np.array(list(_get_readings(row).values()))
    payloads = (values * 100).astype("<i2").reshape(CAN_MESSAGE_COUNT, SIGNALS_PER_CAN_MESSAGE)
    for frame_id, payload in enumerate(payloads, start=1):
        data = payload.tobytes().hex()
        yield {"unit": row["unit"], "time": row["time"], "id": frame_id, "data": data}
