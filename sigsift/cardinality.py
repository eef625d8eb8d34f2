"""Limits how many distinct names a stream can add, by admitting only those that persist.

Columns and classes are limited and never released, so they must not go to the timestamps or
session ids that a faulty producer sends as names.
"""

from collections import OrderedDict
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T", str, float)

INITIAL_WAIT_ROWS = 64
"""The initial wait, in rows. It rejects single-use names and barely delays a real one."""
MAX_WAIT_ROWS = 1 << 22
"""The wait stops doubling here, so that a real name is always admitted eventually."""
MAX_CANDIDATES = 16_384
"""Bounds memory. During a flood, a real name must recur within this many other new names."""


class _Candidate(NamedTuple):
    first_row: int
    wait_rows: int
    last_row: int


class CardinalityLimiter(Generic[T]):
    """Admits the first `free_count` names at once, and later ones that outlast a wait.

    The wait doubles whenever `admissions_per_doubling` names have completed it. So short-lived
    names, such as session ids, soon stop being admitted, while many names that appear together are
    admitted together.

    >>> limiter = CardinalityLimiter(free_count=1, admissions_per_doubling=8)
    >>> [limiter.admit_value(name, row) for name, row in [("a", 0), ("b", 1), ("b", 2), ("b", 99)]]
    [True, False, False, True]
    """

    def __init__(self, free_count: int, admissions_per_doubling: int) -> None:
        self.free_count = free_count
        """How many more names are admitted without a wait."""
        self._admissions_per_doubling = admissions_per_doubling
        self._wait_rows = INITIAL_WAIT_ROWS
        self._admitted_count = 0
        """How many names have completed the current wait."""
        self._candidates: OrderedDict[T, _Candidate] = OrderedDict()
        """The waiting names, least recently seen first."""

    def __len__(self) -> int:
        """Return the number of names that are waiting."""
        return len(self._candidates)

    def admit_value(self, name: T, row: int) -> bool:
        """Return whether `name` is admitted. Call this at each occurrence until it is."""
        if self.free_count:
            self.free_count -= 1
            return True
        self.expire_inactive(row)
        first_row, wait_rows, _ = self._candidates.pop(name, (row, self._wait_rows, row))
        if row < first_row + wait_rows:
            self._candidates[name] = _Candidate(first_row, wait_rows, row)
            if len(self) > MAX_CANDIDATES:
                self._candidates.popitem(last=False)
            return False
        if wait_rows == self._wait_rows:
            self._admitted_count += 1
        if self._admitted_count == self._admissions_per_doubling:
            self._wait_rows = min(2 * wait_rows, MAX_WAIT_ROWS)
            self._admitted_count = 0
        return True

    def expire_inactive(self, row: int) -> None:
        """Remove the waiting names that have not occurred in the last `MAX_WAIT_ROWS` rows."""
        while self._candidates:
            least_recent = next(iter(self._candidates.values()))
            if least_recent.last_row >= row - MAX_WAIT_ROWS:
                break
            self._candidates.popitem(last=False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": [self.free_count, self._wait_rows, self._admitted_count],
            "waiting": [(name, tuple(rows)) for name, rows in self._candidates.items()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.free_count, self._wait_rows, self._admitted_count = state["counts"]
        self._candidates = OrderedDict(
            (name, _Candidate._make(rows)) for name, rows in state["waiting"]
        )
