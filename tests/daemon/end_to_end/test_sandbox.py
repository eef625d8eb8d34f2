"""The daemon as it is deployed: not root, on a read-only install, with an empty numba cache."""

import re
import signal
import subprocess

import pytest

from sigsift.cli.commands.demo import MIN_STUDY_WINDOWS_PER_CAUSE
from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE
from testing.daemon_harness import get_selected_names
from testing.deployment_files import SYSTEMD_UNIT_PATH, read_image_environment, read_unit_setting
from testing.external_tools import build_sandbox_command, run_tool
from testing.paths import SIGSIFT_COMMAND
from testing.waiting import wait_until


def has_large_study(selection):
    """The first study may cover only seconds of the stream, and so miss a cause."""
    validation = selection["validation"]
    return validation and validation["windows"] >= MIN_STUDY_WINDOWS_PER_CAUSE


def build_unit_sandbox(harness, directory):
    """Return a command prefix that allows writes only where the systemd unit does."""
    [state_name] = read_unit_setting("StateDirectory")
    [cache_name] = read_unit_setting("CacheDirectory")
    writable = {
        f"/var/lib/{state_name}": directory / "state",
        f"/var/cache/{cache_name}": directory / "cache",
        "/tmp": directory / "tmp",
    }
    for host_directory in writable.values():
        host_directory.mkdir()
    environment = dict(assignment.split("=") for assignment in read_unit_setting("Environment"))
    assert environment["NUMBA_CACHE_DIR"] == read_image_environment()["NUMBA_CACHE_DIR"]
    environment |= {
        "SIGSIFT_KAFKA__BOOTSTRAP_SERVERS": harness.broker,
        "SIGSIFT_KAFKA__INPUT_TOPIC": harness.topic,
        "SIGSIFT_KAFKA__SELECTION_TOPIC": f"{harness.topic}.selection",
        "SIGSIFT_HTTP__LISTEN": f"127.0.0.1:{harness.port}",
    }
    return build_sandbox_command(writable, {"/etc/sigsift": SYSTEMD_UNIT_PATH.parent}, environment)


@pytest.mark.soak
def test_simulated_fleet_is_studied_with_only_the_units_directories_writable(harness, tmp_path):
    sandbox = build_unit_sandbox(harness, tmp_path)
    assert run_tool(*sandbox, "sh", "-c", f"id -u; test ! -w {SIGSIFT_COMMAND.parent}") == "10001\n"

    simulate_command = [SIGSIFT_COMMAND, "simulate", "--bootstrap-servers", harness.broker]
    simulate_command += ["--topic", harness.topic]
    [exec_start] = read_unit_setting("ExecStart")
    _, *run_arguments = exec_start.split()
    with (
        subprocess.Popen(simulate_command, stdout=subprocess.PIPE, text=True) as simulator,
        (tmp_path / "log").open("w") as log,
    ):
        try:
            run_command = [*sandbox, SIGSIFT_COMMAND, *run_arguments]
            harness.process = subprocess.Popen(run_command, stderr=log)
            harness.wait_until_consumed(1)
            harness.wait_for("/selection", lambda selection: selection["validation"])
            selection = harness.wait_for("/selection", has_large_study)
        finally:
            simulator.send_signal(signal.SIGTERM)
        produced_count = int(simulator.stdout.read().split()[1].replace(",", ""))

    assert simulator.returncode == 0
    # "coolant_temp_f" duplicates "coolant_temp".
    selected_names = {name.removesuffix("_f") for name in get_selected_names(selection)}
    assert selected_names >= set(SIGNALS_BY_FAULT_CAUSE["worn engines"])
    assert selection["rankings"]["nfs"]
    status = harness.wait_until_consumed(produced_count)
    assert (status["records"], status["rejected"]) == (produced_count, 0)
    wait_until(lambda: list((tmp_path / "state").rglob("checkpoint.npz")))
    assert list((tmp_path / "cache").rglob("*.nbc"))
    assert not re.search("ERROR|Warning", harness.log)
