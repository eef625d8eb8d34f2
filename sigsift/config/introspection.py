"""List the keys of a config class, for suggestions in errors and for the reference page."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from pydantic import BaseModel

JsonSchema: TypeAlias = dict[str, Any]


def get_config_keys(config_class: type[BaseModel]) -> dict[str, JsonSchema]:
    """Return the JSON Schema of every section and key, by dotted key."""
    schema = config_class.model_json_schema()
    return dict(_iterate_keys(schema, "", schema.get("$defs", {})))


def _iterate_keys(
    node: JsonSchema, prefix: str, definitions: dict[str, JsonSchema]
) -> Iterator[tuple[str, JsonSchema]]:
    """Yield the keys below `node`, which can be a model, a list of models or a union."""
    for variant in (node, node.get("items", {}), *node.get("anyOf", [])):
        model = definitions[variant["$ref"].split("/")[-1]] if "$ref" in variant else variant
        for name, field in model.get("properties", {}).items():
            yield prefix + name, field
            yield from _iterate_keys(field, f"{prefix}{name}.", definitions)
