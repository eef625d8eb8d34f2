"""Encode one table in every form that sigsift reads, with the `[input]` settings that read it.

    with serve_registry() as registry:
        form = WIRE_FORMS["avro"](table, directory, registry.url)    # form.settings, form.records
    form = FILE_FORMS["candump"](table, directory)                   # form.settings, form.paths

Some forms cannot keep a column's name. Use `form.get_output_name(column)` for all columns.
"""

import csv
import gzip
import json
import math
import struct
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from operator import itemgetter

import can
import numpy as np
import polars as pl

from sigsift.connectors.formats.records import PlainRecord
from testing import schemas

WIDE_SETTINGS = {"unit": "unit", "time": "time"}
LONG_SETTINGS = {"unit": "vin", "time": "ts", "signal": "signal", "value": "value"}

_ROWS_PER_UPLOAD = 5
_FIRST_CAN_ID = 0x100
_CAN_NAME_TEMPLATE = "{}.value"


@dataclass
class SourceTable:
    """Columns as plain lists, with each unit's rows in time order. None is missing."""

    units: list
    """Text that is valid as a file name."""
    times: list
    """Seconds since 1970, with a resolution of one millisecond."""
    signals: dict
    """Columns of numbers, under names that are identifiers."""
    target: str
    labels: list
    """Numbers or text. The CAN forms encode text as its index in `text_labels`."""

    @property
    def text_labels(self):
        return sorted({label for label in self.labels if isinstance(label, str)})

    def iter_rows(self):
        """Yield each row's unit, time in milliseconds, and cells by name with the target last."""
        columns = self.signals | {self.target: self.labels}
        for row, (unit, time) in enumerate(zip(self.units, self.times, strict=True)):
            yield unit, round(time * 1000), {name: cells[row] for name, cells in columns.items()}

    def iter_readings(self):
        """Yield the unit, time in milliseconds, name and value of each cell that is not missing."""
        for unit, time_ms, cells in self.iter_rows():
            for name, cell in _drop_missing(cells).items():
                yield unit, time_ms, name, cell


@dataclass
class InputForm:
    """A table in one form, as either records or files."""

    settings: dict
    """The `[input]` settings that read it."""
    records: list = field(default_factory=list)
    """Each has a `key`, a `value` and a `timestamp` in milliseconds, ready to be produced."""
    paths: list = field(default_factory=list)
    name_template: str = "{}"

    def get_output_name(self, column):
        """Return the name under which this form's decoder reports a column of the table."""
        return self.name_template.format(column)


