"""Write a state dict to a checkpoint file, and read it back.

The file is a numpy .npz archive, so every member has a CRC. Each array is a member named for its
path in the state. One JSON member, the index, holds the format number and all other values.
Nothing is pickled.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from sigsift.batches import StateDict
from sigsift.connectors.checkpoint.migrations import FIRST_FORMAT, MigrationError, migrate_state
from sigsift.errors import InputError

CHECKPOINT_FORMAT = 2
"""The format that this release writes. `migrations` describes how to increase it."""

_INDEX_MEMBER = "index.json"

_ARRAY_MARKER = {"/": "array"}
"""Replaces an array in the index. It is unambiguous because no key of a state contains a slash."""


class CorruptCheckpointError(Exception):
    """The content of a checkpoint file differs from what was written."""


def write_checkpoint(state: StateDict, file: BinaryIO) -> None:
    """Write `state` to `file` in the current format."""
    arrays: dict[str, Any] = {}
    json_state = _extract_arrays(state, "", arrays)
    index = json.dumps({"format": CHECKPOINT_FORMAT, "state": json_state})
    arrays[_INDEX_MEMBER] = np.frombuffer(index.encode(), np.uint8)
    # np.savez writes the same archive, but copies each array while it holds the GIL, which would
    # block the ingest thread.
    with ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                contiguous = np.asarray(array, order="C")
                npy.write_array_header_1_0(member, npy.header_data_from_array_1_0(contiguous))
                member.write(contiguous.reshape(-1).view(np.uint8).data)


def read_checkpoint(path: Path) -> StateDict:
    """Return the state in the file at `path`, migrated to the current format.

    Raises `CorruptCheckpointError` if the file is corrupt, so that the caller can fall back to an
    earlier checkpoint. Raises `InputError` if the file may be intact but cannot be used: it is not
    readable by this user, has an unsupported format, or fails to migrate.
    """
    stored_format, state = _read_archive(path)
    try:
        return migrate_state(state, stored_format, CHECKPOINT_FORMAT)
    except MigrationError as error:
        raise InputError(
            f"{path}: cannot be converted from format {stored_format} to {CHECKPOINT_FORMAT}: "
            f"{error}. The file is unchanged. Run the sigsift release that wrote it, or run "
            "sigsift reset to start over."
        ) from error


def _read_archive(path: Path) -> tuple[int, StateDict]:
    """Return the format number and the state as they were written."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        index = json.loads(arrays.pop(_INDEX_MEMBER).tobytes())
        # A later format may store its state differently, so this check comes first.
        _check_format(path, index["format"])
        return index["format"], _insert_arrays(index["state"], "", arrays)
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}. Run as the daemon's user.") from error
    except (InputError, MemoryError):
        raise
    except Exception as error:  # A flipped bit can cause any error in zipfile or numpy's parser.
        raise CorruptCheckpointError(type(error).__name__) from error


def _check_format(path: Path, stored_format: object) -> None:
    if not isinstance(stored_format, int) or not FIRST_FORMAT <= stored_format <= CHECKPOINT_FORMAT:
        raise InputError(
            f"{path}: is in checkpoint format {stored_format!r}, but the latest format that this "
            f"sigsift reads is {CHECKPOINT_FORMAT}. Upgrade sigsift."
        )


def _extract_arrays(state: StateDict, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `state` with a marker for each array, and add the arrays to `arrays`."""
    json_state: dict[str, Any] = {}
    for key, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + key] = value
            json_state[key] = _ARRAY_MARKER
        elif isinstance(value, Mapping):
            json_state[key] = _extract_arrays(value, f"{prefix}{key}/", arrays)
        else:
            json_state[key] = value
    return json_state


def _insert_arrays(json_state: dict[str, Any], prefix: str, arrays: Mapping[str, Any]) -> StateDict:
    """Replace each marker with its array, in place. Raises `KeyError` if an array is missing."""
    for key, value in json_state.items():
        if value == _ARRAY_MARKER:
            json_state[key] = arrays[prefix + key]
        elif isinstance(value, dict):
            _insert_arrays(value, f"{prefix}{key}/", arrays)
    return json_state
