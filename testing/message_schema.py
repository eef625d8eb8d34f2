"""Validate messages against the published JSON Schema, with jsonschema and not pydantic."""

import json

from jsonschema import Draft202012Validator

from testing.paths import REPOSITORY_ROOT

SCHEMA = json.loads((REPOSITORY_ROOT / "docs" / "selection.schema.json").read_text())


def _make_strict(node):
    """Return the schema `node` without its allowance for later fields and enum values."""
    if isinstance(node, list):
        enums = [item for item in node if isinstance(item, dict) and "enum" in item]
        return enums or [_make_strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    strict_node = {key: _make_strict(value) for key, value in node.items()}
    if "properties" in node:
        strict_node["additionalProperties"] = False
    return strict_node


PUBLISHED_VALIDATOR = Draft202012Validator(SCHEMA)
STRICT_VALIDATOR = Draft202012Validator(_make_strict(SCHEMA))


def check_message(message):
    """Raise unless `message` is valid and has only fields and values that the schema lists."""
    PUBLISHED_VALIDATOR.validate(message)
    STRICT_VALIDATOR.validate(message)
