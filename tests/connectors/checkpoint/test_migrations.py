"""Loading of checkpoints that are in an earlier or a later format."""

import numpy as np
import pytest

from sigsift.connectors.checkpoint import migrations, serialization
from sigsift.connectors.checkpoint.store import read_latest_state
from sigsift.errors import InputError


def rename_count(state):
    """An example migration from format 1 to 2."""
    return {"row_count": state["count"], "sums": state["sums"]}


def replace_sums_with_means(state):
    """An example migration from format 2 to 3, which modifies its argument."""
    state["means"] = state.pop("sums") / state["row_count"]
    return state


STATES_BY_FORMAT = {
    1: {"count": 2, "sums": np.array([2.0, 6.0])},
    2: {"row_count": 2, "sums": np.array([2.0, 6.0])},
    3: {"row_count": 2, "means": np.array([1.0, 3.0])},
}


@pytest.fixture
def example_migrations(monkeypatch):
    """Simulate a release that writes format 3, and return its registry."""
    registry = {2: replace_sums_with_means, 1: rename_count}
    monkeypatch.setattr(migrations, "MIGRATIONS", registry)
    monkeypatch.setattr(serialization, "CHECKPOINT_FORMAT", 3)
    return registry


def save_in_format(store, state, checkpoint_format):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serialization, "CHECKPOINT_FORMAT", checkpoint_format)
        store.save_state(state)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_every_earlier_format_has_a_migration():
    assert sorted(migrations.MIGRATIONS) == list(range(1, serialization.CHECKPOINT_FORMAT))


@pytest.mark.usefixtures("example_migrations")
@pytest.mark.parametrize("stored_format", STATES_BY_FORMAT)
def test_state_is_migrated_in_order_and_its_file_is_unchanged(
    store, state_directory, stored_format
):
    save_in_format(store, STATES_BY_FORMAT[stored_format], stored_format)
    original_files = read_directory(state_directory)
    np.testing.assert_equal(store.load_state(), STATES_BY_FORMAT[3])
    np.testing.assert_equal(read_latest_state(state_directory), STATES_BY_FORMAT[3])
    assert read_directory(state_directory) == original_files


@pytest.mark.usefixtures("example_migrations")
def test_previous_checkpoint_is_migrated_if_the_latest_is_corrupt(store):
    save_in_format(store, STATES_BY_FORMAT[1], 1)
    store.save_state({"row_count": 9})
    store.checkpoint_path.write_bytes(b"PK")
    np.testing.assert_equal(store.load_state(), STATES_BY_FORMAT[3])


@pytest.mark.usefixtures("example_migrations")
def test_state_that_fails_to_migrate_is_rejected_without_fallback(store, state_directory):
    store.save_state(STATES_BY_FORMAT[3])
    save_in_format(store, {"count": 2}, 1)
    original_files = read_directory(state_directory)
    with pytest.raises(InputError, match=r"format 1 to 3: .*format 1 to 2 failed with KeyError"):
        store.load_state()
    assert read_directory(state_directory) == original_files


def test_error_for_a_failed_migration_omits_values_from_the_state(store, example_migrations):
    example_migrations[1] = lambda state: {"unit": int(state["unit"])}
    save_in_format(store, {"unit": "VIN123"}, 1)
    with pytest.raises(InputError, match="failed with ValueError") as error:
        store.load_state()
    assert "VIN123" not in str(error.value)


def test_error_for_a_missing_migration_names_its_formats(store, example_migrations):
    del example_migrations[2]
    save_in_format(store, STATES_BY_FORMAT[1], 1)
    with pytest.raises(InputError, match="from format 2 to 3 is missing"):
        store.load_state()


@pytest.mark.parametrize("stored_format", [serialization.CHECKPOINT_FORMAT + 1, 99])
def test_checkpoint_of_a_later_format_is_rejected_without_fallback(
    store, state_directory, stored_format
):
    store.save_state({"count": 3})
    save_in_format(store, {"count": 4}, stored_format)
    original_files = read_directory(state_directory)
    with pytest.raises(InputError, match=rf"format {stored_format},.*Upgrade"):
        store.load_state()
    assert read_directory(state_directory) == original_files
