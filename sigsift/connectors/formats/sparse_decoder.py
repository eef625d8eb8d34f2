"""Decode sparse rows, which hold a few readings each: a signal and its value, or a CAN frame."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from sigsift.batches import Floats, Mask, RowBatch
from sigsift.connectors.cells import Cell
from sigsift.connectors.formats.decoder import Decoder, ParsedBatch
from sigsift.connectors.formats.documents import Row, extract_column
from sigsift.connectors.formats.records import RejectedError
from sigsift.connectors.formats.row_builder import SparseValues

Readings: TypeAlias = Iterable[tuple[str, Cell]]
"""Pairs of a signal's name and its cell."""


class SparseDecoder(Decoder):
    """A batch has only the signals that occur in it. The target is a reading or a plain field."""

    @abstractmethod
    def _extract_readings(self, row: Row) -> Readings:
        """Return the readings of `row`, or raise RejectedError if it is not in this format."""

    def _extract_bulk_readings(self, rows: Sequence[Row]) -> tuple[dict[str, int], Floats]:
        """Extract, vectorised, the rows that have one reading and cannot change a field's type.

        Return each signal's index, and one (row index, signal index, value) triple per reading.
        """
        return {}, np.zeros((0, 3))

    def _build_rows(self, batch: ParsedBatch) -> RowBatch:
        first_row_number = self._row_builder.row_count
        units = self._read_unit_column(batch, extract_column(batch.rows, self._config.unit))
        times = self._get_time_column(batch, extract_column(batch.rows, self._config.time))
        targets = extract_column(batch.rows, self.field_types.target)
        # The keys come first, so that a row without them does not affect type inference.
        keys = self._row_builder.parse_keys(units, times, len(batch.rows), batch.reject_row)
        readings = self._collect_readings(batch, keys.is_valid, targets, first_row_number)
        return self._row_builder.build_sparse_rows(keys, readings, targets)

    def _collect_readings(
        self, batch: ParsedBatch, is_valid: Mask, targets: list[Cell], first_row_number: int
    ) -> SparseValues:
        """Return the signal readings of the valid rows.

        This stores each reading of the target in `targets`, and clears `is_valid` for each row
        that it rejects.
        """
        signal_indices, bulk_triples = self._extract_bulk_readings(batch.rows)
        bulk_rows = bulk_triples[:, 0].astype(np.int64)
        bulk_triples = bulk_triples[is_valid[bulk_rows]]
        is_remaining = is_valid.copy()
        is_remaining[bulk_rows] = False

        field_types = self.field_types
        flat_triples: list[float] = []
        for row in np.flatnonzero(is_remaining).tolist():
            try:
                readings = self._extract_readings(batch.rows[row])
            except RejectedError as error:
                batch.reject_row(row, error.reason)
                is_valid[row] = False
                continue
            row_number = first_row_number + row
            for field_name, cell in readings:
                name = field_types.redact_name(field_name, row_number)
                if name == field_types.target:
                    targets[row] = cell
                elif name in signal_indices or field_types.admit_signal(name, cell, row_number):
                    signal_index = signal_indices.setdefault(name, len(signal_indices))
                    flat_triples += (row, signal_index, field_types.parse_value(name, cell))

        triples = np.concatenate([bulk_triples, np.array(flat_triples, np.float64).reshape(-1, 3)])
        triples = triples[np.argsort(triples[:, 0], kind="stable")]
        return SparseValues(
            names=tuple(signal_indices),
            row_indices=triples[:, 0].astype(np.int64),
            signal_indices=triples[:, 1].astype(np.int64),
            values=triples[:, 2],
        )
