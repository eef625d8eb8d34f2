"""Suggest, from a sample of records, the `[input]` settings that would decode them."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from sigsift.connectors.cells import parse_timestamp
from sigsift.connectors.field_names import is_row_number_field, is_timestamp_field, normalize_name
from sigsift.connectors.formats.config import RECORD_KEY, RECORD_TIMESTAMP, InputFormatConfig
from sigsift.connectors.formats.confluent_framing import is_framed
from sigsift.connectors.formats.documents import (
    Row,
    extract_column,
    extract_rows,
    flatten_row,
    get_field,
    iter_leaves,
)
from sigsift.connectors.formats.factory import create_decoder, create_payload_parser
from sigsift.connectors.formats.records import Record, RejectedError

InputSettings: TypeAlias = dict[str, str | None]

# Each decision is a majority vote, which a small sample settles. The costlier tests use fewer rows.
_MAX_SAMPLE_RECORDS = 500
_MAX_WIDTH_SAMPLE_ROWS = 50
_MAX_TIME_SAMPLE_ROWS = 20

_MIN_WIDE_ROW_NUMBERS = 4
"""A row in the long format may carry a few other numbers, such as a position or a quality flag."""

_UNIT_NAME_PATTERN = re.compile(
    r"vin|(unit|vehicle|device|asset|car|truck|machine|engine)(id|name)?|imei|host"
)
_SIGNAL_NAME_PATTERN = re.compile(
    r"(signal|sensor|metric|parameter|channel)(name|id)?|key|name|pid|path|spn"
)
_VALUE_NAME_PATTERN = re.compile(r"value|val|v|reading|fields")
_HEX_BYTES_PATTERN = re.compile(r"([0-9A-Fa-f]{2} ?)+")

_REGISTRY_SUGGESTION = (
    '[input]\nregistry = "http://HOST:8081"  # the records are in Confluent framing'
)
_DESCRIPTOR_SUGGESTION = (
    '[input]\ndescriptor = "FILE.desc"  # the records are binary: if Protobuf, name their schema'
)
_PLAIN_JSON_SUGGESTION = (
    "[input]\n# The records are plain JSON: leave out registry, descriptor and message."
)


def suggest_input_config(
    records: Sequence[Record], config: InputFormatConfig, target: str
) -> str | None:
    """Return an `[input]` section for `records`, or None if nothing better than `config` is found.

    If most records cannot be parsed, only the wire format is suggested. The field names can be
    suggested once that is set.
    """
    records = [record for record in records if record.value][:_MAX_SAMPLE_RECORDS]
    documents = _parse_documents(records, config)
    if 2 * len(documents) < len(records):
        return _suggest_wire_format(records, config)
    settings = _suggest_fields(documents, config, target)
    if not settings:
        return None
    if not settings["unit"]:
        has_keys = _is_mostly_true(record.key for record in records)
        settings["unit"] = RECORD_KEY if has_keys else config.unit
    settings["time"] = settings["time"] or RECORD_TIMESTAMP
    if config.dbc is None and _are_can_frames(_collect_rows(documents, settings["rows"])):
        return _format_section(settings | {"signal": None, "value": None, "dbc": "FILE.dbc"})
    suggested_config = config.model_copy(update=settings)
    if suggested_config != config and _can_decode(records, suggested_config, target):
        return _format_section(settings)
    return None


def _parse_documents(records: Sequence[Record], config: InputFormatConfig) -> list[Any]:
    """Return the documents of the records that can be parsed."""
    parse_payload = create_payload_parser(config)
    documents = []
    for record in records:
        with suppress(RejectedError):
            documents.append(parse_payload(record.value or b""))
    return documents


def _suggest_wire_format(records: Sequence[Record], config: InputFormatConfig) -> str | None:
    payloads = [record.value or b"" for record in records]
    if _is_mostly_true(map(is_framed, payloads)):
        return None if config.registry else _REGISTRY_SUGGESTION
    json_documents = _parse_documents(records, InputFormatConfig())
    if 2 * len(json_documents) > len(records):
        return _PLAIN_JSON_SUGGESTION
    if _is_mostly_true(map(_is_binary, payloads)) and not config.descriptor:
        return _DESCRIPTOR_SUGGESTION
    return None


def _is_binary(payload: bytes) -> bool:
    """Detect control bytes, or a leading 0x0A: Protobuf's tag for a string in field 1."""
    return min(payload) < ord("\t") or payload[0] == ord("\n")


