"""Test the page and the log of a running daemon, on Apache Kafka."""

import json

import pytest

from testing.daemon_harness import get_selected_names, to_json_records
from testing.pipelines import make_rows
from testing.report_fleets import MARKUP_NAMES, make_fleet_columns


@pytest.mark.soak
def test_page_follows_the_selection_and_keeps_its_history_across_a_restart(harness, open_tab):
    def start_daemon(k):
        harness.write_config(selection={"k": k, "method": "cmim"}, log={"format": "json"})
        harness.start()
        harness.wait_until_consumed(0)

    url = f"http://127.0.0.1:{harness.port}/"
    harness.create_topic()
    start_daemon(k=2)
    assert "Nothing is selected yet" in harness.get("/")[1]
    rows = make_rows(**make_fleet_columns("number", MARKUP_NAMES))
    harness.send_records(to_json_records(rows))
    harness.wait_for("/selection", lambda selection: len(selection["signals"]) == 2)
    harness.wait_until_consumed(1200)
    assert harness.stop() == 0

    start_daemon(k=1)
    selection = harness.wait_for("/selection", lambda selection: len(selection["signals"]) == 1)
    tab = open_tab(url)
    assert harness.stop() == 0
    changes = [line for line in map(json.loads, harness.log.splitlines()) if "cause" in line]
    assert (changes[0]["cause"], changes[-1]["cause"]) == ("first selection", "config")
    assert changes[-1]["signals"] == get_selected_names(selection)
    for item, change in zip(tab.locator("#history p").all(), reversed(changes), strict=True):
        assert item.text_content().strip().startswith("Version {version} {cause}".format(**change))
    assert tab.locator("#selected tbody tr").count() == 1
    assert tab.locator("#redundancy tbody tr").count() == 4
    assert tab.locator("#forged").count() == 0
    assert "VIN" not in tab.content() + harness.log
