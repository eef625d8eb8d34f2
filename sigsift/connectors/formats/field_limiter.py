"""Limit which field names are read. An ignored name costs no column, schema field or metric."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from sigsift.batches import StateDict
from sigsift.cardinality import CardinalityLimiter
from sigsift.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_SIGNALS

IgnoreReason: TypeAlias = Literal["long_name", "too_deep", "too_many", "new_name"]
IGNORED_FIELD_REASONS: tuple[str, ...] = get_args(IgnoreReason)

_MAX_FIRST_ROW_FIELDS = MAX_SIGNALS // 2
"""Names admitted at once from a stream's first row. One record cannot take every column."""

_MAX_UNDELAYED_NAMES = 128
"""Further names admitted at once. It trades start-up delay against columns lost to junk names."""

_NAMES_PER_DELAY_DOUBLING = 64
"""The delay of a new name doubles each time this many delayed names have been admitted."""

_MAX_FIELDS = 2 * MAX_SIGNALS
"""Larger than `MAX_SIGNALS`, because timestamps and lists are fields too."""


class FieldLimiter:
    """Admits the field names of one stream.

    Set `delay_new_names` if the stream is unbounded and a producer can generate names. A late name
    is then admitted only once it has stayed in use for a while.
    """

    def __init__(self, delay_new_names: bool) -> None:
        self._admitted_names: set[str] = set()
        undelayed_count = _MAX_UNDELAYED_NAMES if delay_new_names else _MAX_FIELDS
        self._new_names = CardinalityLimiter[str](
            undelayed_count, admissions_per_doubling=_NAMES_PER_DELAY_DOUBLING
        )
        self._ignored_counts: Counter[str] = Counter()
        self.has_exceeded_limit = False
        """Whether a field was ever ignored for its length, its depth or the field count."""

    def estimate_max_width(self) -> int:
        """Return approximately the most signals that the next batch can have."""
        if not self._admitted_names:
            return _MAX_FIRST_ROW_FIELDS
        new_name_count = min(self._new_names.free_count, _MAX_UNDELAYED_NAMES) + len(
            self._new_names
        )
        return min(len(self._admitted_names) + new_name_count, MAX_SIGNALS)

    def is_admitted(self, name: str) -> bool:
        """Return whether the field has been admitted already."""
        return name in self._admitted_names

    def admit_field(self, name: str, row_number: int) -> bool:
        """Return whether the field is read. `row_number` counts from the start of the stream."""
        if name in self._admitted_names:
            return True
        reason = self._get_ignore_reason(name, row_number)
        if reason:
            self.count_ignored(reason)
            return False
        self._admitted_names.add(name)
        return True

    def count_ignored(self, reason: IgnoreReason) -> None:
        """Count one value that was ignored for `reason`."""
        self._ignored_counts[reason] += 1
        if reason != "new_name":
            self.has_exceeded_limit = True

    def finish_batch(self, row_count: int) -> Counter[str]:
        """Expire unused names. Return the counts of values ignored since the previous call."""
        self._new_names.expire_inactive(row_count)
        ignored_counts = self._ignored_counts
        self._ignored_counts = Counter()
        return ignored_counts

    def get_warnings(self) -> Iterator[str]:
        """Yield warnings about fields that were ignored or are still delayed."""
        if self.has_exceeded_limit:
            yield (
                f"Fields past the limit of {MAX_SIGNALS} signals, {MAX_NAME_LENGTH} characters in "
                f"a name or {MAX_DEPTH} levels were ignored."
            )
        delayed_count = len(self._new_names)
        if delayed_count:
            yield (
                "New field names are not read until they have stayed in use; "
                f"{delayed_count:,} are waiting."
            )

    def state_dict(self) -> StateDict:
        """Return the admitted and the delayed names."""
        return {
            "admitted_names": sorted(self._admitted_names),
            "new_names": self._new_names.state_dict(),
            "overflowed": self.has_exceeded_limit,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self._admitted_names = set(state["admitted_names"])
        self._new_names.load_state_dict(state["new_names"])
        self.has_exceeded_limit = state["overflowed"]

    def _get_ignore_reason(self, name: str, row_number: int) -> IgnoreReason | None:
        if len(name) > MAX_NAME_LENGTH:
            return "long_name"
        if name.count(".") >= MAX_DEPTH:
            return "too_deep"
        if len(self._admitted_names) >= _MAX_FIELDS:
            return "too_many"
        if row_number == 0 and len(self._admitted_names) < _MAX_FIRST_ROW_FIELDS:
            return None
        return None if self._new_names.admit_value(name, row_number) else "new_name"
