"""Compare the rows per second and the selections of SelectSignals and river's SelectKBest.

The synthetic target depends on one signal's level, another's spread and a third's slope.
SelectKBest ranks single values by correlation, so it does less work for each row. SelectSignals
refits often at the start of a stream, so the first fifth of the rows is also reported separately.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from river import feature_selection, stats

from sigsift import SelectSignals
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies

UNIT_COUNT = 60
CAUSE_COUNT = len(FIRST_CAUSES)

FIXED_SIGNAL_COUNT = 9
"""The signals of a `SyntheticFleet` with no decoys: two groups of causes, and three copies."""

SIGNALS_PER_DECOY = 4

CHUNK_ROW_COUNT = 1000
REPEAT_COUNT = 3
"""Each chunk's time is the median of this many passes, which removes a single slow one."""


class Chunk(NamedTuple):
    """Consecutive rows, in the form that each river method takes."""

    frame: pl.DataFrame
    rows: list[dict[str, float]]
    targets: list[float]


Selector = Any
FeedFunction = Callable[[Selector, Chunk], None]


def create_select_signals() -> Selector:
    """Return sigsift's transformer."""
    return SelectSignals(CAUSE_COUNT, unit="unit")


def create_select_k_best() -> Selector:
    """Return the baseline."""
    return feature_selection.SelectKBest(stats.PearsonCorr(), CAUSE_COUNT, use_abs=True)


def learn_one(selector: Selector, chunk: Chunk) -> None:
    """Learn each row separately."""
    for row, target in zip(chunk.rows, chunk.targets, strict=True):
        selector.learn_one(row, target)


def transform_and_learn_one(selector: Selector, chunk: Chunk) -> None:
    """Transform each row and then learn it, as a river pipeline does."""
    for row, target in zip(chunk.rows, chunk.targets, strict=True):
        selector.transform_one(row)
        selector.learn_one(row, target)


def learn_many(selector: Selector, chunk: Chunk) -> None:
    """Learn the whole chunk in one call."""
    selector.learn_many(chunk.frame, chunk.targets)


def measure_chunk_seconds(
    selector: Selector, feed: FeedFunction, frame: pl.DataFrame, targets: list[float]
) -> list[float]:
    """Return the seconds that `feed` takes for each chunk, excluding the conversion to dicts."""
    durations = []
    for start in range(0, len(frame), CHUNK_ROW_COUNT):
        end = start + CHUNK_ROW_COUNT
        chunk_frame = frame[start:end]
        chunk = Chunk(chunk_frame, chunk_frame.to_dicts(), targets[start:end])
        start_time = time.perf_counter()
        feed(selector, chunk)
        durations.append(time.perf_counter() - start_time)
    return durations


def measure_selector(
    create_selector: Callable[[], Selector],
    feed: FeedFunction,
    frame: pl.DataFrame,
    targets: list[float],
) -> list[str]:
    """Return the table cells for one selector and one way of feeding it."""
    # A short pass loads the compiled kernels.
    measure_chunk_seconds(create_selector(), feed, frame.head(2 * CHUNK_ROW_COUNT), targets)
    passes = []
    for _ in range(REPEAT_COUNT):
        selector = create_selector()
        passes.append(measure_chunk_seconds(selector, feed, frame, targets))
    chunk_seconds = np.median(passes, axis=0)
    initial_chunk_count = max(len(chunk_seconds) // 5, 1)
    initial_rate = CHUNK_ROW_COUNT / chunk_seconds[:initial_chunk_count].mean()
    overall_rate = len(frame) / chunk_seconds.sum()

    selected = resolve_copies(list(selector.transform_one(frame.row(0, named=True))))
    found_count = len(set(selected) & set(FIRST_CAUSES))
    return [
        str(selector),
        feed.__name__,
        f"{initial_rate:,.0f}",
        f"{overall_rate:,.0f}",
        f"{found_count} of {CAUSE_COUNT}",
    ]


def compare_selectors(signal_count: int, row_count: int) -> None:
    """Print the table rows for a stream with about `signal_count` signals."""
    fleet = SyntheticFleet(
        unit_count=UNIT_COUNT,
        step_count=row_count // UNIT_COUNT,
        decoy_count=max(signal_count - FIXED_SIGNAL_COUNT, 0) // SIGNALS_PER_DECOY,
    )
    rows = fleet.generate_rows()
    targets = rows.targets.tolist()
    frame = pl.DataFrame(rows.values, list(rows.names), orient="row")
    frame_with_units = frame.with_columns(unit=pl.int_range(len(rows)) % UNIT_COUNT)
    for feed in (learn_one, transform_and_learn_one, learn_many):
        cells = measure_selector(create_select_signals, feed, frame_with_units, targets)
        _print_row([str(frame.width), *cells])
        if feed is not learn_many:  # SelectKBest does not have this method.
            cells = measure_selector(create_select_k_best, feed, frame, targets)
            _print_row([str(frame.width), *cells])


def _print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    """Print the comparison as a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--signals", dest="signal_counts", type=int, nargs="+", default=[25, 101])
    parser.add_argument("--rows", dest="row_count", type=int, default=60_000)
    arguments = parser.parse_args()
    header = ["signals", "selector", "calls", "rows/s, first fifth", "rows/s", "causes found"]
    _print_row(header)
    _print_row(["---"] * len(header))
    for signal_count in arguments.signal_counts:
        compare_selectors(signal_count, arguments.row_count)


if __name__ == "__main__":
    main()
