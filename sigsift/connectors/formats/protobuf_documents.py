"""Convert a Protobuf message to plain Python values, several times faster than `json_format`."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, TypeAlias

from google.protobuf.json_format import MessageToDict

from sigsift.connectors.formats.records import RejectedError
from sigsift.limits import MAX_RECORD_VALUES

Converter: TypeAlias = Callable[[Any], Any]

_CONVERTER_CACHE_SIZE = 1024
"""Message types whose converter is kept. Each version of a schema adds its own types."""


def convert_to_document(message: Any) -> Any:
    """Return `message` as dicts, lists and scalars, with enums by name.

    A proto3 number that is absent from the wire is 0, unless it is declared `optional`.
    """
    return _create_message_converter(message.DESCRIPTOR)(message)


@lru_cache(maxsize=_CONVERTER_CACHE_SIZE)
def _create_message_converter(descriptor: Any) -> Converter:
    if descriptor.full_name == "google.protobuf.Duration":
        return lambda duration: duration.seconds + duration.nanos / 1e9
    if descriptor.full_name.startswith("google.protobuf."):
        return MessageToDict
    converters = {
        field: (field.name, _create_field_converter(field)) for field in descriptor.fields
    }
    defaults: dict[str, Any] = {
        name: [] if field.is_repeated else (convert or _keep_value)(field.default_value)
        for field, (name, convert) in converters.items()
        if not field.has_presence and not _is_map(field)
    }
    plain_names = [
        name for field, (name, convert) in converters.items() if not (field.has_presence or convert)
    ]
    other_fields = [field for field in converters if field.name not in plain_names]
    # A plain field always has a value, and is faster to read by name than through `ListFields`.
    # Other fields are slower by name, so this pays only if most fields are plain.
    reads_by_name = len(plain_names) > 2 * len(other_fields) + 1 and not descriptor.extension_ranges
    get_plain_values = attrgetter(*plain_names or [""])

    def convert_message(message: Any) -> dict[str, Any]:
        document = defaults.copy()
        if reads_by_name:
            document.update(zip(plain_names, get_plain_values(message), strict=True))
            set_fields = _iter_set_fields(message, other_fields)
        else:
            set_fields = message.ListFields()
        for field, value in set_fields:
            # An extension is not among the descriptor's fields.
            name, convert = converters.get(field) or (field.name, _create_field_converter(field))
            document[name] = convert(value) if convert else value
        return document

    return convert_message


def _iter_set_fields(message: Any, fields: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield what `ListFields` would return, for `fields` only."""
    for field in fields:
        name = field.name
        is_set = message.HasField(name) if field.has_presence else getattr(message, name)
        if is_set:
            yield field, getattr(message, name)


def _create_field_converter(field: Any) -> Converter | None:
    """Return the converter of a field's whole value, or None if it needs no conversion."""
    if _is_map(field):
        value_field = field.message_type.fields_by_name["value"]
        convert_value = _create_value_converter(value_field) or _keep_value
        return lambda entries: {str(key): convert_value(entries[key]) for key in sorted(entries)}
    convert = _create_value_converter(field)
    if field.is_repeated:
        values_per_item = len(field.message_type.fields) if field.message_type else 1
        return partial(_convert_items, convert or _keep_value, values_per_item)
    return convert


def _convert_items(convert: Converter, values_per_item: int, items: Any) -> list[Any]:
    # An empty message takes two bytes on the wire, but expands to a default for every field.
    if len(items) * values_per_item > MAX_RECORD_VALUES:
        raise RejectedError("too_large")
    return list(map(convert, items))


def _create_value_converter(field: Any) -> Converter | None:
    """Return the converter of one value of `field`, or None for a scalar."""
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number) or f"{field.enum_type.name} {number}"
    return convert_to_document if field.message_type else None


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _keep_value(value: Any) -> Any:
    return value
