"""Fixtures for the tests that run the daemon against a real broker."""

import pytest

from testing.daemon_harness import generate_json_records


@pytest.fixture(scope="package")
def records():
    """9,000 (key, value) records of a synthetic fleet: 150 steps of 60 units."""
    return generate_json_records(step_count=150)
