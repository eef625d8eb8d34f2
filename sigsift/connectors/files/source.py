"""Define the interface that every file format implements, and the checks that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from sigsift.batches import RowBatch
from sigsift.connectors.cells import Cell, KeyFields, mask_digits
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.errors import InputError
from sigsift.limits import MAX_NAME_LENGTH, MAX_SIGNALS

ProgressCallback: TypeAlias = Callable[[float], None]
"""Receives the completed fraction, from 0 to 1."""

WarningCallback: TypeAlias = Callable[[str], None]
"""Receives the text of a warning."""

KeyedPayloads: TypeAlias = list[tuple[bytes, bytes]]
"""Records to replay, each as a unit id and a JSON object."""

SAMPLE_ROW_COUNT = 100
"""Rows that are read to classify a file's columns. More are slower to open, and rarely differ."""

MAX_COLUMNS = MAX_SIGNALS + 3
"""The signals, a unit, a time and a target."""

_QUOTED_NAME_LENGTH = 40
"""Characters of an overlong name that an error quotes: enough to find the column."""


@dataclass(frozen=True)
class ColumnMapping:
    """The role of each column of one file, under that file's own column names."""

    key_fields: KeyFields
    default_unit: str
    """The unit of every row, if `key_fields` names no unit column."""
    timestamp_columns: frozenset[str] = frozenset()
    """Columns of times or row numbers, which are not signals."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """The output name of each column that is renamed."""
    config: InputFormatConfig = field(default_factory=InputFormatConfig)
    known_units: Sequence[Cell] = field(default=(), repr=False)
    """Unit ids from all files, so that a field name can be redacted before its unit's first row."""

    @property
    def non_signal_columns(self) -> frozenset[str | None]:
        return self.timestamp_columns.union(self.key_fields.names)

    def get_output_name(self, column_name: str) -> str:
        """Return the name that a column has in the rows or records."""
        return self.renames.get(column_name, column_name)


class FileSource(ABC):
    """One input file. Opening it reads only its start, and each read starts from the beginning."""

    path: Path
    sample: Mapping[str, Sequence[Cell]]
    """The first cells of each column."""
    has_fixed_columns = True
    """False if a column may first appear after the sample."""

    def list_units(self, mapping: ColumnMapping) -> Sequence[Cell]:
        """Return unit ids that field names may hold. By default, they are those of the sample."""
        return self.sample[mapping.key_fields.unit] if mapping.key_fields.unit else ()

    @abstractmethod
    def read_rows(
        self, mapping: ColumnMapping, progress: ProgressCallback, warn: WarningCallback
    ) -> Iterator[RowBatch]:
        """Yield the rows in file order."""

    @abstractmethod
    def read_records(
        self, mapping: ColumnMapping, progress: ProgressCallback
    ) -> Iterator[KeyedPayloads]:
        """Yield the records in file order, with a "unit" or "time" field if `mapping` lacks one."""


def check_column_limits(path: Path, names: Sequence[str], max_columns: int = MAX_COLUMNS) -> None:
    """Raise InputError if there are too many columns, or if a name is too long."""
    if len(names) > max_columns:
        raise InputError(
            f"{path}: {len(names)} columns, and the limit is {MAX_SIGNALS} signals. "
            "Save fewer columns, with one row per time step."
        )
    longest_name = max(names, key=len, default="")
    if len(longest_name) > MAX_NAME_LENGTH:
        # An overlong name is often a whole line of data.
        masked_name = mask_digits(longest_name[:_QUOTED_NAME_LENGTH])
        raise InputError(
            f'{path}: the column name "{masked_name}..." has '
            f"{len(longest_name)} characters, and the limit is {MAX_NAME_LENGTH}. Shorten it."
        )


def create_no_rows_error(path: Path) -> InputError:
    """Return the error for a file without data rows."""
    return InputError(f"{path}: no rows of data. Check the export, or leave this file out.")


def ignore_report(_: object) -> None:
    """Discard a progress report or a warning."""
