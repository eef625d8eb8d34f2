"""`sigsift.SelectSignals`: online signal selection as a river transformer."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from river import base

from sigsift.api.arguments import NamePatterns, format_column_name
from sigsift.api.feature_rows import (
    Column,
    Columns,
    FeatureRowBuilder,
    convert_dicts_to_columns,
    convert_series_to_column,
)
from sigsift.api.frames import convert_to_polars_frame
from sigsift.api.transformer_config import create_pipeline_config
from sigsift.config_base import matches_any_pattern
from sigsift.connectors.field_names import format_field_suggestion
from sigsift.errors import InputError
from sigsift.message import Kind, Selection
from sigsift.offline import format_rejection_warnings
from sigsift.selectors.pipeline import SelectionPipeline

FIRST_REFRESH_ROWS = 128
"""When a selection is first attempted. It is early, because all features pass until then."""

MAX_BATCH_CELLS = 1 << 17
"""Rows times features in one batch. More would be faster per row, with longer pauses."""


class SelectSignals(base.Transformer):  # type: ignore[misc]
    """A river transformer that outputs only the selected signals.

    It is the daemon's selector without studies: old evidence decays, it follows drift, and it never
    loads torch. The interval between selection updates doubles, up to `refresh` rows. Until the
    first selection, every feature passes except the unit, the time and those excluded.

    `unit` and `time` are keys of `x`. `half_life` and `memory_limit` are config keys, and the other
    arguments are those of `sigsift.select`. The kinds `health` and `coverage` need no `y`.

    >>> from random import Random
    >>> rng = Random(0)
    >>> model = SelectSignals(k=1)
    >>> for _ in range(2048):
    ...     x = {"rpm": rng.random(), "radio": rng.random()}
    ...     model.learn_one(x, x["rpm"] + rng.random() > 1)
    >>> model.transform_one({"rpm": 0.9, "radio": 0.1})
    {'rpm': 0.9}
    """

    def __init__(
        self,
        k: int = 8,
        *,
        unit: Hashable | None = None,
        time: Hashable | None = None,
        kind: Kind | Literal["auto"] = "auto",
        context: NamePatterns | None = None,
        lead: int = 0,
        window: int | Iterable[int] = (8, 32),
        method: Literal["cmim", "mrmr"] = "cmim",
        exclude: NamePatterns | None = None,
        keep: NamePatterns | None = None,
        half_life: int = 262_144,
        refresh: int = 8192,
        memory_limit: int | str = "4GiB",
    ) -> None:
        # river clones an estimator from the attributes that are named like its arguments.
        self.k = k
        self.unit = unit
        self.time = time
        self.kind = kind
        self.context = _replace_empty_tuple(context)
        self.lead = lead
        self.window = window
        self.method = method
        self.exclude = _replace_empty_tuple(exclude)
        self.keep = _replace_empty_tuple(keep)
        self.half_life = half_life
        self.refresh = refresh
        self.memory_limit = memory_limit

        self._config = create_pipeline_config(vars(self), self._supervised)
        self._pipeline = SelectionPipeline.for_stream(self._config)
        self._row_builder = FeatureRowBuilder(unit, time)
        self._role_keys = [key for key in (unit, time) if key is not None]
        self._buffered_rows: list[dict[Hashable, Any]] = []
        self._buffered_labels: list[Any] = []
        self._row_count = 0
        self._next_refresh_row = min(FIRST_REFRESH_ROWS, refresh)
        self._rejected_counts: Counter[str] = Counter()
        self._selected_keys: list[Hashable] = []
        self.selection: Selection | None = None
        """The current selection with its evidence, or None until there is enough data."""

    @property
    def _supervised(self) -> bool:
        """Whether a river pipeline should pass `y`."""
        return self.kind not in ("health", "coverage")

    def learn_one(self, x: dict[Hashable, Any], y: Any = None) -> None:
        """Learn from one row, which is unlabelled if `y` is None. Most calls only buffer it."""
        self._check_role_keys(x)
        self._buffered_rows.append(dict(x))
        self._buffered_labels.append(y)
        buffered_count = len(self._buffered_rows)
        is_refresh_due = self._row_count + buffered_count == self._next_refresh_row
        if is_refresh_due or buffered_count * len(x) >= MAX_BATCH_CELLS:
            self._flush_buffer()

    def learn_many(self, X: Any, y: Any = None) -> None:  # noqa: N803
        """Learn from a pandas or polars frame, with the same result as `learn_one` on each row."""
        role_names = [format_column_name(key) for key in self._role_keys]
        frame = convert_to_polars_frame(X, role_names, index=False)
        keys_by_name = {format_column_name(key): key for key in (*X.columns, *self._role_keys)}
        self._check_role_keys([keys_by_name[name] for name in frame.columns])
        labels = [None] * len(X) if y is None else list(y)
        if len(labels) != len(X):
            raise InputError(
                f"y: {len(labels)} labels for the {len(X)} rows of X. Give one label per row."
            )

        self._flush_buffer()
        max_batch_rows = MAX_BATCH_CELLS // max(frame.width, 1) + 1
        start = 0
        while start < len(labels):
            end = start + min(max_batch_rows, self._next_refresh_row - self._row_count)
            columns = {
                keys_by_name[series.name]: convert_series_to_column(series)
                for series in frame[start:end].iter_columns()
            }
            self._learn_batch(columns, labels[start:end])
            start = end

    def transform_one(self, x: dict[Hashable, Any]) -> dict[Hashable, Any]:
        """Return the selected features that `x` has, best first, with their values unchanged."""
        return {key: x[key] for key in self._get_output_keys(x)}

    def transform_many(self, X: Any) -> Any:  # noqa: N803
        """Return the selected columns that the frame has, best first."""
        return X[self._get_output_keys(X.columns)]

    def _check_role_keys(self, keys: Collection[Hashable]) -> None:
        """Raise `InputError` if `keys` lacks the unit or the time."""
        for key in self._role_keys:
            if key not in keys:
                argument = "unit" if key == self.unit else "time"
                name = format_column_name(key)
                suggestion = format_field_suggestion(name, map(format_column_name, keys))
                raise InputError(f'no feature "{name}" ({argument}=).{suggestion}')

    def _get_output_keys(self, keys: Collection[Hashable]) -> list[Hashable]:
        if self.selection is not None:
            return [key for key in self._selected_keys if key in keys]
        exclude = self._config.selection.exclude
        return [
            key
            for key in keys
            if key not in self._role_keys
            and not matches_any_pattern(format_column_name(key), exclude)
        ]

    def _flush_buffer(self) -> None:
        rows = self._buffered_rows
        labels = self._buffered_labels
        self._buffered_rows = []
        self._buffered_labels = []
        if rows:
            self._learn_batch(convert_dicts_to_columns(rows), labels)

    def _learn_batch(self, columns: Columns, labels: Column) -> None:
        """Count a batch, which must not extend past `_next_refresh_row`."""
        rows = self._row_builder.build_rows(columns, labels)
        self._pipeline.add_rows(rows)
        self._rejected_counts += rows.rejected
        self._row_count += len(labels)
        if self._row_count == self._next_refresh_row:
            self._next_refresh_row += min(self._next_refresh_row, self.refresh)
            self._refresh_selection()

    def _refresh_selection(self) -> None:
        if self._rejected_counts.total() == self._row_count:
            raise InputError(
                f"None of {self._row_count} rows has a usable unit and time. A time is a number, a "
                "datetime, or text like 2024-01-31 08:19:47."
            )
        if not self._pipeline.get_stats().is_fitted:
            return
        warnings = [
            *self._row_builder.field_types.get_warnings(),
            *format_rejection_warnings(self._rejected_counts),
        ]
        previous = self.selection
        published = previous.names if previous else []
        result = self._pipeline.compute_selection(published, warnings)
        if self._pipeline.is_publishable(result, published):
            self.selection = Selection.from_result(previous, result, "river", datetime.now(UTC))
            self._selected_keys = [self._row_builder.keys_by_name[name] for name in result.names]


def _replace_empty_tuple(patterns: NamePatterns | None) -> NamePatterns | None:
    """Return None for an empty tuple, which river cannot clone."""
    if isinstance(patterns, tuple) and not patterns:
        return None
    return patterns
