"""Maps another process's windows to the columns, offsets and classes of a local builder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Hashes, RowBatch, WindowBatch, get_offset_array
from sigsift.selectors.windowing.window_builder import WindowBuilder


def align_remote_windows(
    builder: WindowBuilder, windows: WindowBatch, signal_names: Sequence[str]
) -> Iterator[WindowBatch]:
    """Yield the windows that have a usable label, or none if they have no usable signal.

    The `signal_names` are recorded even if they have no readings, so that they can be reported.
    """
    registry = builder.signal_registry
    no_values = np.empty((0, len(signal_names)), np.float32)
    registry.screen_rows(_wrap_as_rows(tuple(signal_names), no_values, windows.units[:0]))
    if not windows.values.size:
        return
    window_count, step_count, signal_count = windows.values.shape
    units = np.repeat(windows.units, step_count)
    rows = _wrap_as_rows(windows.names, windows.values.reshape(-1, signal_count), units)
    # A reader with another release or keep list may have sent positions.
    rows = registry.screen_rows(rows, windows.offsets)
    for _, names in sorted(registry.discover_signals(rows).items()):
        builder.register_signals(names)
    if not registry.names:
        return
    values: NDArray[Any] = registry.gather_values(rows).reshape(window_count, step_count, -1)

    encoder = builder.label_encoder
    if windows.classes is None or encoder.find_first_numeric_row(windows.targets) is not None:
        encoder.is_number = True
    targets, classes = encoder.encode(windows.targets)
    aligned = replace(
        windows, names=registry.names, values=values, targets=targets, classes=classes
    )
    is_unlabelled = np.isnan(targets)
    if is_unlabelled.any():
        aligned = aligned[~is_unlabelled]

    # Each reader has offsets of its own.
    last_readings = aligned.values[:, -1] + get_offset_array(registry.names, windows.offsets)
    for window_range, _ in builder.signal_offsets.subtract_offsets(last_readings):
        offsets = builder.signal_offsets.get_offsets(registry.names)
        yield aligned[window_range].convert_offsets(offsets)


def _wrap_as_rows(names: tuple[str, ...], values: NDArray[Any], units: Hashes) -> RowBatch:
    """Return a batch for the registry, which reads neither the times nor the targets."""
    zeros = np.zeros(len(values))
    return RowBatch(names, values, units=units, times=zeros, targets=zeros)
