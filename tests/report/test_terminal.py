"""Test how a selection is printed on a terminal."""

import pandas as pd
import pytest

from sigsift.message import Dropped
from sigsift.report.html import render_page
from testing.fleet_files import invoke_cli, save_fleet
from testing.report_fleets import (
    COLUMN_OPTIONS,
    VALIDATION,
    capture_terminal_output,
    make_fleet_columns,
    make_future_selection,
    make_pipeline,
    make_selection,
)

ESCAPE_SEQUENCE_NAMES = (
    "\x1b[2J[bold red]up",
    "\x9b2J\u202edown",
    "copy\x1b]0;title\x07",
    "[/x]",
    "flat",
    "lat",
)


@pytest.mark.parametrize(("kind", "is_shown"), [("number", True), ("coverage", False)])
def test_skill_of_all_signals_is_printed_only_with_a_target_field(kind, is_shown):
    selection = make_selection(make_pipeline(kind), validation=VALIDATION)
    assert ("all signals" in capture_terminal_output(selection)) == is_shown


@pytest.mark.parametrize(
    ("field", "heading"), [("signals", "relevance"), ("dropped", "dropped as")]
)
def test_table_without_rows_is_omitted(field, heading):
    pipeline = make_pipeline("number")
    assert heading in capture_terminal_output(make_selection(pipeline))
    assert heading not in capture_terminal_output(make_selection(pipeline, **{field: []}))


@pytest.mark.parametrize(
    ("fields", "expected", "unexpected"),
    [
        ({"settled": True, "sufficient_k": 1}, "The first signal gives 98%", "Not settled"),
        ({"settled": True, "sufficient_k": None}, "Settled:", "98%"),
        ({"settled": False, "sufficient_k": 2}, "Not settled:", "98%"),
        ({"dropped": [Dropped(name="rare", reason="insufficient_data")]}, "insufficient", "noise"),
    ],
)
def test_evidence_is_shown_on_the_terminal_and_the_page(fields, expected, unexpected):
    selection = make_selection(make_pipeline("number"), **fields)
    selection = selection.model_copy(update={"signals": selection.signals[:2]})
    html = render_page(selection, history=[], chart_data=None, status=None, is_reader=False)
    for output in (capture_terminal_output(selection), html.split("</style>")[1]):
        text = " ".join(output.split())
        assert expected in text
        assert unexpected not in text


def test_values_of_a_later_release_are_printed_escaped():
    output = capture_terminal_output(make_future_selection("new\x1b"))
    assert output.count(r"new\x1b") >= 4
    assert "new\x1b" not in output


@pytest.mark.parametrize("format_options", [(), ("--json",)])
def test_signal_names_cannot_control_the_terminal(tmp_path, format_options):
    path = save_fleet(pd.DataFrame(make_fleet_columns("number", ESCAPE_SEQUENCE_NAMES)), tmp_path)
    output = invoke_cli("select", path, *COLUMN_OPTIONS, "--method", "cmim", *format_options)
    assert "[bold red]up" in output
    assert "[/x]" in output
    assert output.replace("\n", "").isprintable()
