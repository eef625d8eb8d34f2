"""The entry point for `--role reader`: rows in, windows for a remote pipeline out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sigsift.batches import RowBatch, WindowBatch
from sigsift.selectors.config import PipelineConfig
from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.numerics.sampling import choose_by_hash
from sigsift.selectors.results import WindowingStats


class ReaderPipeline:
    """Builds the windows of one input partition, for `SelectionPipeline.add_windows`.

    The methods that yield windows are lazy: input is consumed only as far as they are iterated.
    """

    def __init__(self, config: PipelineConfig, pipeline_count: int = 1) -> None:
        """Create one of `pipeline_count` pipelines that share `config.memory_limit`."""
        self._window_builder = STREAM_MODE.create_window_builder(config, pipeline_count)

    @property
    def label_names(self) -> Mapping[float, str]:
        """How each text label was first spelled, by its code."""
        return self._window_builder.label_encoder.names

    def add_rows(self, rows: RowBatch) -> Iterator[WindowBatch]:
        """Yield the windows that `rows` complete."""
        return self._window_builder.add_rows(rows)

    def flush(self) -> Iterator[WindowBatch]:
        """Stop waiting for late readings, and yield the windows that this completes."""
        return self._window_builder.flush(final=False)

    def get_stats(self) -> WindowingStats:
        """Return the current counters."""
        return self._window_builder.get_stats()

    def get_warnings(self) -> list[str]:
        """Return warnings about how the input was read."""
        return list(self._window_builder.get_warnings())


def downsample_windows(batches: Sequence[WindowBatch], capacity: int) -> WindowBatch:
    """Concatenate about `capacity` of one reader's windows, chosen by hash.

    Classes share the capacity equally, and the weights of each class keep their total.
    """
    weights = np.concatenate([batch.weights for batch in batches])
    keys = np.concatenate([batch.units + batch.steps.astype(np.uint64) for batch in batches])
    strata = np.zeros(len(keys), np.int64)
    if batches[-1].classes is not None:
        targets = np.concatenate([batch.targets for batch in batches])
        _, strata = np.unique(targets, return_inverse=True)
    is_kept = choose_by_hash(strata, keys, capacity)
    weight_scales = np.bincount(strata, weights) / np.bincount(strata, weights * is_kept)
    weights = weights * weight_scales[strata]

    batch_starts = np.cumsum([len(batch) for batch in batches[:-1]])
    masks = np.split(is_kept, batch_starts)
    kept = [batch[mask] for batch, mask in zip(batches, masks, strict=True)]
    return replace(WindowBatch.concatenate(kept), weights=weights[is_kept])
