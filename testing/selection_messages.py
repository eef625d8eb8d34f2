"""Build selection messages, and publish them without sigsift's own producer."""

import json

from sigsift.connectors.base import Lease
from sigsift.message import Selection

LEASE = Lease(process_id="process", directory_id="directory")


def make_message(version, stream="fleet"):
    """Return a minimal message, which selects the one signal `s<version>`."""
    signal = {"name": f"s{version}", "features": ["std_32"], "relevance": 0.4, "redundancy": 0.0}
    return {
        "schema": 1,
        "stream": stream,
        "version": version,
        "windows": 100 * version,
        "created_at": "2027-01-02T09:00:00Z",
        "method": "auto",
        "rankings": {},
        "target": {"kind": "class", "name": "fault"},
        "signals": [signal],
        "dropped": [],
        "added": [signal["name"]],
        "removed": [],
        "warnings": [],
        "validation": None,
    }


def make_selection(version, stream="fleet"):
    """Return `make_message` as a `Selection`."""
    return Selection.model_validate(make_message(version, stream))


def add_future_fields(message):
    """Return `message` with fields and values that only a later release would publish."""
    return message | {
        "method": "lasso",
        "target": {"kind": "anomaly", "name": None, "horizon": 5},
        "dropped": [{"name": "fan", "reason": "too_slow", "rate": 0.1}],
        "validation": {"metric": "f1", "selected": 0.9, "all_signals": 0.9, "random": 0.5},
        "signature": {"by": "ops"},
    }


def publish_messages(harness, *messages, create=False):
    """Write `messages` to the harness's selection topic, which `create` creates first."""
    topic = f"{harness.topic}.selection"
    if create:
        harness.create_topic(topic)
    records = [(message["stream"], json.dumps(message)) for message in messages]
    harness.send_records(records, topic)
