"""Test how the config's sources are merged, and how invalid keys are reported."""

import pytest

from sigsift.config.loader import load_config
from sigsift.config.schema import Config, DaemonConfig
from sigsift.errors import InputError

CONFIG_TEXT = """
stream = "fleet"
state_dir = "state"
checkpoint_interval = "30s"
[kafka]
bootstrap_servers = "127.0.0.1:9092"
input_topic = "telemetry"
selection_topic = "telemetry.selection"
[input]
unit = "unit"
time = "time"
[target]
field = "fault"
[selection]
k = 8
[http]
listen = "127.0.0.1:9464"
"""


@pytest.fixture
def write_config(tmp_path):
    def write_file(text=CONFIG_TEXT):
        path = tmp_path / "sigsift.toml"
        path.write_text(text, "utf-8")
        return path

    return write_file


def test_byte_order_mark_and_crlf_do_not_change_the_config(write_config):
    config = load_config(DaemonConfig, write_config())
    assert (config.checkpoint_interval, config.kafka.input_topics) == (30, ["telemetry"])
    assert (
        load_config(DaemonConfig, write_config("\ufeff" + CONFIG_TEXT.replace("\n", "\r\n")))
        == config
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "input_topic",
            "input_topics",
            'unknown key "kafka.input_topics". Closest: "kafka.input_topic"',
        ),
        ("[selection]", "[selecton]", 'unknown key "selecton". Closest: "selection"'),
        ("k = 8", "lead = 3", 'unknown key "selection.lead". Closest: "target.lead"'),
        ("k = 8", "[nfs]\ndevise = 1", 'unknown key "nfs.devise". Closest: "nfs.device"'),
        ("k = 8", "groups = [{signals = [], cots = 1}]", 'Closest: "selection.groups.cost"'),
        ("k = 8", "k = 0", "selection.k: should be greater than or equal to 1"),
        ('field = "fault"', 'kind = "class"', "target: name what to predict"),
        ('"fault"', '"time"', "the target should not be the unit or the time"),
        ('"30s"', '"soon"', "checkpoint_interval: should be a duration"),
        ("127.0.0.1:9464", "9464", "http.listen: should be HOST:PORT"),
        ("telemetry.selection", "telemetry", "should differ"),
        ("k = 8", "k = ", "line 15"),
    ],
)
def test_error_names_the_file_and_the_key(write_config, old, new, message):
    with pytest.raises(InputError) as error:
        load_config(DaemonConfig, write_config(CONFIG_TEXT.replace(old, new)))
    assert "sigsift.toml: " in str(error.value)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("selection.k", "0", "should be greater than or equal to 1"),
        ("selection.k", "many", "should be a valid integer, or should be 'auto'"),
        ("kafka.input_topic", [], "List should have at least 1 item after validation, not 0"),
    ],
)
def test_invalid_override_gives_one_error_without_the_file_name(write_config, key, value, cause):
    with pytest.raises(InputError) as error:
        load_config(DaemonConfig, write_config(), {key: value})
    assert str(error.value) == f"{key}: {cause}."


def test_options_override_the_environment_which_overrides_the_file(write_config, monkeypatch):
    monkeypatch.setenv("SIGSIFT_SELECTION__K", "3")
    monkeypatch.setenv("SIGSIFT_SELECTION__WINDOWS", "[64, 4]")
    monkeypatch.setenv("SIGSIFT_KAFKA__INPUT_TOPIC", "other")
    monkeypatch.setenv("SIGSIFT_STREAM", "vans")
    monkeypatch.setenv("SIGSIFT_TEST_DATA", "not a key")
    config = load_config(DaemonConfig, write_config())
    assert (config.selection.k, config.selection.windows) == (3, (4, 64))
    assert config.stream == "vans"
    assert config.kafka.input_topic == "other"
    assert config.target.field == "fault"
    assert load_config(Config, write_config(), {"selection.k": "auto"}).selection.k == "auto"


def test_unknown_key_in_the_environment_is_an_error(write_config, monkeypatch):
    monkeypatch.setenv("SIGSIFT_SELECTION__METOD", "cmim")
    with pytest.raises(InputError, match=r'Closest: "selection\.method"'):
        load_config(DaemonConfig, write_config())
