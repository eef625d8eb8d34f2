"""Make a small seeded table, save it in each file format, and read files as one set of columns."""

import csv
import gzip
import io
import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from sigsift.connectors.cells import KeyFields
from sigsift.connectors.files import read_rows
from sigsift.connectors.formats.config import InputFormatConfig

FLEET_KEY_FIELDS = KeyFields("unit", "time", "fault")
"""The key fields of `make_fleet_table`."""

TARGET_ONLY_FIELDS = KeyFields(None, None, "y")
"""Each file is a unit, rows are numbered, and the target is "y"."""


def make_fleet_table(row_count=60):
    """Return two units' rows as a dict of lists, with a signal of each type. None is missing."""
    rng = np.random.default_rng(0)
    rows_per_unit = row_count // 2
    return {
        "unit": [f"v{row // rows_per_unit}" for row in range(row_count)],
        "time": [row % rows_per_unit for row in range(row_count)],
        "rpm": rng.uniform(700, 4000, row_count).round(1).tolist(),
        "speed": rng.integers(0, 130, row_count).tolist(),
        "trim": [None if row % 7 == 3 else round(rng.normal(), 2) for row in range(row_count)],
        "brake": (rng.random(row_count) < 0.5).tolist(),
        "mode": rng.choice(["eco", "sport"], row_count).tolist(),
        "fault": rng.choice(["none", "misfire"], row_count).tolist(),
    }


def convert_to_documents(table):
    """Return a dict of columns as one dict per row."""
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def format_csv(table, missing="", **dialect):
    """Return `table` as CSV text, with `missing` for None. `dialect` goes to `csv.writer`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", **dialect)
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(missing if cell is None else cell for cell in row)
    return text.getvalue()


def format_json_lines(table):
    """Return `table` as one JSON object per line."""
    return "".join(json.dumps(document) + "\n" for document in convert_to_documents(table))


def format_parquet(table):
    """Return `table` as the bytes of a Parquet file. A column of mixed types becomes text."""
    buffer = io.BytesIO()
    pl.DataFrame(table, strict=False).write_parquet(buffer)
    return buffer.getvalue()


def save_file(path, content):
    """Write text or bytes to `path`, gzipped if it ends in .gz, and return `path`."""
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@dataclass
class JoinedRows:
    """Several `RowBatch`es end to end, with the warnings that reading them gave."""

    signals: dict
    """Each signal's column by name, with NaN for the batches that lack it."""
    units: np.ndarray
    times: np.ndarray
    targets: np.ndarray
    rejected: Counter
    warnings: list


def join_batches(batches, warnings=()):
    """Check the memory layout of each batch, and concatenate them."""
    batches = list(batches)
    for rows in batches:
        assert rows.values.dtype == np.float64
        assert rows.values.flags.c_contiguous
    names = dict.fromkeys(name for rows in batches for name in rows.names)
    return JoinedRows(
        signals={
            name: np.concatenate([_get_signal(rows, name) for rows in batches]) for name in names
        },
        units=np.concatenate([rows.units for rows in batches]),
        times=np.concatenate([rows.times for rows in batches]),
        targets=np.concatenate([rows.targets for rows in batches]),
        rejected=sum((rows.rejected for rows in batches), Counter()),
        warnings=list(warnings),
    )


def _get_signal(rows, name):
    if name not in rows.names:
        return np.full(len(rows), np.nan, np.float64)
    return rows.values[:, rows.names.index(name)]


def read_files(*paths, fields=FLEET_KEY_FIELDS, **settings):
    """Return the rows of `paths`, read with `fields` and any further `[input]` settings."""
    config = InputFormatConfig(unit=fields.unit, time=fields.time, **settings)
    warnings = []
    return join_batches(read_rows(paths, config, fields.target, warn=warnings.append), warnings)


def assert_same_rows(actual, expected):
    """Assert that two `JoinedRows` are equal in every field, with NaN equal to NaN."""
    np.testing.assert_equal(vars(actual), vars(expected))
