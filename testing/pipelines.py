"""Build configs and rows in one call, and run the selection pipeline or its stages on them."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from pydantic import ByteSize, TypeAdapter

from sigsift.batches import RowBatch
from sigsift.connectors.cells import hash_unit_id
from sigsift.selectors.config import MemoryCaps, PipelineConfig
from sigsift.selectors.input_mode import FINITE_MODE, STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.study.forward_selection import ForwardSelector
from sigsift.selectors.study.subset_evaluator import SubsetEvaluator


def make_config(target=None, memory_caps=None, input_keys=None, memory_limit="4GiB", **selection):
    """Return a `PipelineConfig` whose target field is "y".

    `target`, `input_keys` and `selection` hold keys of `[target]`, `[input]` and `[selection]`, and
    `memory_limit` is `memory_limit`. `memory_caps` sets `MemoryCaps` fields directly, so that a
    small stream can reach them.
    """
    config_class = _create_capped_config_class(memory_caps) if memory_caps else PipelineConfig
    return config_class.model_validate(
        {
            "target": {"field": "y", **(target or {})},
            "memory_limit": memory_limit,
            "input": input_keys or {},
            "selection": selection,
        }
    )


def make_rows(times, targets=None, units="v1", sparse=False, **signals):
    """Return a `RowBatch` with one column for each keyword in `signals`.

    `units` is one unit id, or one for each row. The default targets are 0.5, 1.5, ...
    """
    row_count = len(times)
    if isinstance(units, str):
        units = [units] * row_count
    if targets is None:
        targets = np.arange(row_count) + 0.5
    return RowBatch(
        names=tuple(signals),
        values=np.column_stack(list(signals.values())).astype(np.float64),
        units=np.array([hash_unit_id(unit) for unit in units], np.uint64),
        times=np.array(times, np.float64),
        targets=np.array(targets, np.float64),
        is_sparse=sparse,
    )


def split_randomly(rows, seed, cut_count=25):
    """Split `rows` at `cut_count` random indices. Some of the batches may be empty."""
    cut_indices = np.sort(np.random.default_rng(seed).integers(0, len(rows), cut_count))
    return [rows[start:end] for start, end in pairwise([0, *cut_indices, len(rows)])]


def build_windows(rows, mode=STREAM_MODE, **settings):
    """Return all windows of `rows`, as a dict of arrays keyed by `WindowBatch` field name.

    `rows` is a batch or an iterable of batches, and `settings` go to `make_config`. The key
    "window_builder" holds the `WindowBuilder`.
    """
    window_builder = mode.create_window_builder(make_config(**settings))
    window_batches = []
    for row_batch in _to_batches(rows):
        window_batches.extend(window_builder.add_rows(row_batch))
    window_batches.extend(window_builder.flush(final=True))

    signal_count = len(window_builder.signal_registry.names)
    values = [_pad_signals(batch, signal_count) for batch in window_batches]
    windows = {"values": np.concatenate(values), "window_builder": window_builder}
    for field in ("filled_steps", "units", "steps", "weights", "targets"):
        windows[field] = np.concatenate([getattr(batch, field) for batch in window_batches])
    return windows


def run_pipeline(rows, mode=FINITE_MODE, **settings):
    """Return a new pipeline to which `rows`, a batch or an iterable of batches, have been added.

    `settings` go to `make_config`. The input is not finished, so the caller can add more.
    """
    pipeline = SelectionPipeline(make_config(**settings), mode)
    for row_batch in _to_batches(rows):
        pipeline.add_rows(row_batch)
    return pipeline


def run_forward_selection(pipeline, published=(), nfs_names=()):
    """Return the names that forward selection selects, given `nfs_names` as the NFS ranking."""
    study_input = pipeline.create_study_input(published)
    sample = study_input.sample
    nfs_ranking = [sample.names.index(name) for name in nfs_names]
    with ThreadPoolExecutor(2) as pool:
        evaluator = SubsetEvaluator(sample, study_input.config.windows, 0, pool)
        selected = ForwardSelector(study_input, evaluator, nfs_ranking).select_signals()
    return [sample.names[index] for index in selected]


def get_sketch(pipeline):
    """Return the pipeline's private sketch, for white-box checks."""
    return pipeline._selector.sketch


def get_drop_reasons(result):
    """Return the reason for each signal that `result` dropped, by signal name."""
    return {dropped.name: dropped.reason for dropped in result.dropped}


def iterate_arrays(state):
    """Yield every array in the nested dict `state`."""
    for value in state.values():
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, dict):
            yield from iterate_arrays(value)


def count_array_bytes(state):
    """Return the total size in bytes of the arrays in the nested dict `state`."""
    return sum(array.nbytes for array in iterate_arrays(state))


def _create_capped_config_class(size_by_component):
    caps = MemoryCaps(**TypeAdapter(dict[str, ByteSize]).validate_python(size_by_component))

    class CappedPipelineConfig(PipelineConfig):
        @property
        def memory(self):
            return caps

    return CappedPipelineConfig


def _to_batches(rows):
    return [rows] if isinstance(rows, RowBatch) else rows


def _pad_signals(windows, signal_count):
    """Return `windows.values` with NaN columns for the signals that were first seen later."""
    padding = ((0, 0), (0, 0), (0, signal_count - len(windows.names)))
    return np.pad(windows.values, padding, constant_values=np.nan)
