"""Test the option checks of `sigsift simulate`."""

import pytest

from sigsift.cli.commands import simulate
from sigsift.errors import InputError


@pytest.mark.parametrize(
    ("servers", "topic", "option"),
    [("localhost", "telemetry", "--bootstrap-servers"), ("127.0.0.1:9092", "a b", "--topic")],
)
def test_invalid_option_is_named_before_any_connection(servers, topic, option, monkeypatch):
    monkeypatch.setattr(simulate, "stop_on_signal", lambda: None)
    monkeypatch.setattr(simulate, "produce_records", lambda *_: pytest.fail("connected"))
    with pytest.raises(InputError, match=option):
        simulate.simulate_fleet(servers, topic)
