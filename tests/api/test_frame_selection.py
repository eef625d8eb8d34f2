"""Test `sigsift.select`, mostly against the command on the same data."""

import inspect
import json
from datetime import timedelta

import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import sigsift
from sigsift.cli import main
from testing.message_schema import check_message
from testing.synthetic import FIRST_CAUSES, resolve_copies

ROLES = {"unit": "vin", "time": "t"}


def parse_message(text):
    """Validate a JSON message, and return it without its creation time."""
    message = json.loads(text)
    check_message(message)
    return message | {"created_at": None}


def select_with_command(path, **arguments):
    """Run `sigsift select` with the options that correspond to these API arguments."""
    options = []
    for name, value in arguments.items():
        for item in value if isinstance(value, list) else [value]:
            options += [f"--{name}"] if item is True else [f"--{name}", str(item)]
    result = CliRunner().invoke(
        main.app, ["select", str(path), "--json", *options], catch_exceptions=False
    )
    return parse_message(result.stdout)


def select_with_api(frame, **arguments):
    return parse_message(sigsift.select(frame, **arguments).model_dump_json())


@pytest.fixture(scope="module")
def csv_path(fleet, tmp_path_factory):
    path = tmp_path_factory.mktemp("select") / "fleet.csv"
    fleet.to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {**ROLES, "target": "y", "method": "cmim", "k": 3, "window": [4, 16], "lead": 1},
        {"target": "level", "method": "mrmr", "exclude": ["walk_*", "vin"], "keep": "white_0"},
        {**ROLES, "budget": 2.0},
        pytest.param({**ROLES, "health": True, "exclude": "y"}, marks=pytest.mark.soak),
    ],
    ids=["class", "number_with_no_unit", "coverage", "health"],
)
def test_selection_equals_the_commands(fleet, csv_path, options):
    assert select_with_api(fleet, **options) == select_with_command(csv_path, **options)


def test_lazy_frame_selects_the_causes_and_reports_them(fleet, tmp_path):
    lazy_frame = pl.from_pandas(fleet).lazy()
    report_path = tmp_path / "report.html"
    selection = sigsift.select(
        lazy_frame, **ROLES, target="y", method="cmim", k=3, report=report_path
    )
    assert resolve_copies(selection.names) == sorted(FIRST_CAUSES)
    assert all(name in report_path.read_text() for name in selection.names)


@pytest.mark.soak
def test_selection_after_a_study_equals_the_commands(fleet, tmp_path):
    small_frame = fleet[["vin", "t", "y", "level", "white_0"]]
    path = tmp_path / "fleet.parquet"
    small_frame.to_parquet(path)
    config_path = tmp_path / "quick.toml"
    config_path.write_text("[nfs]\nsteps = 6\nmembers = 1")
    message = select_with_api(
        small_frame, **ROLES, target="y", config={"nfs": {"steps": 6, "members": 1}}
    )
    assert message["validation"]["selected"] > 0.6
    assert message == select_with_command(path, **ROLES, target="y", config=config_path)


def test_selection_from_long_format_equals_the_commands(fleet, tmp_path):
    long_frame = fleet[:1200].melt(["vin", "t"], ["level", "spread"], "name", "reading")
    path = tmp_path / "long.parquet"
    long_frame.to_parquet(path)
    options = {**ROLES, "signal": "name", "value": "reading"}
    message = select_with_api(long_frame, **options, step=timedelta(seconds=1))
    assert message == select_with_command(path, **options, step="1s")


def test_integer_column_labels_become_signal_names(fleet):
    numbered = fleet[["vin", "level", "white_0", "spread", "y"]].set_axis(range(5), axis=1)
    selection = sigsift.select(numbered, unit=0, target=4, exclude=3, k=1, method="mrmr")
    assert (selection.names, selection.target.name) == (["1"], "4")
    assert {signal.name: signal.reason for signal in selection.dropped}["3"] == "excluded"


def test_exclude_that_matches_no_signal_gives_a_warning(fleet):
    selection = sigsift.select(fleet[:400], **ROLES, k=1, exclude=["walk_*", "levl"])
    assert [warning for warning in selection.warnings if "exclude" in warning] == [
        'No signal matches "levl" in the exclude list. Closest: "level".'
    ]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"exclude": "*"}, "exclude= matches every signal"),
        ({"lead": 900}, "lead= skips the first 900 rows"),
    ],
)
def test_argument_that_leaves_no_rows_is_named(fleet, option, message):
    with pytest.raises(sigsift.InputError, match=message):
        sigsift.select(fleet[:400], **ROLES, target="y", **option)


def test_arguments_override_the_config(fleet, tmp_path):
    config_path = tmp_path / "sigsift.toml"
    config_path.write_text('stream = "vans"\n[selection]\nk = 1')
    for config in (config_path, str(config_path), {"stream": "vans", "selection": {"k": 1}}):
        selection = sigsift.select(fleet[:400], **ROLES, k=2, config=config)
        assert (selection.stream, len(selection.signals)) == ("vans", 2)


def test_every_option_of_the_command_is_an_argument():
    options = set(inspect.signature(main.select).parameters) - {"files", "json", "dbc"}
    assert set(inspect.signature(sigsift.select).parameters) == options | {"frame"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "levl"}, 'frame: no column "levl" (target=). Closest: "level".'),
        ({"unit": "--time"}, 'frame: no column "--time" (unit=).'),
        ({"time": "vin"}, 'in column "vin" (time=) is not an unambiguous time'),
        ({"k": 0}, "k: should be greater than or equal to 1."),
        ({"window": 1}, "window: should be greater than or equal to 2."),
        ({"method": "best"}, "method: should be 'auto'"),
        ({"context": "level"}, "context is for health (health=True"),
        ({"signal": "y"}, "(signal=, value=) go together"),
        ({"target": pd.Series([1, 2])}, "target: should be the name of one column, not a Series."),
        ({"config": {"selection": {"k": 0}}}, "selection.k: should be greater"),
        ({"report": "absent/report.html"}, "cannot be written (report=)"),
        ({"config": "absent.toml"}, "absent.toml: No such file"),
    ],
)
def test_error_names_the_argument(fleet, options, message):
    with pytest.raises(sigsift.InputError) as raised:
        sigsift.select(fleet, **options)
    assert message in str(raised.value)


def test_warning_names_the_argument(fleet):
    long_frame = fleet[:1200].melt(["vin", "t"], ["level", "spread"], "name", "reading")
    selection = sigsift.select(long_frame, **ROLES, signal="name", value="reading")
    assert any("step=" in warning for warning in selection.warnings)


@pytest.mark.parametrize(
    ("make_frame", "message"),
    [
        (lambda fleet: fleet[:0], "frame: no rows"),
        (lambda fleet: pl.DataFrame(), "frame: no rows"),
        (lambda fleet: fleet[:5], "frame: only 5 rows"),
        (lambda fleet: fleet[["level", "level"]], 'two columns are named "level"'),
        (lambda fleet: pd.DataFrame([range(5000)]), "limit is 4096 signals"),
    ],
)
def test_unusable_frame_is_rejected(fleet, make_frame, message):
    with pytest.raises(sigsift.InputError, match=message):
        sigsift.select(make_frame(fleet))


def test_argument_that_is_not_a_frame_raises_type_error():
    with pytest.raises(TypeError, match="expected a pandas or polars frame, not str"):
        sigsift.select("fleet.csv")
