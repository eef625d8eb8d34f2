"""Test `sigsift export`, and load its archives in a process without sigsift."""

import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from sklearn.metrics import r2_score, roc_auc_score

from sigsift.config.loader import load_config
from sigsift.config.schema import Config, DaemonConfig
from sigsift.connectors.checkpoint.store import CheckpointStore
from sigsift.daemon.checkpointer import build_checkpoint
from sigsift.daemon.components import create_components
from sigsift.errors import InputError
from sigsift.offline import ingest_files
from sigsift.selectors.evaluation.holdout import HoldoutSplit, take_signals
from testing.fleet_files import (
    COLUMN_OPTIONS,
    invoke_cli,
    make_fleet_frame,
    make_synthetic_table,
    save_fleet,
)
from testing.input_forms import WIRE_FORMS
from testing.paths import REPOSITORY_ROOT
from testing.synthetic import FIRST_CAUSES, resolve_copies

PREDICT_SCRIPT = """
import json, sys
sys.modules["sigsift"] = None
import torch

files = {"sigsift.json": ""}
model = torch.export.load(sys.argv[1], extra_files=files).module()
predictions = [model(torch.tensor(windows)).tolist() for windows in json.load(sys.stdin)]
json.dump([json.loads(files["sigsift.json"]), predictions], sys.stdout)
"""

DAEMON_CONFIG_TEMPLATE = """
state_dir = "{}"
kafka = {{bootstrap_servers = "127.0.0.1:9092", input_topic = "in", selection_topic = "out"}}
target.field = "fault"
"""


def predict_in_subprocess(archive, *batches):
    """Return the model card, followed by the output for each batch."""
    command = [sys.executable, "-I", "-c", PREDICT_SCRIPT, archive]
    batches_json = json.dumps([batch.tolist() for batch in batches])
    card, predictions = json.loads(subprocess.check_output(command, input=batches_json, text=True))
    return card, *map(np.array, predictions)


def get_held_out_windows(data_path, signals):
    """Return the windows on which the export measured its skill."""
    overrides = {"input.unit": "vin", "input.time": "t", "target.field": "y"}
    config = load_config(Config, None, overrides)
    sample = ingest_files([data_path], config, print).create_study_input().sample
    return take_signals(HoldoutSplit.from_sample(sample, seed=0).test, signals)


def get_last_windows(frame, signals):
    """Return each unit's last 32 steps, with their missing readings, and its last label."""
    units = [rows for _, rows in frame.groupby("vin")]
    windows = np.stack([rows[signals].to_numpy()[-32:] for rows in units])
    return windows, np.array([rows["y"].iloc[-1] for rows in units])


def test_export_loads_with_torch_alone_and_has_its_stated_skill(tmp_path):
    data_path = save_fleet(make_fleet_frame(), tmp_path)
    archive = tmp_path / "model.pt2"
    options = ("--method", "cmim", "--epochs", 2, "--output", archive, "--json")
    printed_card = json.loads(invoke_cli("export", data_path, *COLUMN_OPTIONS, *options))
    held_out = get_held_out_windows(data_path, printed_card["signals"])
    new_fleet = make_fleet_frame(seed=1, unit_count=300, step_count=40)
    windows, labels = get_last_windows(new_fleet, printed_card["signals"])
    all_nan_window = np.full_like(windows[:1], np.nan)

    card, held_out_output, new_output, all_nan_output = predict_in_subprocess(
        archive, held_out.values, windows, all_nan_window
    )

    assert card == printed_card
    assert (resolve_copies(card["signals"]), card["window"]) == (sorted(FIRST_CAUSES), 32)
    assert sorted(card["classes"]) == ["Misfire", "none"]
    skill = roc_auc_score(held_out.targets, held_out_output[:, 1])
    assert skill == pytest.approx(card["skill"]["selected"], abs=1e-4)
    assert np.isnan(windows).any()
    assert roc_auc_score(labels == "Misfire", new_output[:, card["classes"].index("Misfire")]) > 0.8
    assert all_nan_output.sum(axis=1) == pytest.approx([1])
    assert b"VIN1" not in archive.read_bytes()
    assert str(REPOSITORY_ROOT).encode() not in archive.read_bytes()


@pytest.mark.soak
def test_numeric_target_is_predicted_in_its_own_units_with_the_default_config(tmp_path):
    data_path = save_fleet(make_fleet_frame(positive_fraction=None), tmp_path)
    archive = tmp_path / "model.pt2"
    output = invoke_cli("export", data_path, *COLUMN_OPTIONS, "--output", archive, "--json")
    signals = json.loads(output)["signals"]
    held_out = get_held_out_windows(data_path, signals)
    card, predictions = predict_in_subprocess(archive, held_out.values)
    assert (card["classes"], card["skill"]["metric"]) == (None, "r2")
    assert r2_score(held_out.targets, predictions) == pytest.approx(
        card["skill"]["selected"], abs=1e-4
    )
    assert card["skill"]["selected"] > max(0.6, card["skill"]["all_signals"] - 0.05)


def test_published_signals_are_exported_while_a_daemon_locks_the_state_directory(tmp_path):
    state_directory = tmp_path / "state"
    config_path = tmp_path / "daemon.toml"
    config_path.write_text(DAEMON_CONFIG_TEMPLATE.format(state_directory))
    components = create_components(load_config(DaemonConfig, config_path))
    service = components.service
    components.intake.add_records(WIRE_FORMS["flat"](make_synthetic_table()).records)
    service.set_current_selection(service.build_message(), cause="first selection")
    archive = tmp_path / "model.pt2"

    with closing(CheckpointStore(state_directory)) as store:
        store.save_state(build_checkpoint(components))
        state_before = {path: path.read_bytes() for path in state_directory.iterdir()}
        options = ("--config", config_path, "--model=tlenet", "--epochs=1", "--output", archive)
        output = invoke_cli("export", *options)

    extra_files = {"sigsift.json": ""}
    torch.export.load(archive, extra_files=extra_files)
    card = json.loads(extra_files["sigsift.json"])
    assert card["signals"] == service.published_names
    assert sorted(card["classes"]) == ["misfire", "none"]
    assert f"{card['skill']['selected']:.3f} this model" in output
    assert {path: path.read_bytes() for path in state_directory.iterdir()} == state_before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--output m.pt2", "needs files, or the --config"),
        ("few.csv --output m.pt2", "needs a target to predict"),
        ("few.csv --target y --output few.csv", "ends in .pt2"),
        ("few.csv --target y --output absent/m.pt2", "a directory that exists"),
        ("few.csv --target y --output m.pt2", "few.csv: a model needs 50 full windows"),
        ("--config daemon.toml --output m.pt2", "no checkpoint"),
        ("--config daemon.toml --k 2 --output m.pt2", "selection.k cannot be changed"),
    ],
)
def test_invalid_options_fail_with_their_cause_and_write_nothing(
    tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    make_fleet_frame(unit_count=1, step_count=45).to_csv("few.csv", index=False)
    (tmp_path / "daemon.toml").write_text(DAEMON_CONFIG_TEMPLATE.format("state"))
    with pytest.raises(InputError, match=message):
        invoke_cli("export", *arguments.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["daemon.toml", "few.csv"]
