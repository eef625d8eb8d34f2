"""Find and run the external programs that tests need, and read the monitoring files they check."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from testing.paths import REPOSITORY_ROOT

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
ALERTS_PATH = DEPLOY_DIRECTORY / "prometheus" / "alerts.yaml"
DASHBOARD_PATH = DEPLOY_DIRECTORY / "grafana" / "sigsift.json"

SANDBOX_USER_ID = 10001
"""The uid and gid of the container image's user."""

SANDBOX_SYSTEM_DIRECTORIES = ("/bin", "/lib", "/lib64", "/sys", "/usr")

TOOL_TIMEOUT_SECONDS = 300
"""Long enough for a loaded machine. Only a tool that hangs takes this long."""


def require_tool(name):
    """Return the path of the program `name`. If it is missing, skip the test, or fail it in CI."""
    path = shutil.which(name)
    if path is None:
        reason = f"{name} is not on PATH. Run scripts/dev-tools to install it."
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return path


def require_kafka_tools():
    """Apply `require_tool` to the programs that `scripts/dev-kafka` runs."""
    require_tool("java")
    require_tool("mvn")


def run_tool(*command, **options):
    """Run `command`, assert that it succeeds, and return its stdout followed by its stderr.

    stderr is included because tools print warnings there. `options` go to `subprocess.run`.
    """
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=TOOL_TIMEOUT_SECONDS, **options
    )
    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    return output


def build_sandbox_command(writable, readable, environment):
    """Return a bubblewrap prefix that runs a command with no privileges and no home directory.

    The sandbox's root is read-only, and holds the system's programs and this installation.
    `writable` and `readable` map further paths in the sandbox to directories on the host.
    """
    default_paths = [*SANDBOX_SYSTEM_DIRECTORIES, sys.base_prefix, sys.prefix, REPOSITORY_ROOT]
    default_mounts = {path: path for path in default_paths if Path(path).exists()}
    default_environment = {"HOME": "/nonexistent", "PYTHONPATH": REPOSITORY_ROOT}

    command = [require_tool("bwrap"), "--unshare-user"]
    command += ["--uid", SANDBOX_USER_ID, "--gid", SANDBOX_USER_ID, "--die-with-parent"]
    for sandbox_path, host_path in writable.items():
        command += ["--bind", host_path, sandbox_path]
    for sandbox_path, host_path in (default_mounts | readable).items():
        command += ["--ro-bind", host_path, sandbox_path]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]
    command += ["--remount-ro", "/dev", "--remount-ro", "/", "--clearenv"]
    for name, value in (default_environment | environment).items():
        command += ["--setenv", name, value]
    return [str(argument) for argument in command]


def read_alert_rules():
    """Return the Prometheus alerting rules of all groups, in file order."""
    groups = yaml.safe_load(ALERTS_PATH.read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def read_dashboard_panels():
    """Return the panels of the Grafana dashboard."""
    return json.loads(DASHBOARD_PATH.read_text())["panels"]
