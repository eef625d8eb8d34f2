"""Fixtures that several test packages use: Kafka, the daemon, the CLI and the public data."""

import os
import subprocess
import sys
import uuid

import pytest

# Idle OpenMP and BLAS threads spin, which takes the CPU from the other test workers.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# These imports follow the variables above, because numpy reads them on import.
from testing.broker import provide_kafka
from testing.daemon_harness import DaemonHarness
from testing.external_tools import require_kafka_tools
from testing.paths import DATA_DIRECTORY, SIGSIFT_COMMAND
from testing.schema_registry import serve_registry

COMMAND_TIMEOUT_SECONDS = 400
"""Long enough to compile the kernels and run a study on a loaded machine."""

TERMINAL_WIDTH_COLUMNS = 200
"""Wide enough that rich does not wrap the messages that tests match."""


@pytest.fixture(scope="session")
def broker():
    """Yield the address of a Kafka broker: SIGSIFT_TEST_KAFKA, or one started for the session."""
    if not os.environ.get("SIGSIFT_TEST_KAFKA"):
        require_kafka_tools()
    with provide_kafka() as address:
        yield address


@pytest.fixture
def harness(broker, tmp_path):
    """Yield a `DaemonHarness` with a unique topic name. Its daemon is not started."""
    harness = DaemonHarness(broker, f"t{uuid.uuid4().hex[:8]}", tmp_path)
    yield harness
    harness.close()


@pytest.fixture
def registry():
    """Yield a schema registry that is running on loopback."""
    with serve_registry() as server:
        yield server


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of the public data sets, or skip the test if they are missing."""
    if not (DATA_DIRECTORY / "yardstick").is_dir():
        pytest.skip(f"No public data in {DATA_DIRECTORY}. Set SIGSIFT_TEST_DATA to its directory.")
    return DATA_DIRECTORY


@pytest.fixture(scope="session")
def run_sigsift():
    """Return a function that runs the installed command and returns its `CompletedProcess`.

    The function's keyword arguments are added to the environment.
    """

    def run_command(*arguments, **environment):
        return subprocess.run(
            [SIGSIFT_COMMAND, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
            env={**os.environ, "COLUMNS": str(TERMINAL_WIDTH_COLUMNS), **environment},
        )

    return run_command


@pytest.fixture(scope="session")
def score_turbofan_ranking(data_directory):
    """Return a function that gives the yardstick's mean skill for a ranking of FD001's signals."""
    scorer_path = data_directory / "yardstick" / "score.py"

    def score_ranking(names):
        command = [sys.executable, "-B", scorer_path, "turbofan_fd001", *names]
        output = subprocess.check_output(command, text=True)
        return float(output.split()[-1])

    return score_ranking
