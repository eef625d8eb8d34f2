"""`sigsift demo`: run the daemon on a simulated fleet, through an embedded Kafka broker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE, FleetSimulator
from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig, LogConfig
from sigsift.connectors.kafka.mock_broker import MOCK_API_VERSION, MockBroker
from sigsift.daemon.components import create_components
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.daemon.monitoring.status import Status
from sigsift.daemon.roles.selector import SelectorRole
from sigsift.daemon.run_loop import run_role
from sigsift.daemon.subscriber import follow_selections
from sigsift.daemon.system import stop_on_signal
from sigsift.daemon.wiring import KafkaConnectorFactory
from sigsift.message import Selection
from sigsift.report.terminal import render_change, render_selection, stdout_console
from sigsift.selectors.pipeline import SelectionPipeline

INPUT_TOPIC = "telemetry"
SELECTION_TOPIC = "telemetry.selection"

STEP_INTERVAL_SECONDS = 0.05
"""Real time for each simulated second: fast enough to watch, and leaves CPU time for a study."""

MAX_LAG_RECORDS = 3000
"""The simulator pauses at this lag, because the embedded broker retains only recent records."""

MIN_STUDY_WINDOWS_PER_CAUSE = 4000
"""A study of fewer windows may miss a signal, so the demo waits for one of this size."""


def run_demo() -> None:
    """Show the selection follow each cause of faults in turn, until the last one or Ctrl-C."""
    stop = stop_on_signal()
    start_logging(LogConfig(level="warning"))
    broker = MockBroker(INPUT_TOPIC, SELECTION_TOPIC)
    fleet = FleetSimulator()
    stdout_console.print(
        "Sixty simulated vans stream 18 signals and a fault flag through Kafka to the daemon."
    )
    stdout_console.print("A first run compiles for about half a minute. Ctrl-C stops.", style="dim")
    with TemporaryDirectory(prefix="sigsift-demo-") as state_dir, ThreadPoolExecutor() as pool:
        config = _create_config(broker, Path(state_dir))
        components = create_components(config)
        role = SelectorRole(components, KafkaConnectorFactory(config))
        jobs = [
            pool.submit(run_role, role, config, stop),
            pool.submit(_produce_records, fleet, broker, components.monitor.status, stop),
        ]
        for job in jobs:
            job.add_done_callback(lambda _: stop.set())
        try:
            _show_causes(fleet, components.pipeline, follow_selections(config, stop))
        finally:
            stop.set()
        for job in jobs:
            job.result()


def _create_config(broker: MockBroker, state_dir: Path) -> DaemonConfig:
    options = {
        "stream": "vans",
        "state_dir": state_dir,
        "kafka": {
            "bootstrap_servers": broker.address,
            "api_version": MOCK_API_VERSION,
            "input_topic": INPUT_TOPIC,
            "selection_topic": SELECTION_TOPIC,
        },
        "target.field": "fault",
        "http.listen": "127.0.0.1:0",
    }
    return load_config(DaemonConfig, None, options)


def _produce_records(
    fleet: FleetSimulator, broker: MockBroker, status: Status, stop: Event
) -> None:
    sent_count = 0
    while not stop.wait(STEP_INTERVAL_SECONDS):
        if sent_count - status.records < MAX_LAG_RECORDS:
            records = fleet.generate_records()
            broker.send_records(INPUT_TOPIC, records)
            sent_count += len(records)


def _show_causes(
    fleet: FleetSimulator, pipeline: SelectionPipeline, selections: Iterator[Selection]
) -> None:
    """Print what a subscriber receives, and switch to the next cause once a study confirms one."""
    last_version = 0
    for cause, signal_names in SIGNALS_BY_FAULT_CAUSE.items():
        fleet.cause = cause
        min_window_count = pipeline.get_stats().window_count + MIN_STUDY_WINDOWS_PER_CAUSE
        stdout_console.print(
            f"\nFaults now come from {cause}: {', '.join(signal_names)}.", style="bold magenta"
        )
        for selection in selections:
            if selection.version > last_version:
                stdout_console.print(render_change(selection))
            last_version = selection.version
            if _is_confirmed_by_study(selection, pipeline, min_window_count):
                stdout_console.print("", render_selection(selection), sep="\n")
                break
        else:
            return  # The demo was stopped.
    stdout_console.print("\nNext, try your own data: sigsift select FILE --target COLUMN")


def _is_confirmed_by_study(
    selection: Selection, pipeline: SelectionPipeline, min_window_count: int
) -> bool:
    """Return whether `selection` rests on a study started at `min_window_count` or later."""
    study = pipeline.get_stats().study_result
    if study is None or selection.validation != study.validation:
        return False
    return study.window_count >= min_window_count
