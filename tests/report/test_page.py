"""Test the contents of the HTML page, without a browser."""

import json
import re
from datetime import timedelta
from typing import get_args

import pytest

from sigsift.daemon.monitoring.status import Status
from sigsift.message import Reason
from sigsift.report.history import MAX_HISTORY_LENGTH
from sigsift.report.html import REASON_DESCRIPTIONS
from sigsift.report.page import SelectionPage
from testing.pipelines import get_sketch, make_rows, run_pipeline
from testing.report_fleets import (
    CREATED_AT,
    STEP_COUNT,
    TARGET_SECTIONS_BY_KIND,
    VALIDATION,
    make_fleet_columns,
    make_future_selection,
    make_page,
    make_pipeline,
    make_selection,
)


def render_daemon_page(page):
    return page.render_html(Status(stream="fleet", problem=None).get_page_fields())


def get_section_ids(html):
    return re.findall(r'<section id="(\w+)"', html)


@pytest.mark.parametrize(
    ("kind", "expected_ids"),
    [
        ("number", ["selected", "skill", "redundancy", "rankings", "dropped"]),
        ("class", ["selected", "skill", "redundancy", "rankings", "dropped"]),
        ("health", ["selected", "degradation", "redundancy", "rankings", "dropped"]),
        ("coverage", ["selected", "skill", "redundancy", "reconstruction", "dropped"]),
    ],
)
def test_each_kind_has_its_sections_and_shows_no_unit_or_position(kind, expected_ids):
    pipeline = make_pipeline(kind)
    page = make_page(pipeline)
    html = render_daemon_page(page)
    assert get_section_ids(page.render_html()) == expected_ids
    assert get_section_ids(html) == [*expected_ids, "history", "status"]
    unit_hashes = set(map(str, get_sketch(pipeline).reservoir.entries["unit"]))
    assert [secret for secret in ("WVW", "48.137", *unit_hashes) if secret in html] == []
    assert not re.search(r"\b(nan|inf|None)\b", html)


def test_every_drop_reason_has_a_description():
    assert set(REASON_DESCRIPTIONS) == set(get_args(Reason))


@pytest.mark.parametrize(("kind", "is_shown"), [("number", True), ("coverage", False)])
def test_skill_of_all_signals_is_shown_only_with_a_target_field(kind, is_shown):
    html = make_page(make_pipeline(kind), validation=VALIDATION).render_html()
    assert ("all signals" in html) == is_shown


def test_values_of_a_later_release_are_shown_escaped():
    page = SelectionPage()
    page.update(make_pipeline("number"), make_future_selection("new\x1b"), "found on the topic")
    html = render_daemon_page(page)
    assert html.count(r"new\x1b") >= 4
    assert "new\x1b" not in html


@pytest.mark.parametrize("kind", TARGET_SECTIONS_BY_KIND)
def test_constant_signal_gives_a_page_with_an_empty_selection(kind):
    columns = make_fleet_columns(kind)
    rows = make_rows(columns["times"], columns["targets"], columns["units"], flat=columns["flat"])
    html = render_daemon_page(make_page(run_pipeline(rows, target=TARGET_SECTIONS_BY_KIND[kind])))
    assert "Selected <em>none</em> of 1 signal" in html
    assert {"selected", "dropped"} & set(get_section_ids(html)) == {"dropped"}


@pytest.mark.parametrize(
    "create_pipeline",
    [
        lambda: run_pipeline([]),
        lambda: make_pipeline("number", tuple("abcdef")),
        lambda: make_pipeline("coverage", tuple("abcdef")),
    ],
    ids=["empty", "other_signals", "other_kind"],
)
def test_selection_that_the_pipeline_did_not_compute_is_shown_without_charts(create_pipeline):
    page = SelectionPage()
    page.update(create_pipeline(), make_selection(make_pipeline("health")), "found on the topic")
    section_ids = get_section_ids(render_daemon_page(page))
    assert section_ids == ["selected", "rankings", "dropped", "history", "status"]


def test_history_has_each_version_once_is_bounded_and_survives_a_restart():
    pipeline = make_pipeline("number")
    empty_pipeline = run_pipeline([])
    page = SelectionPage()
    first = make_selection(pipeline)
    for version in range(1, 61):
        selection = first.model_copy(update={"version": version})
        validated = selection.model_copy(update={"validation": VALIDATION})
        page.update(empty_pipeline, selection, f"cause {version}")
        page.update(empty_pipeline, validated, "refresh")
    page.update(pipeline, selection, "refresh")
    state = page.state_dict()
    assert [(entry["version"], entry["cause"], entry["skill"]) for entry in state["history"]] == [
        (version, f"cause {version}", 0.9) for version in range(60, 60 - MAX_HISTORY_LENGTH, -1)
    ]

    restarted = SelectionPage()
    restarted.load_state_dict(json.loads(json.dumps(state)))
    assert restarted.state_dict() == state
    assert render_daemon_page(restarted).count("cause ") == MAX_HISTORY_LENGTH

    restarted.update(pipeline, selection, "restart")
    assert restarted.state_dict() == state
    assert render_daemon_page(restarted).count("cause ") == MAX_HISTORY_LENGTH
    assert "redundancy" in get_section_ids(render_daemon_page(restarted))


@pytest.mark.parametrize(
    ("changed_fields", "is_recomputed"),
    [
        ({"created_at": CREATED_AT + timedelta(seconds=55), "windows": 2000}, False),
        ({"created_at": CREATED_AT + timedelta(seconds=60)}, True),
        ({"version": 2}, True),
        ({"windows": 2400}, True),
    ],
)
def test_heat_map_is_recomputed_only_when_outdated(changed_fields, is_recomputed, monkeypatch):
    pipeline = make_pipeline("number")
    get_chart_data = pipeline.get_chart_data
    matrices = []

    def record_matrix(*arguments):
        chart_data = get_chart_data(*arguments)
        matrices.append(chart_data.redundancy)
        return chart_data

    monkeypatch.setattr(pipeline, "get_chart_data", record_matrix)
    page = make_page(pipeline)
    page.update(pipeline, make_selection(pipeline, **changed_fields), "new evidence")
    first, second = matrices
    assert (second is not first) == is_recomputed


def test_page_is_unchanged_by_rows_that_arrive_after_its_update():
    pipeline = make_pipeline.__wrapped__("health")  # Not the cached one, because it is modified.
    page = make_page(pipeline)
    html_before = page.render_html()
    columns = make_fleet_columns("number")
    columns["times"] = columns["times"] + STEP_COUNT
    pipeline.add_rows(make_rows(**columns))
    get_sketch(pipeline).refit_bins()
    assert page.render_html() == html_before
    assert make_page(pipeline).render_html() != html_before


@pytest.mark.parametrize(
    ("status_fields", "expected_text"),
    [
        ({"problem": "Kafka does not answer."}, "Kafka does not answer."),
        ({}, "No record has arrived."),
        ({"records": 9}, "sigsift check"),
        ({"records": 9, "windows": 9}, "Windows are being counted."),
        ({"rejected_by_reason": {"no_unit": 1200}}, "rejected as no unit</dt><dd>1,200"),
        ({"last_iteration_time": -1e9}, "Stalled"),
    ],
)
def test_page_without_a_selection_says_why(status_fields, expected_text):
    status = Status(stream="fleet", **status_fields)
    assert expected_text in SelectionPage().render_html(status.get_page_fields())


def test_page_of_a_reader_refers_to_the_selector():
    status = Status(stream="fleet", records=9)
    assert "--role selector" in SelectionPage(selects=False).render_html(status.get_page_fields())
