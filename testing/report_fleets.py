"""Build a small fleet with known dependencies, and its pipeline, selection and page."""

from datetime import UTC, datetime
from functools import cache

import numpy as np

from sigsift.message import Dropped, Selection, Signal, Target, Validation
from sigsift.report.page import SelectionPage
from sigsift.report.terminal import render_selection, stdout_console
from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import make_rows, run_pipeline

CREATED_AT = datetime(2030, 5, 6, 7, 8, 9, tzinfo=UTC)
UNIT_COUNT = 12
STEP_COUNT = 100
SIGNAL_NAMES = ("up", "down", "copy", "white", "flat", "latitude")

COLUMN_OPTIONS = ("--unit", "units", "--time", "times", "--target", "targets")
"""The options of `sigsift select` for a file of `make_fleet_columns`."""

MARKUP_NAMES = (
    '"><img id=forged src=x onerror=alert(1)>',
    "</title></svg></style><script id=forged>alert(2)</script>{{7*7}}",
    "' id=forged onfocus='alert(3)' autofocus &lt; \u202e\x00\n",
    "W" * 256,
    "<!--\u05d0\u05d1\U0001f697",
    "<a id=forged href=javascript:alert(4)>latitude</a>",
)
"""Replacements for `SIGNAL_NAMES` that would break a page that did not escape or wrap them."""

TARGET_SECTIONS_BY_KIND = {
    "number": {},
    "class": {},
    "health": {"field": None, "kind": "health"},
    "coverage": {"field": None},
}
"""The keys of `[target]` for each kind of target."""

VALIDATION = Validation(
    metric="r2",
    selected=0.9,
    all_signals=0.8,
    random=-0.1,
    curve=[0.4, 0.9],
    held_out="units",
    groups=UNIT_COUNT,
    windows=800,
)


def make_fleet_columns(kind, names=SIGNAL_NAMES):
    """Return the arguments of `make_rows`.

    The target is the first signal minus the second, and for health both also follow age. The other
    signals are a duplicate of the first, noise, a constant and a position.
    """
    ages = np.tile(np.arange(STEP_COUNT), UNIT_COUNT)
    up, down, white, error = np.random.default_rng(0).normal(size=(4, len(ages)))
    if kind == "health":
        up = up + ages / 10
        down = down - ages / 10
    target = up - down + 0.3 * error
    signals = (up, down, 2 * up + 1, white, 0 * up, 48.137 + white / 1e4)
    return {
        "times": ages,
        "units": [f"WVWZZZ{unit}" for unit in np.repeat(np.arange(UNIT_COUNT), STEP_COUNT)],
        "targets": np.float64(target > 1) if kind == "class" else target,
        **dict(zip(names, signals, strict=True)),
    }


@cache
def make_pipeline(kind, names=SIGNAL_NAMES):
    """Return a pipeline that has counted the fleet. It is cached, so do not modify it."""
    rows = make_rows(**make_fleet_columns(kind, names))
    return run_pipeline(rows, mode=STREAM_MODE, target=TARGET_SECTIONS_BY_KIND[kind], k=2)


def make_selection(pipeline, **fields):
    """Return the pipeline's selection as a message, with `fields` replaced."""
    selection = Selection.from_result(None, pipeline.compute_selection(), "fleet", CREATED_AT)
    return selection.model_copy(update=fields)


def make_future_selection(value):
    """Return a selection with `value` in each field for which a later release can add values."""
    return make_selection(
        make_pipeline("number"),
        target=Target(kind=value, name=None),
        signals=[Signal(name="up", features=[value], relevance=1, redundancy=0)],
        dropped=[Dropped(name="down", reason=value)],
        rankings={value: ["up"]},
        validation=Validation(metric=value, selected=1, all_signals=1, random=0, held_out=value),
    )


def make_page(pipeline, **fields):
    """Return a page that shows `make_selection(pipeline, **fields)`."""
    page = SelectionPage()
    page.update(pipeline, make_selection(pipeline, **fields), "first selection")
    return page


def capture_terminal_output(selection):
    """Return the text that a command prints for `selection`."""
    with stdout_console.capture() as capture:
        stdout_console.print(render_selection(selection))
    return capture.get()
