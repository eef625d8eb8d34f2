"""Test the validation and the state fingerprint of `InputFormatConfig`."""

import pytest
from pydantic import ValidationError

from sigsift.connectors.formats.config import InputFormatConfig


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"signal": "s"}, "give both"),
        ({"signal": "s", "value": "s"}, 'different fields, but "s"'),
        ({"signal": "s", "value": "v", "dbc": "a.dbc"}, "leave out signal and value"),
        ({"registry": "http://r", "descriptor": "a"}, "leave out registry or descriptor"),
        ({"message": "Row"}, "give descriptor"),
        ({"time": "$key"}, "write unit ="),
        ({"valid": {"rpm": [9, 1]}}, r"is \[9, 1\].*lowest, highest"),
    ],
)
def test_contradictory_settings_raise_with_a_remedy(settings, remedy):
    with pytest.raises(ValidationError, match=remedy):
        InputFormatConfig(**settings)


def test_fingerprint_ignores_the_registry_and_invalid_value_rules():
    default_fingerprint = InputFormatConfig().get_state_fingerprint()
    config = InputFormatConfig(registry="http://u:p@r", missing={"a": [1]}, valid={"a": [0, 1]})
    assert config.get_state_fingerprint() == default_fingerprint
    assert InputFormatConfig(rows="data").get_state_fingerprint() != default_fingerprint
