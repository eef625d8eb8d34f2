"""The log formats. Each case runs in a subprocess, because logging is configured per process."""

import json
import os
import subprocess
import sys
from datetime import datetime
from functools import cache
from tempfile import TemporaryFile

import pytest

UNSAFE_NAME = 'rpm\n2030-01-01 00:00:00 ERROR \x1b[2J\x9b"°%s'
"""A signal name with a forged log line, terminal escapes, a quote and a format specifier."""

TIMESTAMP_LENGTH = len("2030-01-01 00:00:00")

PROGRAM = f"""
import logging, sys, warnings
from sigsift.config.schema import LogConfig
from sigsift.daemon.monitoring.log_config import log_change, log_failure, start_logging
from sigsift.errors import InputError
from sigsift.message import Selection, Signal

name = {UNSAFE_NAME!r}
log_failure(InputError("a.toml: too early.\\x1b"))
start_logging(LogConfig(format=sys.argv[1], level=sys.argv[2]))
signals = [Signal(name=n, features=[], relevance=1, redundancy=0) for n in (name, "oil", "egt")]
change = dict(version=3, signals=signals, added=[name, "oil"], removed=["fan"])
log_change(Selection.model_construct(stream="fleet", **change), "drift")
logging.getLogger("sigsift.part").debug("Detail.")
logging.getLogger("numba").info("Compiling.")
logging.getLogger("kafka.conn").error("Retry.")
logging.getLogger("sigsift.part").warning("Lagging.", extra=dict(lag=7, level="forged", at=sys))
warnings.warn("Overflow.")
log_failure(InputError("state: in use.\\nstate: not writable."))
raise KeyError(name) from ValueError(name)
"""


@cache
def capture_log_lines(log_format, level="info", is_journal=False):
    """Run `PROGRAM`, and return the lines that it logs after `start_logging`.

    Without `is_journal`, JOURNAL_STREAM names another file, as in a terminal started by systemd.
    """
    with TemporaryFile("w+", encoding="utf-8") as stderr:
        stderr_stat = os.fstat(stderr.fileno())
        journal_inode = stderr_stat.st_ino if is_journal else 0
        environment = os.environ | {"JOURNAL_STREAM": f"{stderr_stat.st_dev}:{journal_inode}"}
        command = [sys.executable, "-c", PROGRAM, log_format, level]
        subprocess.run(command, stderr=stderr, env=environment)
        stderr.seek(0)
        line_before_start, *lines = stderr.read().splitlines()
    assert line_before_start == r"a.toml: too early.\x1b"
    assert all(line.isprintable() for line in lines)
    return lines


def test_change_is_logged_on_one_line_with_a_timestamp_and_its_cause():
    change, lag_warning, *_ = capture_log_lines("text")
    assert abs((datetime.now() - datetime.fromisoformat(change[:TIMESTAMP_LENGTH])).days) <= 1
    assert change[TIMESTAMP_LENGTH:] == (
        r' INFO    Version 3 (drift): added "rpm\n2030-01-01 00:00:00 ERROR \u001b[2J\x9b\"°%s", '
        '"oil"; removed "fan".'
    )
    assert lag_warning[TIMESTAMP_LENGTH:] == " WARNING Lagging."


def test_fatal_error_has_no_prefix_and_a_traceback_cannot_forge_a_record():
    lines = capture_log_lines("text")
    assert lines[3:5] == ["state: in use.", "state: not writable."]
    assert lines[5].endswith(" CRITICAL Stopped by an unexpected error.")
    traceback_lines = lines[6:]
    assert any("KeyError" in line for line in traceback_lines)
    assert all(line.startswith("    ") for line in traceback_lines)


def test_json_format_has_one_object_per_line_with_extra_fields_as_keys():
    records = map(json.loads, capture_log_lines("json", "debug"))
    change, detail, lag_warning, python_warning, failure, _, crash = records
    assert datetime.fromisoformat(change.pop("time")).utcoffset().total_seconds() == 0
    assert change.pop("message").startswith("Version 3 (drift): added")
    assert change == {
        "level": "info",
        "logger": "sigsift.daemon.monitoring.log_config",
        "stream": "fleet",
        "version": 3,
        "cause": "drift",
        "added": [UNSAFE_NAME, "oil"],
        "removed": ["fan"],
        "signals": [UNSAFE_NAME, "oil", "egt"],
    }
    assert detail["message"] == "Detail."
    assert (lag_warning["lag"], lag_warning["level"]) == (7, "warning")
    assert "Overflow." in python_warning["message"]
    assert (failure["message"], failure["exit_status"]) == ("state: in use.", 2)
    assert "KeyError" in crash["traceback"]


@pytest.mark.parametrize(
    ("log_format", "expected_start"), [("text", "<4>Lagging."), ("json", '<4>{"time"')]
)
def test_journal_gets_a_priority_on_every_line_and_nothing_below_the_level(
    log_format, expected_start
):
    lines = capture_log_lines(log_format, "warning", is_journal=True)
    assert lines[0].startswith(expected_start)
    assert [line[:3] for line in lines] == ["<4>"] * 2 + ["<3>"] * 2 + ["<2>"] * (len(lines) - 4)
