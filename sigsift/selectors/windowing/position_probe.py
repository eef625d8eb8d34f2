"""Decide from its values whether a signal with an ambiguous name is a coordinate.

A unit moves little between two readings, compared with its distance from the origin. So in any
scale (degrees, radians, 1e-7 degrees, metres) a coordinate changes by a tiny fraction of itself,
whereas a lateral acceleration or a latency changes by a large one. The probe puts readings in
logarithmic bins, and counts the changes that leave a bin and those that stay in it.

Its state is checkpointed before the decision, so it holds only a few bits of a reading, from which
the reading cannot be recovered.
"""

from dataclasses import asdict, dataclass, field
from typing import Literal, Self, TypeAlias

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, StateDict

Decision: TypeAlias = Literal["position", "sensor"]

_BINS_PER_OCTAVE = 16
"""A bin is 4.4% wide: 240 km at latitude 49, and far less than most sensors change."""
_BIN_MODULUS = 8
"""Bin numbers wrap, so that they do not identify a region. One large change in 8 is missed."""
_FINGERPRINT_MODULUS = 251
"""A prime. Under a byte of each reading is enough to recognize a repetition."""

_MAX_SMALL_INTEGER = 1000
"""Smaller integers are flags, counts or markers for "no fix" (0, 91, 999), but not coordinates."""

_MAX_TRACKED_UNITS = 32
"""Enough for a majority that a few faulty units cannot decide."""
_DECISION_INTERVAL_READINGS = 32
"""Readings between two attempts at a decision. It trades withheld readings against time."""

_MIN_UNIT_LARGE_CHANGES = 2
"""A unit's first fix is one large change."""
_MIN_LARGE_CHANGES = 16
"""Over all units, to clear a signal. Its readings are lost until then."""
_MIN_SMALL_CHANGES = 1024
"""Over all units, to end the probe of a position. It is high because waiting leaks nothing."""


@dataclass
class _UnitChanges:
    """How one unit's readings have changed."""

    large_count: int = 0
    small_count: int = 0
    last_bin: int | None = None
    recent_fingerprints: list[int] = field(default_factory=list)
    """Of the last two distinct readings, so that alternating with a marker is no change."""
    last_integer_fingerprint: int | None = None
    is_active: bool = True
    """Whether the unit has had a reading since the last eviction."""

    @property
    def is_sensor(self) -> bool:
        return self.large_count >= max(self.small_count + 1, _MIN_UNIT_LARGE_CHANGES)

    @property
    def has_evidence(self) -> bool:
        """Whether the unit has sent more than one repeated small integer."""
        return self.last_bin is not None or self.large_count > 0

    def add_small_integer(self, fingerprint: int) -> None:
        """Count a change from the last small integer. A fix between two of them is ignored."""
        self.large_count += self.last_integer_fingerprint not in (None, fingerprint)
        self.last_integer_fingerprint = fingerprint

    def add_measurement(self, fingerprint: int, bin_number: int) -> None:
        """Count a change from the last reading that could be a coordinate."""
        if fingerprint in self.recent_fingerprints:
            self.recent_fingerprints.remove(fingerprint)
        else:
            self.small_count += bin_number == self.last_bin
            self.large_count += self.last_bin not in (None, bin_number)
            self.last_bin = bin_number
        self.recent_fingerprints = [*self.recent_fingerprints[-1:], fingerprint]