def make_small_table(row_count=40):
    """Return two interleaved units at 10 Hz, with three signals and the text target "fault"."""
    rng = np.random.default_rng(0)
    signals = {
        "rpm": rng.uniform(700, 4000, row_count).round(1).tolist(),
        "gear": rng.integers(0, 4, row_count).tolist(),
        "trim": [None if row % 7 == 3 else round(rng.normal(), 2) for row in range(row_count)],
    }
    return SourceTable(
        units=[f"v{row % 2}" for row in range(row_count)],
        times=[(1_700_000_000_000 + 100 * (row // 2)) / 1000 for row in range(row_count)],
        signals=signals,
        target="fault",
        labels=rng.choice(["none", "misfire"], row_count).tolist(),
    )


def _drop_missing(cells):
    return {name: cell for name, cell in cells.items() if cell is not None}


def _group_by_unit(rows):
    """Group tuples whose first item is a unit."""
    return groupby(sorted(rows, key=itemgetter(0)), key=itemgetter(0))


def _make_json_record(unit, time_ms, document):
    return PlainRecord(json.dumps(document).encode(), unit.encode(), time_ms)


def _make_binary_records(table, payloads):
    return [
        PlainRecord(payload, unit.encode(), time_ms)
        for (unit, time_ms, _), payload in zip(table.iter_rows(), payloads, strict=True)
    ]


def _encode_flat(table, *_):
    records = [
        _make_json_record(unit, time_ms, {"unit": unit, "time": time_ms / 1000} | cells)
        for unit, time_ms, cells in table.iter_rows()
    ]
    return InputForm(WIDE_SETTINGS, records)


def _encode_nested(table, *_):
    """Nested objects, with times in microseconds and NaN as Python's `json` writes it."""
    records = []
    for unit, time_ms, cells in table.iter_rows():
        data = {name: math.nan if cell is None else cell for name, cell in cells.items()}
        document = {"meta": {"vin": unit, "at": time_ms * 1000}, "data": data}
        records.append(_make_json_record(unit, time_ms, document))
    return InputForm({"unit": "meta.vin", "time": "meta.at"}, records, name_template="data.{}")


def _encode_keyed(table, *_):
    """The unit and time only in the record's key and timestamp, and numbers as text."""
    records = []
    for unit, time_ms, cells in table.iter_rows():
        document = {name: str(cell) for name, cell in _drop_missing(cells).items()}
        records.append(_make_json_record(unit, time_ms, document))
    return InputForm({"unit": "$key", "time": "$timestamp"}, records)


def _iter_uploads(table):
    """Yield a unit, a time in milliseconds and a few consecutive rows of that unit."""
    for unit, unit_rows in _group_by_unit(table.iter_rows()):
        rows = [{"time": time_ms} | cells for _, time_ms, cells in unit_rows]
        for start in range(0, len(rows), _ROWS_PER_UPLOAD):
            yield unit, rows[start]["time"], rows[start : start + _ROWS_PER_UPLOAD]


def _encode_array_of_rows(table, *_):
    records = [
        _make_json_record(unit, time_ms, {"unit": unit, "samples": rows})
        for unit, time_ms, rows in _iter_uploads(table)
    ]
    return InputForm(WIDE_SETTINGS | {"rows": "samples"}, records)


def _encode_bare_array(table, *_):
    records = [
        _make_json_record(unit, time_ms, [{"unit": unit} | row for row in rows])
        for unit, time_ms, rows in _iter_uploads(table)
    ]
    return InputForm(WIDE_SETTINGS, records)


def _encode_long(table, *_):
    records = []
    for unit, time_ms, name, cell in table.iter_readings():
        document = {"vin": unit, "ts": time_ms, "signal": name, "value": cell}
        records.append(_make_json_record(unit, time_ms, document))
    return InputForm(LONG_SETTINGS, records)


def _wrap_tesla_value(cell):
    if type(cell) is float:
        return {"doubleValue": cell}
    if type(cell) is int:
        return {"longValue": str(cell)}
    if type(cell) is str:
        return {"stringValue": cell}
    return {"invalid": True}


def _encode_tesla(table, *_):
    records = []
    for unit, time_ms, cells in table.iter_rows():
        data = [{"key": name, "value": _wrap_tesla_value(cell)} for name, cell in cells.items()]
        created_at = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat().replace("+00:00", "Z")
        document = {"data": data, "createdAt": created_at, "vin": unit, "isResend": False}
        records.append(_make_json_record(unit, time_ms, document))
    settings = {
        "unit": "vin",
        "time": "createdAt",
        "rows": "data",
        "signal": "key",
        "value": "value",
    }
    return InputForm(settings, records)


def _encode_telegraf(table, *_):
    records = []
    for unit, time_ms, cells in table.iter_rows():
        document = {
            "fields": _drop_missing(cells),
            "name": "car",
            "tags": {"host": "gateway", "vin": unit},
            "timestamp": time_ms * 10**6,
        }
        records.append(_make_json_record(unit, time_ms, document))
    settings = {"unit": "tags.vin", "time": "timestamp", "signal": "name", "value": "fields"}
    return InputForm(settings, records, name_template="car.{}")


def _encode_avro(table, _directory, registry_url):
    field_types = {"unit": "string", "time": {"type": "long", "logicalType": "timestamp-millis"}}
    field_types |= {name: ["null", "double"] for name in table.signals}
    field_types[table.target] = ["null", "double", "string"]
    schema = schemas.make_avro_record_schema("Row", **field_types)
    documents = [
        {"unit": unit, "time": time_ms} | cells for unit, time_ms, cells in table.iter_rows()
    ]
    payloads = schemas.serialize_avro(registry_url, schema, documents)
    settings = WIDE_SETTINGS | {"registry": registry_url}
    return InputForm(settings, _make_binary_records(table, payloads))


def _make_protobuf_messages(table):
    """Return a descriptor set with the type fleet.Row, and one message per row."""
    field_types = dict.fromkeys(table.signals, "DOUBLE")
    field_types[table.target] = "STRING" if table.text_labels else "DOUBLE"
    optional_fields = "".join(
        f'field {{name: "{name}" number: {index + 3} type: TYPE_{field_type} oneof_index: {index} '
        f'proto3_optional: true}} oneof_decl {{name: "_{name}"}}'
        for index, (name, field_type) in enumerate(field_types.items())
    )
    descriptor_set = schemas.parse_descriptor_set(
        f"""name: "row.proto" package: "fleet" dependency: "google/protobuf/timestamp.proto"
        message_type {{name: "Row" field {{name: "unit" number: 1 type: TYPE_STRING}}
          field {{name: "time" number: 2 type_name: ".google.protobuf.Timestamp"}}
          {optional_fields}}}"""
    )
    row_class = schemas.create_message_class(descriptor_set, "fleet.Row")
    messages = []
    for unit, time_ms, cells in table.iter_rows():
        time = {"seconds": time_ms // 1000, "nanos": time_ms % 1000 * 10**6}
        messages.append(row_class(unit=unit, time=time, **cells))
    return descriptor_set, messages


def _encode_protobuf_in_registry(table, _directory, registry_url):
    _, messages = _make_protobuf_messages(table)
    payloads = schemas.serialize_protobuf(registry_url, messages)
    settings = WIDE_SETTINGS | {"registry": registry_url}
    return InputForm(settings, _make_binary_records(table, payloads))


def _encode_protobuf_by_descriptor(table, directory, *_):
    descriptor_set, messages = _make_protobuf_messages(table)
    path = directory / "row.desc"
    path.write_bytes(descriptor_set.SerializeToString())
    payloads = [message.SerializeToString() for message in messages]
    settings = WIDE_SETTINGS | {"descriptor": str(path), "message": "fleet.Row"}
    return InputForm(settings, _make_binary_records(table, payloads))


def _make_can_frames(table, directory):
    """Write a DBC with one message per column, whose only signal is a double.

    Return its path, and each reading as a unit, a time in milliseconds, a frame id and data.
    """
    names = [*table.signals, table.target]
    frame_ids = {name: frame_id for frame_id, name in enumerate(names, _FIRST_CAN_ID)}
    lines = ['VERSION ""', "BU_: ECU"]
    for name, frame_id in frame_ids.items():
        lines += [f"BO_ {frame_id} {name}: 8 ECU", ' SG_ value : 0|64@1- (1,0) [0|0] "" ECU']
    lines += [f"SIG_VALTYPE_ {frame_id} value : 2;" for frame_id in frame_ids.values()]
    dbc_path = directory / "bus.dbc"
    dbc_path.write_text("\n".join(lines) + "\n")
    label_codes = {label: code for code, label in enumerate(table.text_labels)}
    frames = [
        (unit, time_ms, frame_ids[name], struct.pack("<d", label_codes.get(cell, cell)))
        for unit, time_ms, name, cell in table.iter_readings()
    ]
    return str(dbc_path), frames


def _encode_can_frames(table, directory, *_):
    dbc_path, frames = _make_can_frames(table, directory)
    records = []
    for unit, time_ms, frame_id, data in frames:
        document = {"unit": unit, "time": time_ms, "id": frame_id, "data": data.hex()}
        records.append(_make_json_record(unit, time_ms, document))
    return InputForm(WIDE_SETTINGS | {"dbc": dbc_path}, records, name_template=_CAN_NAME_TEMPLATE)


WIRE_FORMS = {
    "flat": _encode_flat,
    "nested": _encode_nested,
    "keyed": _encode_keyed,
    "array_of_rows": _encode_array_of_rows,
    "bare_array": _encode_bare_array,
    "long": _encode_long,
    "tesla": _encode_tesla,
    "telegraf": _encode_telegraf,
    "avro": _encode_avro,
    "protobuf_in_registry": _encode_protobuf_in_registry,
    "protobuf_by_descriptor": _encode_protobuf_by_descriptor,
    "can_frames": _encode_can_frames,
}
"""Each takes a table, a directory and a registry URL. The last two are needed only by some."""


def _make_wide_frame(table):
    columns = {"unit": table.units, "time": table.times, **table.signals}
    return pl.DataFrame(columns | {table.target: table.labels}, strict=False)


def _make_long_frame(readings):
    rows = [(unit, time_ms, name, str(cell)) for unit, time_ms, name, cell in readings]
    return pl.DataFrame(rows, list(LONG_SETTINGS.values()), orient="row")


def _save_wide_csv(table, directory):
    path = directory / "wide.csv"
    _make_wide_frame(table).write_csv(path)
    return InputForm(WIDE_SETTINGS, paths=[path])


def _save_wide_parquet(table, directory):
    path = directory / "wide.parquet"
    _make_wide_frame(table).write_parquet(path)
    return InputForm(WIDE_SETTINGS, paths=[path])


def _save_long_csv(table, directory):
    path = directory / "long.csv"
    _make_long_frame(table.iter_readings()).write_csv(path)
    return InputForm(LONG_SETTINGS, paths=[path])


def _save_long_parquet_by_signal(table, directory):
    """All readings of one signal before those of the next, so the file is not in time order."""
    names = [*table.signals, table.target]
    readings = sorted(table.iter_readings(), key=lambda reading: names.index(reading[2]))
    path = directory / "long.parquet"
    _make_long_frame(readings).write_parquet(path)
    return InputForm(LONG_SETTINGS, paths=[path])


def _save_phone_app(table, directory):
    """One file per unit, quoted, with semicolons between cells and at the end of each line."""
    paths = []
    for unit, readings in _group_by_unit(table.iter_readings()):
        path = directory / f"{unit}.csv"
        with path.open("w") as file:
            writer = csv.writer(file, delimiter=";", quoting=csv.QUOTE_ALL, lineterminator=";\n")
            writer.writerow(["SECONDS", "PID", "VALUE", "UNITS"])
            for _, time_ms, name, cell in readings:
                writer.writerow([time_ms / 1000, name, cell, "°C"])
        paths.append(path)
    return InputForm({"time": "SECONDS", "signal": "PID", "value": "VALUE"}, paths=paths)


def _save_candump(table, directory):
    dbc_path, frames = _make_can_frames(table, directory)
    paths = []
    for unit, unit_frames in _group_by_unit(frames):
        text = "".join(
            f"({time_ms / 1000:.6f}) can0 {frame_id:03X}#{data.hex().upper()}\n"
            for _, time_ms, frame_id, data in unit_frames
        )
        path = directory / f"{unit}.log.gz"
        path.write_bytes(gzip.compress(text.encode()))
        paths.append(path)
    return InputForm({"dbc": dbc_path}, paths=paths, name_template=_CAN_NAME_TEMPLATE)


def _save_blf(table, directory):
    dbc_path, frames = _make_can_frames(table, directory)
    paths = []
    for unit, unit_frames in _group_by_unit(frames):
        path = directory / f"{unit}.blf"
        with can.Logger(path) as logger:
            for _, time_ms, frame_id, data in unit_frames:
                logger(can.Message(time_ms / 1000, frame_id, is_extended_id=False, data=data))
        paths.append(path)
    return InputForm({"dbc": dbc_path}, paths=paths, name_template=_CAN_NAME_TEMPLATE)


def _save_json_lines(wire_form_name, table, directory):
    form = WIRE_FORMS[wire_form_name](table, directory)
    path = directory / f"{wire_form_name}.jsonl"
    path.write_bytes(b"".join(record.value + b"\n" for record in form.records))
    return replace(form, records=[], paths=[path])


FILE_FORMS = {
    "wide_csv": _save_wide_csv,
    "wide_parquet": _save_wide_parquet,
    "long_csv": _save_long_csv,
    "long_parquet_by_signal": _save_long_parquet_by_signal,
    "phone_app": _save_phone_app,
    "candump": _save_candump,
    "blf": _save_blf,
    "flat_lines": partial(_save_json_lines, "flat"),
    "nested_lines": partial(_save_json_lines, "nested"),
    "array_of_rows_lines": partial(_save_json_lines, "array_of_rows"),
    "bare_array_lines": partial(_save_json_lines, "bare_array"),
    "long_lines": partial(_save_json_lines, "long"),
    "tesla_lines": partial(_save_json_lines, "tesla"),
    "telegraf_lines": partial(_save_json_lines, "telegraf"),
    "can_frames_lines": partial(_save_json_lines, "can_frames"),
}
"""Each takes a table and a directory."""