def _suggest_fields(documents: list[Any], config: InputFormatConfig, target: str) -> InputSettings:
    """Return the field names, or {} if there are no rows. A configured name that fits is kept."""
    rows_field = config.rows
    if not (rows_field and _collect_rows(documents, rows_field)):
        rows_field = _find_rows_field(documents, target)
    rows = _collect_rows(documents, rows_field)
    if not rows:
        return {}
    names = _get_common_names(rows)
    unit = config.unit
    if unit not in (*names, RECORD_KEY):
        unit = _find_name(_UNIT_NAME_PATTERN, names)
    time = config.time
    if time not in (*names, RECORD_TIMESTAMP):
        time = _find_time_field(names, rows)
    settings = {"unit": unit, "time": time, "rows": rows_field, "signal": None, "value": None}

    other_names = [name for name in names if name not in (unit, time)]
    if config.signal in other_names and config.value in other_names:
        return settings | {"signal": config.signal, "value": config.value}
    signal = _find_name(_SIGNAL_NAME_PATTERN, [name for name in other_names if name != target])
    value = _find_name(_VALUE_NAME_PATTERN, other_names)
    if config.dbc or not (signal and value):
        return settings
    if _are_wide_rows(rows, [unit, time, rows_field, signal, value]):
        return settings
    return settings | {"signal": signal, "value": value}


def _collect_rows(documents: list[Any], rows_field: str | None) -> list[Row]:
    rows = []
    for document in documents:
        with suppress(RejectedError):
            rows += extract_rows(document, rows_field)
    return rows


def _get_common_names(rows: list[Row]) -> list[str]:
    """Return the field names that most rows have, shortest first."""
    name_counts = Counter(name for row in rows for name in {*flatten_row(row), *row})
    common_names = [name for name, count in name_counts.items() if 2 * count > len(rows)]
    return sorted(common_names, key=lambda name: (len(name), name))


def _find_rows_field(documents: list[Any], target: str) -> str | None:
    """Return the field that holds a list of objects in most records, unless those are wide rows."""
    parents = _collect_rows(documents, None)
    list_field_counts = Counter(
        ".".join(path)
        for parent in parents
        for path, value in iter_leaves(parent)
        if type(value) is list and value and type(value[0]) is dict
    )
    if not list_field_counts:
        return None
    [(name, count)] = list_field_counts.most_common(1)
    if 2 * count > len(parents) and not _are_wide_rows(parents, [target]):
        return name
    return None


def _are_wide_rows(rows: list[Row], key_fields: Sequence[str | None]) -> bool:
    """Return whether most rows have several numbers outside `key_fields`."""
    key_prefixes = tuple(f"{name}." for name in key_fields if name)

    def count_signals(row: Row) -> int:
        return sum(
            type(cell) in (int, float)
            and not f"{name}.".startswith(key_prefixes)
            and not is_timestamp_field(name, [cell])
            for name, cell in flatten_row(row).items()
        )

    sample = rows[:_MAX_WIDTH_SAMPLE_ROWS]
    return _is_mostly_true(count_signals(row) >= _MIN_WIDE_ROW_NUMBERS for row in sample)


def _find_time_field(names: list[str], rows: list[Row]) -> str | None:
    """Return the first field with times. Constant dates rank lower, and row numbers lowest."""

    def rank_field(name: str) -> tuple[bool, bool]:
        is_constant = len(set(extract_column(rows, name))) < 2
        return is_row_number_field(name), is_constant

    time_fields = (name for name in names if _has_times(name, rows))
    return min(time_fields, key=rank_field, default=None)


def _has_times(name: str, rows: list[Row]) -> bool:
    cells = extract_column(rows[:_MAX_TIME_SAMPLE_ROWS], name)
    if normalize_name(name) not in ("t", "ts", "cycle") and not is_timestamp_field(name, cells):
        return False
    return _is_mostly_true(not math.isnan(parse_timestamp(cell)) for cell in cells)


def _are_can_frames(rows: list[Row]) -> bool:
    return _is_mostly_true(
        "id" in row and _HEX_BYTES_PATTERN.fullmatch(str(get_field(row, "data"))) for row in rows
    )


def _find_name(pattern: re.Pattern[str], names: list[str]) -> str | None:
    """Return the first dotted name whose last component matches `pattern`."""
    for name in names:
        if pattern.fullmatch(normalize_name(name.rpartition(".")[2])):
            return name
    return None


def _can_decode(records: Sequence[Record], config: InputFormatConfig, target: str) -> bool:
    rows = create_decoder(config, target).decode(records)
    return bool(rows.names) and 2 * rows.rejected.total() < len(records)


def _is_mostly_true(flags: Iterable[object]) -> bool:
    counts = Counter(map(bool, flags))
    return counts[True] > counts[False]


def _format_section(settings: InputSettings) -> str:
    lines = ["[input]"]
    for key, name in settings.items():
        if name:
            lines.append(f"{key} = {json.dumps(name, ensure_ascii=False)}")
    return "\n".join(lines)