class PositionProbe:
    """Examines the readings of one signal until it has a decision, whatever the batching.

    >>> units, steps = np.zeros(2000, np.uint64), np.arange(2000.0)
    >>> probes = [PositionProbe(), PositionProbe()]
    >>> probes[0].add_readings(units, 49.01 + 1e-4 * steps), probes[0].decision
    (2000, 'position')
    >>> probes[1].add_readings(units, np.sin(steps)), probes[1].decision
    (32, 'sensor')
    """

    def __init__(self) -> None:
        self.decision: Decision | None = None
        self.has_nonzero_reading = False
        self.reading_count = 0
        self._changes_by_unit: dict[int, _UnitChanges] = {}

    def add_readings(self, units: Hashes, values: Floats) -> int:
        """Examine a column, in which NaN is missing. Return how many leading rows to withhold."""
        if self.decision is None:
            self.has_nonzero_reading |= bool((abs(values) > 0).any())
            examined_count = self._examine_until_decision(units, values)
        else:
            examined_count = 0
        return examined_count if self.decision == "sensor" else len(values)

    def state_dict(self) -> StateDict:
        return {
            "decision": self.decision,
            "has_nonzero_reading": self.has_nonzero_reading,
            "reading_count": self.reading_count,
            "units": [[unit, asdict(changes)] for unit, changes in self._changes_by_unit.items()],
        }

    @classmethod
    def from_state_dict(cls, state: StateDict) -> Self:
        probe = cls()
        probe.decision = state["decision"]
        probe.has_nonzero_reading = state["has_nonzero_reading"]
        probe.reading_count = state["reading_count"]
        probe._changes_by_unit = {unit: _UnitChanges(**fields) for unit, fields in state["units"]}
        return probe

    def _examine_until_decision(self, units: Hashes, values: Floats) -> int:
        """Return the count of rows that were examined."""
        rows = np.flatnonzero(~np.isnan(values))
        readings = values[rows]
        is_small_integer = (readings == np.rint(readings)) & (abs(readings) < _MAX_SMALL_INTEGER)
        columns = (rows, units[rows], readings, _compute_bins(readings), is_small_integer)
        for row, unit, reading, bin_number, is_integer in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            changes = self._track_unit(unit)
            if changes and is_integer:
                changes.add_small_integer(int(reading) % _FINGERPRINT_MODULUS)
            elif changes:
                changes.add_measurement(hash(reading) % _FINGERPRINT_MODULUS, bin_number)
            self.reading_count += 1
            if self.reading_count % _DECISION_INTERVAL_READINGS == 0:
                self._update_decision()
                if self.decision:
                    return int(row) + 1
        return len(values)

    def _track_unit(self, unit: int) -> _UnitChanges | None:
        """Return the unit's counts, or None if there is no capacity for it."""
        changes = self._changes_by_unit.get(unit)
        if changes:
            changes.is_active = True
        elif len(self._changes_by_unit) < _MAX_TRACKED_UNITS:
            changes = self._changes_by_unit[unit] = _UnitChanges()
        return changes

    def _update_decision(self) -> None:
        voters = [changes for changes in self._changes_by_unit.values() if changes.has_evidence]
        if 2 * sum(changes.is_sensor for changes in voters) > len(voters):
            if sum(changes.large_count for changes in voters) >= _MIN_LARGE_CHANGES:
                self.decision = "sensor"
        elif sum(changes.small_count for changes in voters) >= _MIN_SMALL_CHANGES:
            self.decision = "position"
        if self.decision:
            self._changes_by_unit = {}
        elif self.reading_count.bit_count() == 1:
            self._evict_inactive_units()

    def _evict_inactive_units(self) -> None:
        """Replace units that have left. The interval doubles, to outlast a round of any fleet."""
        tracked = self._changes_by_unit.items()
        self._changes_by_unit = {unit: changes for unit, changes in tracked if changes.is_active}
        for changes in self._changes_by_unit.values():
            changes.is_active = False


def _compute_bins(readings: Floats) -> Ints:
    """Return each reading's logarithmic bin. A change of sign is a change of bin."""
    octaves = np.log2(abs(readings), where=readings != 0, out=np.zeros(len(readings)))
    bins: Floats = np.floor(_BINS_PER_OCTAVE * octaves) + (readings < 0) * (_BIN_MODULUS // 2)
    return bins.astype(np.int64) % _BIN_MODULUS
