"""Read a UTF-8 text file, which may be gzipped, in chunks of whole lines."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sigsift.connectors.files.source import SAMPLE_ROW_COUNT, ProgressCallback
from sigsift.errors import InputError

CHUNK_CHARACTERS = 1 << 22
"""Also the longest line. It trades memory against the fixed cost of parsing a chunk."""

_MAX_HEAD_LINES = 2 * SAMPLE_ROW_COUNT
"""The first half may be titles and comments, so a table's layout is inferred from the second."""

_MAX_HEAD_CHARACTERS = 1 << 18
"""Keeps a file with very long lines fast to open."""

_MIN_HEAD_LINES = 10
"""Read regardless of their length, so that the head reaches past a header."""

_MAX_QUOTED_CELL_LINES = 100
"""Bounds how far a stray quote can extend a chunk."""

_GZIP_MAGIC = b"\x1f\x8b"


def read_chunks(path: Path, progress: ProgressCallback) -> Iterator[str]:
    """Yield the text in chunks that end at a line break outside quotes."""
    file_size = path.stat().st_size
    with _open_text(path) as (binary_file, text_file):
        while chunk := text_file.read(CHUNK_CHARACTERS):
            chunk += _read_line(path, text_file)
            if '"' in chunk and chunk.count('"') % 2:
                chunk += _read_to_closing_quote(path, text_file)
            yield chunk.replace("\N{BYTE ORDER MARK}", "")
            progress(binary_file.tell() / file_size)


def read_head_lines(path: Path) -> list[str]:
    """Return the first lines of the file, without their line breaks."""
    lines: list[str] = []
    character_count = 0
    with _open_text(path) as (_, text_file):
        while len(lines) < _MAX_HEAD_LINES:
            if character_count >= _MAX_HEAD_CHARACTERS and len(lines) >= _MIN_HEAD_LINES:
                break
            line = _read_line(path, text_file)
            if not line:
                break
            lines.append(line.removesuffix("\n"))
            character_count += len(line)
    return lines


def _read_line(path: Path, text_file: io.TextIOWrapper) -> str:
    line = text_file.readline(CHUNK_CHARACTERS)
    if "\0" in line:
        raise _create_not_text_error(path)
    if len(line) == CHUNK_CHARACTERS:
        raise InputError(
            f"{path}: a line exceeds the limit of {CHUNK_CHARACTERS} characters. "
            "Save one row per line."
        )
    return line


def _read_to_closing_quote(path: Path, text_file: io.TextIOWrapper) -> str:
    """Return the remaining lines of a quoted cell that contains line breaks."""
    lines = []
    for _ in range(_MAX_QUOTED_CELL_LINES):
        line = _read_line(path, text_file)
        lines.append(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


@contextmanager
def _open_text(path: Path) -> Iterator[tuple[io.BufferedReader, io.TextIOWrapper]]:
    """Open the file and its decoded text, and translate the read errors of the block."""
    try:
        with path.open("rb") as binary_file:
            is_gzipped = binary_file.peek().startswith(_GZIP_MAGIC)
            content = gzip.GzipFile(fileobj=binary_file) if is_gzipped else binary_file
            with io.TextIOWrapper(content, encoding="utf-8-sig") as text_file:
                yield binary_file, text_file
    except UnicodeDecodeError as error:
        raise _create_not_text_error(path) from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: corrupt or truncated ({error}). Copy the file again.") from error


def _create_not_text_error(path: Path) -> InputError:
    return InputError(f"{path}: not UTF-8 text or Parquet. Save it as CSV in UTF-8.")
