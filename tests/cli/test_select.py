"""Test the output and the exit status of `sigsift select` as a process."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from sigsift.message import Selection
from testing.fleet_files import (
    COLUMN_OPTIONS,
    QUICK_NFS_ENVIRONMENT,
    make_complete_frame,
    save_fleet,
)
from testing.paths import SIGSIFT_COMMAND
from testing.synthetic import FIRST_CAUSES, resolve_copies


@pytest.fixture(scope="module")
def frame():
    return make_complete_frame(unit_count=60, step_count=150)


@pytest.fixture(scope="module")
def csv_path(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("select") / "fleet.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("method", ["auto", pytest.param("nfs", marks=pytest.mark.soak)])
def test_json_is_the_whole_message_with_a_ranking_from_nfs(run_sigsift, csv_path, method):
    result = run_sigsift(
        "select", csv_path, *COLUMN_OPTIONS, "--method", method, "--json", **QUICK_NFS_ENVIRONMENT
    )
    message = json.loads(result.stdout)
    assert (message["schema"], message["version"], message["method"]) == (1, 1, method)
    assert message["target"] == {"kind": "class", "name": "y"}
    assert resolve_copies(message["added"]) == sorted(FIRST_CAUSES)
    assert set(message["rankings"]) == {"mrmr", "cmim", "nfs", "agnos"}
    assert len(message["rankings"]["nfs"]) == len(message["rankings"]["agnos"]) == 8
    non_redundant = [signal for signal in message["dropped"] if signal["reason"] != "redundant"]
    assert non_redundant
    assert not any("with" in signal for signal in non_redundant)
    validation = message["validation"]
    assert (validation["metric"], len(validation["curve"])) == ("auc", 3)
    assert validation["selected"] > validation["random"]
    assert message["created_at"].endswith("Z")
    assert "VIN" not in result.stdout
    assert result.stderr == ""


def test_options_constrain_the_selection(run_sigsift, csv_path):
    options = ("--k=2", "--window=5", "--exclude=[ts]*", "--keep=white_0", "--method=mrmr")
    result = run_sigsift("select", csv_path, *COLUMN_OPTIONS, *options, "--json")
    selection = Selection.model_validate_json(result.stdout)
    assert resolve_copies(selection.names) == ["level", "white_0"]
    assert selection.signals[0].features[0].endswith("_5")
    assert sum(dropped.reason == "excluded" for dropped in selection.dropped) == 7


def test_markup_and_escape_sequences_in_names_are_printed_as_text(run_sigsift, frame, tmp_path):
    renamed = frame.drop(columns="level_rescaled").rename(columns={"level": "[red]\x1b[2J:smile:"})
    path = save_fleet(renamed, tmp_path)
    table = run_sigsift("select", path, *COLUMN_OPTIONS, "--method", "cmim").stdout
    assert r"[red]\x1b[2J:smile:" in table
    assert "3 of 12 signals for y (class)" in table


def test_progress_is_shown_on_a_terminal(csv_path):
    controller_fd, terminal_fd = pty.openpty()
    command = [SIGSIFT_COMMAND, "select", csv_path, *COLUMN_OPTIONS, "--method", "cmim"]
    environment = os.environ | {"TERM": "xterm"}
    output = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal_fd, env=environment):
        os.close(terminal_fd)
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(controller_fd, 65_536):
                output += chunk
    os.close(controller_fd)
    assert b"Reading" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--target", "Y2"), 'no column "Y2" (--target). Closest: "y".'),
        (("--target", "y", "--method", "best"), "selection.method: should be 'auto'"),
        (("--target", "y", "--health"), "health needs no label"),
    ],
)
def test_invalid_option_exits_with_status_2_and_its_cause(
    run_sigsift, csv_path, arguments, message
):
    result = run_sigsift("select", csv_path, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
