"""The stored checkpoints of every released format must load, save identically and continue."""

import lzma

import numpy as np
import pytest

from sigsift.connectors.checkpoint import serialization
from sigsift.daemon.checkpointer import build_checkpoint
from sigsift.daemon.stored_state import load_stored_components
from sigsift.message import Selection
from tests.checkpoints.samples import (
    OPTIONS_BY_KIND,
    RECORDS,
    STORED_RECORD_COUNT,
    get_sample_path,
    ingest_range,
    make_sample_config,
)

RELEASED_FORMATS = [1]


def write_and_read(checkpoint, path):
    with path.open("wb") as file:
        serialization.write_checkpoint(checkpoint, file)
    return serialization.read_checkpoint(path)


def convert_arrays_to_bytes(state):
    """Replace each array by its dtype, shape and bytes, so that NaN equals NaN in any dtype.

    A slot table's capacity is left out, because loading recomputes it from the memory limit.
    """
    if isinstance(state, np.ndarray):
        return state.dtype, state.shape, state.tobytes()
    if isinstance(state, dict):
        return {
            key: convert_arrays_to_bytes(value) for key, value in state.items() if key != "capacity"
        }
    return state


@pytest.mark.parametrize("kind", OPTIONS_BY_KIND)
@pytest.mark.parametrize("format_version", RELEASED_FORMATS)
def test_sample_of_every_format_loads_completely_and_continues(format_version, kind, tmp_path):
    path = tmp_path / "checkpoint.npz"
    path.write_bytes(lzma.decompress(get_sample_path(format_version, kind).read_bytes()))
    components = load_stored_components(make_sample_config(kind, state_dir=tmp_path))
    service = components.service
    assert components.monitor.status.records == STORED_RECORD_COUNT
    assert service.selection.version == 1
    assert "level" in service.published_names
    signals = service.build_message().signals
    assert [
        signal.model_copy(update={"units": None}) for signal in signals
    ] == service.selection.signals

    saved_again = write_and_read(build_checkpoint(components), tmp_path / "again.npz")
    stored = serialization.read_checkpoint(path)
    stored["selection"] = Selection.model_validate_json(stored["selection"]).model_dump_json()
    np.testing.assert_equal(convert_arrays_to_bytes(saved_again), convert_arrays_to_bytes(stored))

    expected_window_count = components.monitor.status.windows + len(RECORDS) - STORED_RECORD_COUNT
    ingest_range(components, STORED_RECORD_COUNT, len(RECORDS))
    assert service.build_message().windows == expected_window_count
