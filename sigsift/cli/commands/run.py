"""`sigsift run`: run the daemon until SIGTERM or Ctrl-C."""

from pathlib import Path

from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig, DistributedDaemonConfig
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.daemon.monitoring.status import RoleName
from sigsift.daemon.system import stop_on_signal


def run_daemon(config_path: Path, role_name: RoleName) -> None:
    """Run the role `role_name` with the config in `config_path`."""
    stop = stop_on_signal()
    config = load_config(
        DaemonConfig if role_name == "all" else DistributedDaemonConfig, config_path
    )
    start_logging(config.log)

    # These imports are slow, so they come after the signal handlers are installed.
    from sigsift.daemon.run_loop import run_role
    from sigsift.daemon.wiring import create_role

    run_role(create_role(role_name, config), config, stop)
