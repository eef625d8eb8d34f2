"""Test the package as a user installs it: in a new virtual environment, outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE
from testing.paths import REPOSITORY_ROOT
from testing.synthetic import FIRST_CAUSES, resolve_copies

UV = Path(sys.executable).with_name("uv")
QUICK_NFS_ENVIRONMENT = {"SIGSIFT_NFS__STEPS": "20", "SIGSIFT_NFS__MEMBERS": "1"}

API_SCRIPT = """
import importlib.util, pathlib, sys, polars, sigsift
package_directory = pathlib.Path(sigsift.__file__).parent
assert package_directory.is_relative_to(sys.prefix) and (package_directory / "py.typed").exists()
assert importlib.util.find_spec("pandas") is None
assert all(getattr(sigsift, name) for name in sigsift.__all__)
frame = polars.scan_csv("fleet.csv")
print(*sigsift.select(frame, unit="vin", time="t", target="y", k=3, method="cmim").names)
"""


def build_wheel(run_command, directory):
    """Return the path of a wheel. uv builds it from the sdist, which tests that too."""
    run_command(UV, "build", REPOSITORY_ROOT, "--out-dir", directory / "dist")
    [wheel_path] = (directory / "dist").glob("*.whl")
    return wheel_path


def get_git_url(run_command, directory):
    """Return a requirement for HEAD. Uncommitted changes are not installed."""
    commit = run_command("git", "-C", REPOSITORY_ROOT, "rev-parse", "HEAD").strip()
    return f"sigsift @ git+{REPOSITORY_ROOT.as_uri()}@{commit}"


@pytest.mark.soak
@pytest.mark.parametrize("get_requirement", [build_wheel, get_git_url])
def test_installed_package_runs_the_demo_select_and_the_api(get_requirement, fleet, tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "VIRTUAL_ENV")
    }

    def run_command(*command):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | QUICK_NFS_ENVIRONMENT,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    bin_directory = tmp_path / "venv" / "bin"
    run_command(UV, "venv", "--python", sys.executable, bin_directory.parent)
    requirement = get_requirement(run_command, tmp_path)
    run_command(UV, "pip", "install", "--python", bin_directory / "python", requirement)
    fleet.to_csv(tmp_path / "fleet.csv", index=False)

    options = "--unit vin --time t --target y --k 3 --json --report report.html"
    selection = json.loads(
        run_command(bin_directory / "sigsift", "select", "fleet.csv", *options.split())
    )
    assert selection["validation"]["selected"] > selection["validation"]["random"]
    report = (tmp_path / "report.html").read_text()
    assert selection["added"]
    assert all(name in report for name in selection["added"])
    api_output = run_command(bin_directory / "python", "-c", API_SCRIPT)
    assert resolve_copies(api_output.split()) == sorted(FIRST_CAUSES)
    assert run_command(bin_directory / "sigsift", "demo").count("selected, ") == len(
        SIGNALS_BY_FAULT_CAUSE
    )
