"""Compile a stream's fields into a msgspec struct, so that a row needs no Python work per value."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from sigsift.connectors.formats.documents import FieldPath, Row
from sigsift.limits import MAX_TEXT_LENGTH

_ShortText = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_LENGTH)]
_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]

NUMBER_TYPE: Any = float | None
CELL_TYPE: Any = _ShortText | _Int64 | float | bool | None
LIST_TYPE: Any = list | None

SCHEMA_MISMATCH_ERRORS = (ValueError, TypeError, OverflowError, RecursionError)
"""What msgspec raises for a row that does not match the schema."""

_UNSUPPORTED_KEY_PATTERN = re.compile(r'["\\\x00-\x1f\x7f]')
"""Characters that msgspec does not allow in a field name, and the placeholder prefix."""

_PLACEHOLDER_PREFIX = "\x7f"


class FieldSpec(NamedTuple):
    """The location and the type of one field."""

    path: FieldPath
    """Empty for a field that has not been seen."""
    value_type: Any
    """`NUMBER_TYPE`, `CELL_TYPE` or `LIST_TYPE`."""


class CompiledSchema:
    """Reads rows that have no fields other than `specs`, each with a value of its type.

    >>> specs = [FieldSpec(("gps", "speed"), NUMBER_TYPE), FieldSpec(("mode",), CELL_TYPE)]
    >>> schema = CompiledSchema(specs)
    >>> schema.to_tuple(schema.decode_json(b'{"gps": {"speed": 3}}'))
    (3.0, None)
    """

    def __init__(self, specs: Sequence[FieldSpec]) -> None:
        struct_specs = _replace_unsupported_paths(specs)
        self._struct_type, attribute_paths = _define_struct(struct_specs)
        self.decode_json: Callable[[Any], Any] = msgspec.json.Decoder(self._struct_type).decode
        """Decode a JSON payload to a struct."""
        self.to_tuple: Callable[[Any], tuple[Any, ...]] = astuple
        """Return a struct's values in the order of `specs`."""
        if any(len(spec.path) > 1 for spec in struct_specs.values()):
            self.to_tuple = attrgetter(*(attribute_paths[index] for index in struct_specs))

    def convert_row(self, row: Row) -> Any:
        """Convert a row that is already parsed to a struct."""
        return msgspec.convert(row, self._struct_type)


def _replace_unsupported_paths(specs: Sequence[FieldSpec]) -> dict[int, FieldSpec]:
    """Return `specs` by index, with a placeholder for each path that a struct cannot hold.

    Such a path is empty, is also the path of an object, or has an unsupported character. A row
    with a value there does not match the schema, and is read field by field.
    """
    object_paths = {spec.path[:end] for spec in specs for end in range(len(spec.path))} | {()}
    struct_specs = dict(enumerate(specs))
    for index, spec in enumerate(specs):
        if spec.path in object_paths or _UNSUPPORTED_KEY_PATTERN.search("".join(spec.path)):
            struct_specs[index] = FieldSpec((f"{_PLACEHOLDER_PREFIX}{index}",), spec.value_type)
    return struct_specs


def _define_struct(specs: Mapping[int, FieldSpec]) -> tuple[Any, dict[int, str]]:
    """Return the struct type of one object, and the dotted attribute that holds each field."""
    specs_by_key: defaultdict[str, dict[int, FieldSpec]] = defaultdict(dict)
    for index, spec in specs.items():
        specs_by_key[spec.path[0]][index] = FieldSpec(spec.path[1:], spec.value_type)
    keys_by_attribute = {f"_{position}": key for position, key in enumerate(specs_by_key)}
    struct_fields = []
    attribute_paths: dict[int, str] = {}
    for attribute, key in keys_by_attribute.items():
        child_specs = specs_by_key[key]
        first_index, first_spec = next(iter(child_specs.items()))
        if first_spec.path:
            child_type, child_paths = _define_struct(child_specs)
            struct_fields.append((attribute, child_type, child_type()))
            for index, child_path in child_paths.items():
                attribute_paths[index] = f"{attribute}.{child_path}"
        else:
            default = math.nan if first_spec.value_type is NUMBER_TYPE else None
            struct_fields.append((attribute, first_spec.value_type, default))
            attribute_paths[first_index] = attribute
    struct_type = msgspec.defstruct(
        "Row",
        struct_fields,
        rename=keys_by_attribute,
        forbid_unknown_fields=True,
        frozen=True,
        gc=False,
    )
    return struct_type, attribute_paths
