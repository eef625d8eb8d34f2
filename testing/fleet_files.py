"""Build synthetic fleets as frames and files, and run commands on them in this process."""

import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from sigsift.cli.main import app
from testing.input_forms import SourceTable
from testing.synthetic import FIRST_CAUSES, SyntheticFleet

COLUMN_OPTIONS = ("--unit", "vin", "--time", "t", "--target", "y")
"""The options that name the unit, time and target columns of the frames built here."""

QUICK_NFS_ENVIRONMENT = {"SIGSIFT_NFS__STEPS": "60", "SIGSIFT_NFS__MEMBERS": "2"}
"""Shortens a study to a few seconds."""

MISSING_FRACTION = 0.05
"""Enough missing readings that most windows contain one."""


def make_complete_frame(unit_count, step_count):
    """Return a fleet with no missing readings, whose target is "misfire" or "none"."""
    fleet = SyntheticFleet(
        unit_count=unit_count, step_count=step_count, decoy_count=1, positive_fraction=0.3
    )
    rows = fleet.generate_rows()
    return _build_frame(rows, rows.values, np.where(rows.targets, "misfire", "none"))


def make_fleet_frame(seed=0, positive_fraction=0.3, unit_count=60, step_count=150):
    """Return a fleet with missing readings. `positive_fraction=None` makes the target a number."""
    fleet = SyntheticFleet(
        seed, unit_count, step_count, decoy_count=1, positive_fraction=positive_fraction
    )
    rows = fleet.generate_rows()
    is_missing = np.random.default_rng(seed).random(rows.values.shape) < MISSING_FRACTION
    if positive_fraction:
        labels = np.where(rows.targets, "Misfire", "none")
    else:
        labels = 90 + 7 * rows.targets
    return _build_frame(rows, np.where(is_missing, np.nan, rows.values), labels)


def _build_frame(rows, values, labels):
    vins = [f"VIN{unit}" for unit in rows.units]
    return pd.DataFrame(values, columns=rows.names).assign(vin=vins, t=rows.times, y=labels)


def make_synthetic_table(unit_count=20, step_count=250):
    """Return a `SourceTable` of `FIRST_CAUSES` and two noise signals, with the target "fault"."""
    fleet = SyntheticFleet(
        unit_count=unit_count, step_count=step_count, decoy_count=1, positive_fraction=0.4
    )
    signals, target = fleet.generate_columns()
    names = (*FIRST_CAUSES, "white_0", "walk_0")
    return SourceTable(
        units=[f"v{unit}" for unit in range(unit_count)] * step_count,
        times=np.repeat(1.7e9 + np.arange(step_count) / 10, unit_count).tolist(),
        signals={name: signals[name].round(3).ravel().tolist() for name in names},
        target="fault",
        labels=np.where(target.ravel(), "misfire", "none").tolist(),
    )


def save_fleet(frame, directory):
    """Write `frame` to a Parquet file in `directory`, and return its path."""
    path = directory / "fleet.parquet"
    frame.to_parquet(path)
    return path


def invoke_cli(*arguments):
    """Run a command in this process and return its standard output. Its errors are raised."""
    environment = {"COLUMNS": "200", **QUICK_NFS_ENVIRONMENT}
    result = CliRunner().invoke(
        app, [*map(str, arguments)], env=environment, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.stdout


def select_without_study(*arguments):
    """Run `sigsift select --method cmim --json`, and return the parsed message."""
    return json.loads(invoke_cli("select", *arguments, "--method", "cmim", "--json"))
