"""The batches that flow through sigsift: rows become windows, and windows become a sample."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.float32]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Hashes: TypeAlias = NDArray[np.uint64]
Codes: TypeAlias = NDArray[np.uint8]
Mask: TypeAlias = NDArray[np.bool_]

Offsets: TypeAlias = Mapping[str, float]
"""What has been subtracted from each signal's readings, by name. An absent name means 0."""

StateDict: TypeAlias = Mapping[str, Any]
"""What a checkpoint can hold: arrays, JSON values and nested states, under keys without a "/"."""

NO_TARGET_FIELD = "\0target"
"""The target field's name when no target is configured. No real field has this name."""

MAX_TEXT_LABEL_CODE = -(2.0**52)
"""A text label is encoded as a hash of the text: an integer at or below this value."""


@dataclass(frozen=True)
class RowBatch:
    """Decoded records as rows, in arrival order. A missing value is NaN; all fit in float32."""

    names: tuple[str, ...]
    """The signal in each column of `values`. Batches of one stream may differ in these."""
    values: Floats
    """(rows, signals), C order."""
    units: Hashes
    """A hash of each row's unit. The id itself never leaves the decoder."""
    times: Floats
    """Seconds, or a cycle number. Never NaN."""
    targets: Floats
    """Each row's label: a number, the code of a text label (see `MAX_TEXT_LABEL_CODE`), or NaN."""
    rejected: Counter[str] = field(default_factory=Counter)
    """How many records of this batch were rejected, by reason."""
    is_sparse: bool = False
    """Whether a row holds only some of its unit's readings, so that rows need a time grid."""
    ignored: Counter[str] = field(default_factory=Counter)
    """How many fields of the accepted records were ignored, by reason."""
    label_names: Mapping[float, str] = field(default_factory=dict)
    """The first spelling of each text label in this batch, by its code in `targets`."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Mask) -> "RowBatch":
        """Return these rows, without the `rejected` and `ignored` counts of the whole batch."""
        return RowBatch(
            names=self.names,
            values=self.values[index],
            units=self.units[index],
            times=self.times[index],
            targets=self.targets[index],
            is_sparse=self.is_sparse,
            label_names=self.label_names,
        )


@dataclass(frozen=True)
class WindowBatch:
    """Windows in stream order. Each holds one unit's most recent steps, and has a label."""

    names: tuple[str, ...]
    """The signal names. Later batches of a stream only append to them."""
    values: Values
    """(windows, steps, signals), oldest step first."""
    filled_steps: Ints
    """How many of the last steps hold data. Steps from before a unit's first row are NaN."""
    units: Hashes
    steps: Ints
    """The step at which each window ends, counted from its unit's first step."""
    weights: Floats
    """How many labelled steps each window represents."""
    targets: Floats
    classes: Ints | None
    """Classes numbered in order of appearance, or None if the target is numeric."""
    offsets: Offsets = field(default_factory=dict)
    """What has been subtracted from `values`. It can change from one batch to the next."""

    @classmethod
    def create_empty(cls) -> "WindowBatch":
        """Create a batch with no windows and no signals."""
        return cls(
            names=(),
            values=np.empty((0, 0, 0), np.float32),
            filled_steps=np.empty(0, np.int64),
            units=np.empty(0, np.uint64),
            steps=np.empty(0, np.int64),
            weights=np.empty(0),
            targets=np.empty(0),
            classes=None,
        )

    @classmethod
    def concatenate(cls, batches: Sequence["WindowBatch"]) -> "WindowBatch":
        """Join consecutive batches of one stream. A signal is NaN in the batches that lack it."""
        if not batches:
            return cls.create_empty()
        if len(batches) == 1:
            return batches[0]

        def join_field(name: str) -> NDArray[Any]:
            return np.concatenate([getattr(batch, name) for batch in batches])

        last = batches[-1]
        padded_values = [
            _pad_signals(batch.convert_offsets(last.offsets).values, len(last.names))
            for batch in batches
        ]
        return cls(
            names=last.names,
            values=np.concatenate(padded_values),
            filled_steps=join_field("filled_steps"),
            units=join_field("units"),
            steps=join_field("steps"),
            weights=join_field("weights"),
            targets=join_field("targets"),
            classes=None if last.classes is None else join_field("classes"),
            offsets=last.offsets,
        )

    def convert_offsets(self, offsets: Offsets) -> "WindowBatch":
        """Return the same readings, with `offsets` subtracted instead of this batch's."""
        if offsets == self.offsets:
            return self
        shifts = compute_offset_shifts(self.names, self.offsets, offsets)
        return replace(self, values=self.values + shifts, offsets=offsets)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: slice | Ints | Mask) -> "WindowBatch":
        return WindowBatch(
            names=self.names,
            values=self.values[index],
            filled_steps=self.filled_steps[index],
            units=self.units[index],
            steps=self.steps[index],
            weights=self.weights[index],
            targets=self.targets[index],
            classes=None if self.classes is None else self.classes[index],
            offsets=self.offsets,
        )


@dataclass(frozen=True)
class WindowSample:
    """Full windows drawn from the reservoir, as training data for a model."""

    names: tuple[str, ...]
    values: Values
    """(windows, steps, signals) less the sketch's offsets, oldest step first. Missing is NaN."""
    targets: Floats
    """Numbers, or classes numbered consecutively from 0."""
    class_count: int
    """0 if the target is numeric. The classes need not be balanced."""
    groups: Ints
    """Units or time blocks, numbered from 0. Windows of one group are not independent."""
    labels: tuple[float, ...] = ()
    """The target value of each class."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Ints | Mask) -> "WindowSample":
        """Return these windows. Classes and groups are not renumbered."""
        return replace(
            self, values=self.values[index], targets=self.targets[index], groups=self.groups[index]
        )


def get_offset_array(names: Sequence[str], offsets: Offsets) -> Floats:
    """Return the offset of each of `names`."""
    return np.array([offsets.get(name, 0.0) for name in names])


def compute_offset_shifts(names: Sequence[str], old: Offsets, new: Offsets) -> Values:
    """Return what to add to the stored values of `names` when their offsets change."""
    return (get_offset_array(names, old) - get_offset_array(names, new)).astype(np.float32)


def _pad_signals(values: Values, signal_count: int) -> Values:
    missing_count = signal_count - values.shape[2]
    if not missing_count:
        return values
    return np.pad(values, ((0, 0), (0, 0), (0, missing_count)), constant_values=np.nan)


def compute_reading_intervals(
    units: Hashes, times: Floats, values: Values | Floats
) -> Iterator[Floats]:
    """Yield, for each column, the positive intervals between a unit's consecutive readings."""
    order = np.lexsort((times, units))
    for column in values.T:
        rows = order[~np.isnan(column[order])]
        intervals = np.diff(times[rows])
        is_same_unit = np.diff(units[rows]) == 0
        yield intervals[is_same_unit & (intervals > 0)]
