"""Read CAN bus logs with python-can, as the records that a topic of raw frames would hold."""

import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from sigsift.batches import RowBatch
from sigsift.connectors.files.record_decoding import MAX_SPARSE_BATCH_RECORDS, decode_file
from sigsift.connectors.files.source import (
    ColumnMapping,
    FileSource,
    KeyedPayloads,
    ProgressCallback,
    WarningCallback,
    create_no_rows_error,
)
from sigsift.connectors.files.text_reader import read_chunks
from sigsift.connectors.formats.decoder import Decoder
from sigsift.connectors.formats.records import PlainRecord
from sigsift.errors import InputError

if TYPE_CHECKING:
    from can import Message

CANDUMP_LINE_PATTERN = re.compile(r"^\s*\(\d+\.\d+\)\s+\S+\s+[0-9A-Fa-f]{3,8}#", re.MULTILINE)

CAN_LOG_SUFFIXES = (".asc", ".blf", ".trc", ".mf4")
"""python-can recognizes these formats only by the file's extension."""


class CanLogSource(FileSource):
    """A CAN log, which is one unit. Error and remote frames hold no readings, and are skipped."""

    has_fixed_columns = False

    def __init__(self, path: Path, *, is_candump: bool) -> None:
        self.path = path
        self.sample = {"time": []}
        self._is_candump = is_candump

    def read_rows(
        self, mapping: ColumnMapping, progress: ProgressCallback, warn: WarningCallback
    ) -> Iterator[RowBatch]:
        """Yield the decoded signals in file order."""
        batches = (
            [PlainRecord(payload) for _, payload in records]
            for records in self.read_records(mapping, progress)
        )
        return decode_file(self.path, mapping, batches, Decoder.decode, warn)

    def read_records(
        self, mapping: ColumnMapping, progress: ProgressCallback
    ) -> Iterator[KeyedPayloads]:
        """Yield one record per frame, with the fields unit, time, id and data."""
        key = mapping.default_unit.encode()
        unit_field = {"unit": mapping.default_unit}
        frames = self._read_data_frames(progress)
        batch = list(islice(frames, MAX_SPARSE_BATCH_RECORDS))
        if not batch:
            raise create_no_rows_error(self.path)
        while batch:
            yield [(key, msgspec.json.encode(unit_field | frame)) for frame in batch]
            batch = list(islice(frames, MAX_SPARSE_BATCH_RECORDS))
        progress(1)

    def _read_data_frames(self, progress: ProgressCallback) -> Iterator[dict[str, object]]:
        """Yield each data frame. A corrupt line becomes a frame that the decoder rejects."""
        messages = _read_candump(self.path, progress) if self._is_candump else _read_log(self.path)
        for message in messages:
            if message is None:
                yield {"time": 0, "id": None, "data": None}
            elif not (message.is_error_frame or message.is_remote_frame):
                yield {
                    "time": message.timestamp,
                    "id": message.arbitration_id,
                    "data": message.data.hex(),
                }


def _read_candump(path: Path, progress: ProgressCallback) -> Iterator["Message | None"]:
    """Yield None for a line that is not a frame, such as the last of a logger that lost power."""
    from can import CanutilsLogReader

    for chunk in read_chunks(path, progress):
        reader = CanutilsLogReader(StringIO(chunk))
        while not reader.file.closed:
            try:
                yield from reader
            except (ValueError, IndexError):
                yield None


def _read_log(path: Path) -> Iterator["Message"]:
    """Yield the messages of a log whose format python-can detects from the extension."""
    from can import LogReader

    try:
        with LogReader(path) as reader:
            yield from reader
    except Exception as error:  # Each of python-can's readers raises its own exception types.
        raise InputError(
            f"{path}: not a CAN log that python-can reads ({type(error).__name__}). Save it with "
            "candump -l, or as .asc, .blf or .trc."
        ) from None  # The error's text may quote a frame, which can hold a position.
