"""Unit ids in field names and positions reach nothing that a daemon writes or serves."""

import json

import pytest

from testing.daemon_harness import generate_json_records
from testing.pipelines import get_sketch


def make_records():
    """Return a fleet's records, each with a latitude and a field that is named after its unit."""
    records = []
    for index, (key, value) in enumerate(generate_json_records(step_count=60)):
        added_fields = {"avg_lat": 49.0123 + 1e-6 * index, "nearby": {key: {"rssi": index % 7}}}
        records.append((key, json.dumps(json.loads(value) | added_fields)))
    return records


@pytest.mark.parametrize("role", ["all", "selector"])
def test_outputs_hold_no_unit_id_and_no_position(harness, role):
    records = make_records()
    harness.write_config(selection={"method": "cmim"}, study={"timeout": "1ms"})
    harness.create_topic()
    harness.start(role)
    readers = [harness.start_reader()] if role == "selector" else []
    harness.send_records(records)
    harness.wait_until_consumed(len(records))
    selection = harness.wait_for("/selection", lambda selection: selection["signals"])
    outputs = [harness.get(path) for path in ("/", "/metrics", "/selection")]
    assert harness.stop() == 0

    reasons = {signal["name"]: signal["reason"] for signal in selection["dropped"]}
    assert reasons["avg_lat"] == "position"
    sketch = get_sketch(harness.load_stored_components().pipeline)
    assert "nearby.{unit}.rssi" in sketch.names
    assert "avg_lat" not in sketch.names

    outputs += [process.log for process in (harness, *readers)]
    outputs += [path.read_bytes() for path in (harness.directory / "state").rglob("*.npz")]
    if readers:
        outputs += harness.read_messages(harness.load_daemon_config().window_topic)
    text = repr(outputs)
    assert [unit for unit in dict(records) if unit in text] == []
