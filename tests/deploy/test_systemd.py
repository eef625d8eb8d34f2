"""Check the systemd unit and its drop-ins with systemd-analyze, and against the config."""

import re
import shutil

import pytest

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig
from sigsift.daemon.monitoring.status import STALL_TIMEOUT_SECONDS
from sigsift.errors import InputError
from testing.deployment_files import SYSTEMD_UNIT_PATH, parse_command_line, read_unit_setting
from testing.external_tools import require_tool, run_tool
from testing.paths import REPOSITORY_ROOT, SIGSIFT_COMMAND

MAX_EXPOSURE_LEVEL = 2.5
"""On the scale of `systemd-analyze security`, from 0 (fully sandboxed) to 10."""

DEPLOYMENT_PAGE = (REPOSITORY_ROOT / "docs" / "deployment.md").read_text()
[CREDENTIALS_DROP_IN] = re.findall(r"```ini\n(.*?)```", DEPLOYMENT_PAGE, re.DOTALL)
DROP_INS = {
    "none": "",
    "gpu": SYSTEMD_UNIT_PATH.with_name("gpu.conf").read_text(),
    "credentials": CREDENTIALS_DROP_IN,
}


@pytest.fixture(params=DROP_INS)
def installed_unit_path(request, tmp_path):
    """Install the unit with each drop-in in turn, and return its path.

    systemd checks that executables exist, so they are replaced by ones that this machine has.
    """
    unit_path = tmp_path / SYSTEMD_UNIT_PATH.name
    unit_path.write_text(
        SYSTEMD_UNIT_PATH.read_text().replace("/opt/sigsift/bin/sigsift", str(SIGSIFT_COMMAND))
    )
    drop_in_directory = tmp_path / "sigsift.service.d"
    drop_in_directory.mkdir()
    drop_in = DROP_INS[request.param].replace("/usr/bin/nvidia-modprobe", shutil.which("true"))
    (drop_in_directory / "extra.conf").write_text(drop_in)
    return unit_path


def test_unit_verifies_without_warnings(installed_unit_path):
    assert "sigsift" not in run_tool(require_tool("systemd-analyze"), "verify", installed_unit_path)


def test_exposure_level_is_within_limit(installed_unit_path):
    analyzer = require_tool("systemd-analyze")
    report = run_tool(analyzer, "security", "--offline=true", installed_unit_path)
    exposure_level = float(re.search(r"exposure level for sigsift.service: (\S+)", report)[1])
    assert exposure_level <= MAX_EXPOSURE_LEVEL


def test_unit_restarts_after_every_failure_except_input_error():
    assert read_unit_setting("Restart") == ["on-failure"]
    assert read_unit_setting("RestartPreventExitStatus") == [str(InputError.exit_status)]


def test_watchdog_timeout_is_at_least_healthz_timeout():
    [timeout] = read_unit_setting("WatchdogSec")
    timeout_seconds = 60 * int(timeout.removesuffix("min"))
    assert timeout_seconds >= STALL_TIMEOUT_SECONDS


def test_config_fits_state_directory_and_memory_limit():
    [command] = read_unit_setting("ExecStart")
    options = parse_command_line(command.split()[1:])
    assert str(options["config"]) == "/etc/sigsift/sigsift.toml"

    config = load_config(DaemonConfig, SYSTEMD_UNIT_PATH.with_name("sigsift.toml"))
    [state_directory] = read_unit_setting("StateDirectory")
    assert config.state_dir.is_relative_to(f"/var/lib/{state_directory}")

    [memory_max] = read_unit_setting("MemoryMax")
    max_bytes = int(memory_max.removesuffix("G")) * 2**30
    assert max_bytes > config.memory_limit + config.study.memory
