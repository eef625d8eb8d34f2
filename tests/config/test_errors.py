"""Test that a `ConfigError` carries each problem's key, for front ends to format."""

import pickle

import pytest

from sigsift.config.errors import ConfigError
from sigsift.config.loader import load_config
from sigsift.config.schema import Config


@pytest.fixture
def error():
    overrides = {"kafka": {"selection_topic": "out"}, "selection.k": 0, "log.levle": "info"}
    with pytest.raises(ConfigError) as raised:
        load_config(Config, None, overrides)
    return raised.value


def test_error_has_one_problem_for_each_bad_key(error):
    assert {problem.key: problem.category for problem in error.problems} == {
        "kafka.bootstrap_servers": "missing",
        "kafka.input_topic": "missing",
        "log.levle": "unknown",
        "selection.k": "invalid",
    }


def test_formatter_changes_keys_and_suggestions_but_not_causes(error):
    assert error.format_message(str.upper).splitlines() == [
        '"KAFKA.BOOTSTRAP_SERVERS" is required.',
        '"KAFKA.INPUT_TOPIC" is required.',
        'unknown key "LOG.LEVLE". Closest: "LOG.LEVEL".',
        "SELECTION.K: should be greater than or equal to 1.",
    ]


def test_message_survives_pickling(error):
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
