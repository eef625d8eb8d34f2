"""Create and connect the stateful components of a daemon that selects."""

import time
from dataclasses import dataclass
from typing import Literal

from sigsift.config.schema import DaemonConfig
from sigsift.connectors.base import TopicOffsets
from sigsift.daemon.ingest import Intake, RecordIntake, WindowIntake
from sigsift.daemon.monitoring.ingest_monitor import IngestMonitor
from sigsift.daemon.service import SelectionService
from sigsift.daemon.timer import Clock
from sigsift.message import Selection
from sigsift.report.page import SelectionPage
from sigsift.selectors.pipeline import SelectionPipeline

SelectorRoleName = Literal["all", "selector"]


@dataclass
class SelectorComponents:
    """The owners of the state in a checkpoint, and the config and clock that they share."""

    config: DaemonConfig
    role_name: SelectorRoleName
    clock: Clock
    offsets: TopicOffsets
    intake: Intake
    pipeline: SelectionPipeline
    service: SelectionService
    monitor: IngestMonitor
    page: SelectionPage


def create_components(
    config: DaemonConfig, role_name: SelectorRoleName = "all", clock: Clock = time.monotonic
) -> SelectorComponents:
    """Return components with empty state. They open no connection and no checkpoint."""
    pipeline = SelectionPipeline.for_stream(config)
    service = SelectionService(config.stream, pipeline)
    monitor = IngestMonitor(config.stream, role_name, clock)
    page = SelectionPage()
    intake_class = WindowIntake if role_name == "selector" else RecordIntake

    def show_selection(selection: Selection, cause: str) -> None:
        monitor.status.version = selection.version
        page.update(pipeline, selection, cause)

    def get_own_selection() -> Selection | None:
        """Return None on a standby, so that each alert on the selection fires once."""
        return None if monitor.status.standby else service.selection

    service.add_listener(show_selection)
    monitor.metrics.register_selection(get_own_selection)
    monitor.metrics.held_back.set_function(
        lambda: service.is_holding_back and not monitor.status.standby
    )
    return SelectorComponents(
        config=config,
        role_name=role_name,
        clock=clock,
        offsets=TopicOffsets(),
        intake=intake_class(config, pipeline, monitor),
        pipeline=pipeline,
        service=service,
        monitor=monitor,
        page=page,
    )
