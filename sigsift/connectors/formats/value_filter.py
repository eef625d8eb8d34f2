"""Replace sentinel values (`input.missing`) and out-of-range values (`input.valid`) with NaN."""

from dataclasses import replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from sigsift.batches import MAX_TEXT_LABEL_CODE, Floats, Mask, RowBatch
from sigsift.config_base import matches_any_pattern
from sigsift.connectors.cells import encode_label, signal_value
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.limits import MAX_SIGNALS

ValidRange: TypeAlias = tuple[float, float]


class InvalidValueFilter:
    """Applies the rules whose pattern matches a name to that signal, or to the target."""

    def __init__(self, config: InputFormatConfig, target: str) -> None:
        self._config = config
        self._target = target
        self._get_rules = lru_cache(maxsize=2 * MAX_SIGNALS)(self._match_rules)

    def mask_invalid_values(self, rows: RowBatch) -> RowBatch:
        """Return `rows` with NaN for each invalid value. Ranges do not apply to text labels."""
        if not (self._config.missing or self._config.valid):
            return rows
        values = rows.values.copy()
        for name, column in zip(rows.names, values.T, strict=True):
            sentinels, ranges = self._get_rules(name)
            if sentinels or ranges:
                column[_find_invalid_readings(column, sentinels, ranges)] = np.nan
        sentinels, ranges = self._get_rules(self._target)
        is_invalid = np.isin(rows.targets, list(map(encode_label, sentinels)))
        is_invalid |= _find_out_of_range(rows.targets, ranges) & (
            rows.targets > MAX_TEXT_LABEL_CODE
        )
        return replace(rows, values=values, targets=np.where(is_invalid, np.nan, rows.targets))

    def _match_rules(self, name: str) -> tuple[list[float | str], list[ValidRange]]:
        """Return the sentinels and the valid ranges that apply to `name`."""
        sentinels = [
            sentinel
            for pattern, pattern_sentinels in self._config.missing.items()
            if matches_any_pattern(name, [pattern])
            for sentinel in pattern_sentinels
        ]
        ranges = [
            valid_range
            for pattern, valid_range in self._config.valid.items()
            if matches_any_pattern(name, [pattern])
        ]
        return sentinels, ranges


def _find_invalid_readings(
    column: Floats, sentinels: list[float | str], ranges: list[ValidRange]
) -> Mask:
    """Apply the rules. A sender may use float32, so 101.6 also stands for its float32 rounding."""
    sentinel_values = np.fromiter(map(signal_value, sentinels), np.float64)
    with np.errstate(over="ignore"):
        rounded_sentinels = sentinel_values.astype(np.float32)
        rounded_bounds = np.array(ranges, np.float32)
    is_sentinel = np.isin(column, sentinel_values) | np.isin(column, rounded_sentinels)
    return is_sentinel | (_find_out_of_range(column, ranges) & ~np.isin(column, rounded_bounds))


def _find_out_of_range(column: Floats, ranges: list[ValidRange]) -> Mask:
    lower_bounds, upper_bounds = np.array(ranges).reshape(-1, 2).T
    lower_bound = lower_bounds.max(initial=-np.inf)
    upper_bound = upper_bounds.min(initial=np.inf)
    is_outside: Mask = (column < lower_bound) | (column > upper_bound)
    return is_outside
