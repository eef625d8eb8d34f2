"""Run a real Apache Kafka broker on loopback, and allocate ports, for tests and benchmarks."""

import os
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sigsift.connectors.kafka.client_factory import KafkaClientFactory
from sigsift.errors import UnavailableError
from testing.paths import REPOSITORY_ROOT

DEV_KAFKA_SCRIPT = REPOSITORY_ROOT / "scripts" / "dev-kafka"

STARTUP_TIMEOUT_SECONDS = 120
"""Long enough for the JVM to start on a loaded machine."""

PORTS_PER_BLOCK = 100

PORT_BLOCK_STARTS = range(20_000, 30_000, PORTS_PER_BLOCK)
"""Below the ephemeral range, which the system uses for outgoing connections and for port 0."""


def get_free_port() -> int:
    """Return an unused TCP port that no other call returns, in any process, while this one runs."""
    return next(_free_ports)


def _generate_free_ports() -> Iterator[int]:
    """Yield unused ports. A process locks a block of ports by binding its first number in UDP."""
    block_starts = random.SystemRandom().sample(PORT_BLOCK_STARTS, len(PORT_BLOCK_STARTS))
    with ExitStack() as lock_sockets:
        for block_start in block_starts:
            lock_socket = lock_sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            if _try_bind(lock_socket, block_start):
                yield from filter(_is_unused, range(block_start, block_start + PORTS_PER_BLOCK))


_free_ports = _generate_free_ports()


def _is_unused(port: int) -> bool:
    with socket.socket() as tcp_socket:
        return _try_bind(tcp_socket, port)


def _try_bind(unbound_socket: socket.socket, port: int) -> bool:
    try:
        unbound_socket.bind(("127.0.0.1", port))
    except OSError:
        return False
    return True


@contextmanager
def run_dev_kafka(port: int, *settings: str) -> Iterator[str]:
    """Run a broker on `port` with KEY=VALUE `settings`, and yield its address once it responds."""
    address = f"127.0.0.1:{port}"
    subprocess.run([DEV_KAFKA_SCRIPT, "--fetch"], check=True)
    command = [str(DEV_KAFKA_SCRIPT), str(port), *settings]
    environment = os.environ | {"DEV_KAFKA_CONTROLLER_PORT": str(get_free_port())}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not _is_responding(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(
                        f"Kafka did not start. Run {DEV_KAFKA_SCRIPT} {port} to see why."
                    )
            yield address
        finally:
            process.terminate()


@contextmanager
def provide_kafka() -> Iterator[str]:
    """Yield the address in SIGSIFT_TEST_KAFKA or, if that is unset, of a temporary broker."""
    shared_address = os.environ.get("SIGSIFT_TEST_KAFKA")
    if shared_address:
        yield shared_address
    else:
        with run_dev_kafka(get_free_port()) as address:
            yield address


def _is_responding(address: str) -> bool:
    try:
        KafkaClientFactory(address).describe_topic("any")
    except UnavailableError:
        return False
    return True
