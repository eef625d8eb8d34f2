"""Fixtures for the tests of the daemon's components and roles."""

from copy import deepcopy

import pytest

from sigsift.daemon.checkpointer import build_checkpoint
from sigsift.daemon.components import create_components
from testing.daemon_doubles import ManualClock
from testing.daemon_inputs import make_daemon_config
from testing.fleet_files import make_synthetic_table
from testing.in_memory_connectors import InMemoryBroker
from testing.input_forms import WIRE_FORMS


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def memory_broker():
    """An in-memory broker with the empty input topic "in"."""
    broker = InMemoryBroker()
    broker.create_topic()
    return broker


@pytest.fixture(scope="package")
def shared_checkpoint():
    components = create_components(make_daemon_config(target={"field": "fault"}))
    components.intake.add_records(WIRE_FORMS["flat"](make_synthetic_table()).records)
    return build_checkpoint(components)


@pytest.fixture
def checkpoint(shared_checkpoint):
    """The state after 5,000 windows with the target "fault", before the first selection."""
    return deepcopy(shared_checkpoint)
