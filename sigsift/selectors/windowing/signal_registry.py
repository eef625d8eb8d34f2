"""Assigns a column to each signal, and blocks excluded signals and positions before storage."""

from dataclasses import replace

import numpy as np

from sigsift.batches import Floats, Hashes, Ints, Mask, Offsets, RowBatch, StateDict
from sigsift.config_base import matches_any_pattern
from sigsift.limits import MAX_SIGNALS
from sigsift.message import Reason
from sigsift.selectors.config import SelectionConfig
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.windowing.position_names import classify_name
from sigsift.selectors.windowing.position_probe import PositionProbe


class SignalRegistry:
    """Orders the columns by each signal's first reading and then by name, whatever the batching."""

    def __init__(self, config: SelectionConfig) -> None:
        self._config = config
        self.names: tuple[str, ...] = ()
        """The signal in each column."""
        self.block_reasons: dict[str, Reason | None] = {}
        """Every signal seen, with or without a column, and the reason if it is blocked."""
        self._probes: dict[str, PositionProbe] = {}
        """For each signal whose name is ambiguous. It is blocked until its probe clears it."""
        self._source_columns: Ints = np.zeros(0, np.int64)
        self._source_columns_key: tuple[tuple[str, ...], ...] = ()
        """The batch's names and the registry's names for which `_source_columns` is cached."""

    def screen_rows(self, rows: RowBatch, offsets: Offsets | None = None) -> RowBatch:
        """Record the names in `rows`, and probe the signals that may be positions.

        Call this first for each batch. If it clears a signal, the result lacks the earlier readings
        of that signal, which an earlier batch would have lost too. `offsets` are what has been
        subtracted from the values.
        """
        values = rows.values
        for column in self._find_unregistered_columns(rows):
            name = rows.names[column]
            if name not in self.block_reasons and len(self.block_reasons) < MAX_SIGNALS:
                self._record_name(name)
            if name in self._probes and self._probes[name].decision is None:
                readings = values[:, column].astype(np.float64) + (offsets or {}).get(name, 0.0)
                withheld_count = self.probe_signal(name, rows.units, readings)
                if not self.block_reasons[name]:
                    values = values.copy() if values is rows.values else values
                    values[:withheld_count, column] = np.nan
        return rows if values is rows.values else replace(rows, values=values)

    def probe_signal(self, name: str, units: Hashes, readings: Floats) -> int:
        """Update an ambiguous signal's reason. Return how many leading `readings` to withhold."""
        probe = self._probes.setdefault(name, PositionProbe())
        withheld_count = probe.add_readings(units, readings)
        self.block_reasons[name] = _get_probe_reason(probe)
        if probe.decision:
            self._source_columns_key = ()
        return withheld_count

    def get_unprobed_names(self) -> list[str]:
        """Return the ambiguous signals that a loaded state has stored without a probe."""
        return [
            name for name in self.names if name not in self._probes and self._is_ambiguous(name)
        ]

    def discover_signals(self, rows: RowBatch) -> dict[int, list[str]]:
        """Return the signals of screened `rows` that need a column, by their first row."""
        names_by_first_row: dict[int, list[str]] = {}
        for column in self._find_unregistered_columns(rows):
            name = rows.names[column]
            if name not in self.block_reasons or self.block_reasons[name]:
                continue
            reading_rows = np.flatnonzero(~np.isnan(rows.values[:, column]))
            if len(reading_rows):
                names_by_first_row.setdefault(int(reading_rows[0]), []).append(name)
        return names_by_first_row

    def add_columns(self, names: list[str]) -> None:
        """Give the next columns to signals that have their first reading in the same row."""
        self.names += tuple(sorted(names))

    def gather_values(self, rows: RowBatch) -> Floats:
        """Return the values of `rows` in the registry's columns. Blocked signals are NaN."""
        return _gather_columns(np.ascontiguousarray(rows.values), self._get_source_columns(rows))

    def get_blocked_mask(self) -> Mask:
        """Return which columns belong to a signal that was blocked after it got its column."""
        return np.array([bool(self.block_reasons[name]) for name in self.names], np.bool_)

    def _find_unregistered_columns(self, rows: RowBatch) -> list[int]:
        """Return the columns of `rows` that are new or blocked, or have had no reading."""
        is_registered = indices_to_mask(len(rows.names), self._get_source_columns(rows))
        columns: list[int] = np.flatnonzero(~is_registered).tolist()
        return columns

    def _record_name(self, name: str, probe: PositionProbe | None = None) -> None:
        if self._is_ambiguous(name):
            self._probes[name] = probe or PositionProbe()
            self.block_reasons[name] = _get_probe_reason(self._probes[name])
        else:
            self.block_reasons[name] = self._find_block_reason(name)

    def _is_ambiguous(self, name: str) -> bool:
        """Return whether neither the config nor the name decides if the signal is blocked."""
        is_listed = matches_any_pattern(name, [*self._config.keep, *self._config.exclude])
        return not is_listed and classify_name(name) == "ambiguous"

    def _find_block_reason(self, name: str) -> Reason | None:
        if matches_any_pattern(name, self._config.keep):
            return None
        if matches_any_pattern(name, self._config.exclude):
            return "excluded"
        return "position" if classify_name(name) == "position" else None

    def _get_source_columns(self, rows: RowBatch) -> Ints:
        """Return each registered signal's column in `rows`, or -1."""
        key = (rows.names, self.names)
        if key != self._source_columns_key:
            column_by_name = {
                name: column
                for column, name in enumerate(rows.names)
                if not self.block_reasons.get(name)
            }
            columns = [column_by_name.get(name, -1) for name in self.names]
            self._source_columns = np.array(columns, np.int64)
            self._source_columns_key = key
        return self._source_columns

    def state_dict(self) -> StateDict:
        return {
            "names": list(self.names),
            "seen": list(self.block_reasons),
            "probes": [[name, probe.state_dict()] for name, probe in self._probes.items()],
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Load a state, and apply the current keep and exclude lists to its signals.

        The caller must then pass the stored values of `get_unprobed_names` to `probe_signal`.
        """
        self.names = tuple(state["names"])
        self.block_reasons = {}
        self._probes = {}
        probes = {name: PositionProbe.from_state_dict(probe) for name, probe in state["probes"]}
        stored_names = set(self.names)
        for name in state["seen"]:
            if name in stored_names and name not in probes:
                self.block_reasons[name] = self._find_block_reason(name)
            else:
                self._record_name(name, probes.get(name))
        self._source_columns_key = ()


def _get_probe_reason(probe: PositionProbe) -> Reason | None:
    """Return why a probed signal is blocked. It counts as a position until it is cleared."""
    if probe.decision == "sensor":
        return None
    return "constant" if probe.reading_count and not probe.has_nonzero_reading else "position"


@jit_kernel
def _gather_columns(values: Floats, source_columns: Ints) -> Floats:
    gathered = np.empty((len(values), len(source_columns)), values.dtype)
    for row in range(len(values)):
        for column, source in enumerate(source_columns):
            gathered[row, column] = values[row, source] if source >= 0 else np.nan
    return gathered
