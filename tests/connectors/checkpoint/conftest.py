"""Fixtures for the checkpoint tests."""

from contextlib import closing

import pytest

from sigsift.connectors.checkpoint.store import CheckpointStore


@pytest.fixture
def state_directory(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def store(state_directory):
    with closing(CheckpointStore(state_directory)) as store:
        yield store
