"""Saving and loading of checkpoints, with failed writes and corrupt files."""

import errno
import random

import numpy as np
import pytest

from sigsift.connectors.checkpoint.store import read_latest_state
from sigsift.errors import InputError

STATE = {"count": 3, "nested": {"names": ["a/b"], "table": np.arange(1000.0), "empty": {}}}


def test_saved_state_loads_unchanged_and_only_its_owner_has_access(store):
    store.save_state(STATE)
    np.testing.assert_equal(store.load_state(), STATE)
    assert store.checkpoint_path.stat().st_mode & 0o077 == 0


def test_failed_write_keeps_the_last_checkpoint(store, state_directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store.save_state(STATE)
    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        store.save_state({"count": 4})
    np.testing.assert_equal(store.load_state(), STATE)
    assert list(state_directory.iterdir()) == [store.checkpoint_path]


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[:-50], id="truncated"),
        pytest.param(lambda content: content[:4000] + b"\xff" + content[4001:], id="changed_byte"),
    ],
)
def test_corrupt_checkpoint_without_a_previous_one_is_rejected_and_kept(store, corrupt_bytes):
    store.save_state(STATE)
    corrupt_content = corrupt_bytes(store.checkpoint_path.read_bytes())
    store.checkpoint_path.write_bytes(corrupt_content)
    with pytest.raises(InputError, match=r"(?s)cannot be read.*sigsift reset"):
        store.load_state()
    assert store.checkpoint_path.read_bytes() == corrupt_content


def test_corrupt_checkpoint_falls_back_to_the_previous_one_which_survives_the_next_save(
    store, state_directory
):
    store.save_state(STATE)
    store.save_state({"count": 4})
    store.checkpoint_path.write_bytes(b"PK")
    np.testing.assert_equal(store.load_state(), STATE)
    assert (state_directory / "damaged.npz").read_bytes() == b"PK"

    store.save_state({"count": 5})
    store.checkpoint_path.unlink()
    np.testing.assert_equal(store.load_state(), STATE)


def test_no_flipped_bit_gives_a_different_state(store, state_directory):
    state = {"count": 3, "a": np.arange(4), "nested": {"b": np.ones(2)}}
    store.save_state(state)
    store.save_state(state)
    valid_content = store.checkpoint_path.read_bytes()
    rng = random.Random(0)
    for byte_index in range(len(valid_content)):
        corrupt_content = bytearray(valid_content)
        corrupt_content[byte_index] ^= 1 << rng.randrange(8)
        store.checkpoint_path.write_bytes(corrupt_content)
        np.testing.assert_equal(read_latest_state(state_directory), state)
