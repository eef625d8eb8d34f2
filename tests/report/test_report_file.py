"""Test `sigsift select --report`."""

import pandas as pd
import pytest

from sigsift.errors import InputError
from testing.fleet_files import invoke_cli, select_without_study
from testing.report_fleets import COLUMN_OPTIONS, make_fleet_columns


def test_report_is_self_contained_and_shows_the_printed_selection(tmp_path, open_tab):
    data_path = tmp_path / "WVWZZZ.parquet"  # Named like the units. Neither may be in the report.
    pd.DataFrame(make_fleet_columns("number")).to_parquet(data_path)
    report_path = tmp_path / "out.html"
    report_path.write_text("an older report")

    message = select_without_study(data_path, *COLUMN_OPTIONS, "--report", report_path)

    tab = open_tab(report_path.as_uri(), offline=True)
    assert tab.locator("#selected .name").all_inner_texts() == message["added"]
    assert tab.locator("#selected td:nth-of-type(1)").all_inner_texts() == [
        f"{signal['relevance']:.3f}" for signal in message["signals"]
    ]
    for signal in message["dropped"]:
        assert signal["name"] in tab.locator(f"#{signal['reason']} li").first.inner_text()
    assert tab.evaluate("getComputedStyle(document.body).marginTop") == "0px"
    assert "WVW" not in report_path.read_text()


@pytest.mark.parametrize(
    ("report_name", "message"),
    [
        ("no/out.html", "cannot be written .--report.: No such file"),
        (".", "cannot be written .--report.: Is a directory"),
        ("trip.csv/out.html", "cannot be written .--report.: Not a directory"),
        ("trip.csv", "would overwrite it"),
    ],
)
def test_unusable_path_fails_before_the_input_is_opened(tmp_path, report_name, message):
    (tmp_path / "trip.csv").write_text("rpm\n1\n")
    with pytest.raises(InputError, match=message):
        invoke_cli("select", tmp_path / "absent.csv", "--report", tmp_path / report_name)
    assert (tmp_path / "trip.csv").read_text() == "rpm\n1\n"


def test_failed_run_neither_changes_an_old_report_nor_creates_a_new_one(tmp_path):
    (tmp_path / "old.html").write_text("an older report")
    for name in ("old.html", "new.html"):
        with pytest.raises(InputError, match=r"absent\.csv"):
            invoke_cli("select", tmp_path / "absent.csv", "--report", tmp_path / name)
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"old.html": "an older report"}
