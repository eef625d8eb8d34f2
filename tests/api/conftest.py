"""Fixtures for the tests of the Python API."""

import pytest

from testing.fleet_files import make_complete_frame


@pytest.fixture(scope="package")
def fleet():
    """A pandas frame of 4,000 rows with the unit "vin", the time "t" and the target "y"."""
    return make_complete_frame(unit_count=40, step_count=100)
