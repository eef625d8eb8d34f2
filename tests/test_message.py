"""Test the versioning of the selection message, and its published JSON Schema."""

import json
import runpy
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from sigsift.message import Selection, SelectionResult
from testing.message_schema import PUBLISHED_VALIDATOR, SCHEMA, STRICT_VALIDATOR, check_message
from testing.paths import REPOSITORY_ROOT
from testing.report_fleets import capture_terminal_output
from testing.selection_messages import add_future_fields


def make_next_selection(previous, *names):
    signals = [{"name": name, "features": [], "relevance": 0, "redundancy": 0} for name in names]
    result = SelectionResult(
        method="auto",
        target={"kind": "class", "name": "fault"},
        windows=1,
        signals=signals,
        dropped=[],
        warnings=[],
        rankings={},
        validation=None,
    )
    return Selection.from_result(previous, result, "fleet", datetime.now(UTC))


@pytest.fixture
def message():
    return json.loads(make_next_selection(None, "rpm").model_dump_json())


def test_version_increases_only_when_the_set_changes():
    first = make_next_selection(None, "rpm", "oil")
    reordered = make_next_selection(first, "oil", "rpm")
    changed = make_next_selection(reordered, "oil", "fan")
    assert (first.version, reordered.version, changed.version) == (1, 1, 2)
    assert reordered.added == ["rpm", "oil"]
    assert (changed.added, changed.removed) == (["fan"], ["rpm"])


def test_schema_is_current_and_describes_every_field(capsys):
    runpy.run_path(REPOSITORY_ROOT / "scripts" / "message_schema.py", run_name="__main__")
    assert json.loads(capsys.readouterr().out) == SCHEMA, "run `make docs`"
    Draft202012Validator.check_schema(SCHEMA)
    for model in (SCHEMA, *SCHEMA["$defs"].values()):
        for name, field in model["properties"].items():
            assert "description" in field or "$ref" in field, name


def test_schema_rejects_a_wrong_type_and_a_missing_field(message):
    check_message(message)
    assert not PUBLISHED_VALIDATOR.is_valid(message | {"signals": ["rpm"]})
    del message["version"]
    assert not PUBLISHED_VALIDATOR.is_valid(message)


def test_fields_and_values_of_a_later_release_are_preserved_and_printed(message):
    future_message = add_future_fields(message)
    assert PUBLISHED_VALIDATOR.is_valid(future_message)
    assert not STRICT_VALIDATOR.is_valid(future_message)
    selection = Selection.model_validate_json(json.dumps(future_message))
    assert (selection.method, selection.target.kind) == ("lasso", "anomaly")
    assert (selection.dropped[0].reason, selection.dropped[0].rate) == ("too_slow", 0.1)
    assert json.loads(selection.model_dump_json(exclude_unset=True)) == future_message
    assert "too_slow" in capture_terminal_output(selection)


def test_other_schema_version_is_rejected(message):
    assert not PUBLISHED_VALIDATOR.is_valid(message | {"schema": 2})
    with pytest.raises(ValidationError, match="schema"):
        Selection.model_validate(message | {"schema": 2})
