"""The problem that the monitor reports for unusable input."""

from sigsift.connectors.formats.records import PlainRecord
from sigsift.daemon.components import create_components
from testing.daemon_inputs import make_daemon_config


def test_records_without_signals_are_reported_as_a_problem():
    components = create_components(make_daemon_config(input={"unit": "vin", "time": "createdAt"}))
    components.intake.add_records([PlainRecord(b'{"vin": "v1", "createdAt": 1, "data": []}')] * 200)
    components.monitor.report_input_readable()
    assert "No record contains a signal" in components.monitor.status.problem
