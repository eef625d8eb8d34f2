"""`sigsift simulate`: write the records of a simulated fleet to a Kafka topic."""

import logging
from collections.abc import Iterator
from itertools import cycle
from threading import Event

from sigsift.cli.commands.replay import load_producer_config
from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE, FleetSimulator
from sigsift.connectors.kafka.record_producer import produce_records
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.daemon.system import stop_on_signal
from sigsift.report.terminal import stdout_console

log = logging.getLogger(__name__)

STEP_INTERVAL_SECONDS = 0.1
"""The real time per simulated second. Sixty vans then send about 600 records per second."""

STEPS_PER_CAUSE = 6000
"""The cause of the faults then changes about every ten minutes, which shows drift."""


def simulate_fleet(bootstrap_servers: str, topic: str) -> None:
    """Write simulated records to `topic` until SIGTERM or Ctrl-C."""
    stop_event = stop_on_signal()
    config = load_producer_config(bootstrap_servers, topic, config_path=None)
    start_logging(config.log)
    batches = _generate_batches(FleetSimulator(), stop_event)
    record_count = produce_records(config.kafka.client_factory, topic, batches)
    stdout_console.print(f"Wrote {record_count:,} records to {topic}.")


def _generate_batches(
    fleet: FleetSimulator, stop_event: Event
) -> Iterator[list[tuple[bytes, bytes]]]:
    for cause, signals in cycle(SIGNALS_BY_FAULT_CAUSE.items()):
        fleet.cause = cause
        log.info("Faults now come from %s: %s.", cause, ", ".join(signals))
        for _ in range(STEPS_PER_CAUSE):
            if stop_event.wait(STEP_INTERVAL_SECONDS):
                return
            yield fleet.generate_records()
