"""Report the progress of ingest consistently in `/status`, the metrics and the log."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from sigsift.batches import StateDict
from sigsift.connectors.base import RecordSource
from sigsift.connectors.window_codec import ReaderStats
from sigsift.daemon.monitoring.metrics import Metrics
from sigsift.daemon.monitoring.status import RoleName, Status, Totals
from sigsift.daemon.timer import Clock, Timer

log = logging.getLogger(__name__)

LAG_REFRESH_INTERVAL_SECONDS = 5.0
"""Each refresh blocks ingest for a broker request, and is how an outage is detected."""

MIN_RECORDS_FOR_INPUT_CHECK = 100
"""Enough that a few invalid records do not make the daemon unready."""

TotalName = Literal["windows", "expired", "lost", "repeated", "thinned"]

_ACCEPTED = "accepted"
"""The outcome of a record that has no rejection reason."""


class IngestMonitor:
    """Owns a daemon's `Status` and `Metrics`, and updates both together."""

    def __init__(self, stream: str, role_name: RoleName, clock: Clock) -> None:
        self.status = Status(stream=stream, role=role_name)
        self.metrics = Metrics(is_reader=role_name == "reader")
        self._counters_by_total = {
            "windows": self.metrics.windows,
            "expired": self.metrics.expired_records,
            "lost": self.metrics.lost_records,
            "repeated": self.metrics.repeated_windows,
            "thinned": self.metrics.downsampled_windows,
        }
        self._lag_timer = Timer(LAG_REFRESH_INTERVAL_SECONDS, clock)
        self._recent_outcomes = Counter[str]()
        self._input_problem: str | None = None

    # Counters

    def count_records(
        self, record_count: int, rejected: Mapping[str, int], ignored: Mapping[str, int]
    ) -> None:
        """Count consumed records, with the `rejected` records and `ignored` fields by reason."""
        rejected = Counter(rejected)
        self.status.records += record_count
        # HTTP threads may be reading the dict, so it is replaced and not updated.
        self.status.rejected_by_reason = dict(Counter(self.status.rejected_by_reason) + rejected)
        self.metrics.records.inc(record_count)
        for reason, count in rejected.items():
            self.metrics.rejected_records.labels(reason).inc(count)
        for reason, count in ignored.items():
            self.metrics.ignored_fields.labels(reason).inc(count)
        accepted = Counter({_ACCEPTED: record_count - rejected.total()})
        self._recent_outcomes += rejected + accepted

    def count_reader_stats(self, stats: ReaderStats) -> None:
        """Count the records and downsampled windows of one offset range of a reader."""
        self.count_records(stats.record_count, stats.rejected_by_reason, stats.ignored_by_reason)
        self.add_to_total("thinned", stats.downsampled_count)

    def add_to_total(self, name: TotalName, count: int) -> None:
        """Add `count` to the status field `name` and to its metric."""
        setattr(self.status, name, getattr(self.status, name) + count)
        self._counters_by_total[name].inc(count)

    def state_dict(self) -> StateDict:
        """Return the status totals. Metrics are not stored: they count from process start."""
        return self.status.model_dump(include=set(Totals.model_fields))

    def load_state_dict(self, state: StateDict) -> None:
        """Load the status totals."""
        for name, value in state.items():
            setattr(self.status, name, value)

    # Gauges

    def set_stream_size(self, unit_count: int, signal_count: int, step: float | None) -> None:
        """Set the counts of tracked units and seen signals, and the step of the time grid."""
        self.status.units = unit_count
        self.status.signals = signal_count
        self.status.step = step
        self.metrics.units.set(unit_count)
        self.metrics.signals.set(signal_count)

    def refresh_lag(self, source: RecordSource) -> None:
        """Refresh the metadata of `source`, and report its lag. It may raise `UnavailableError`."""
        lag, expired_count = source.refresh_metadata()
        self.add_to_total("expired", expired_count)
        self.set_lag(lag)
        self._lag_timer.reset()

    def refresh_lag_if_due(self, source: RecordSource) -> None:
        """Call `refresh_lag` if `LAG_REFRESH_INTERVAL_SECONDS` have elapsed since the last."""
        if self._lag_timer.is_due:
            self.refresh_lag(source)

    def set_lag(self, lag: int) -> None:
        """Set the count of unread records. If there are none, the input counts as readable."""
        self.status.lag = lag
        self.metrics.lag.set(lag)
        if lag == 0:
            self.report_input_readable()

    def set_standby(self, is_standby: bool) -> None:
        """Report whether another daemon publishes the stream's selections."""
        if is_standby and not self.status.standby:
            log.warning(
                'Standby: another daemon publishes stream "%s". This one reads the input, and '
                "takes over when the other stops.",
                self.status.stream,
            )
        self.status.standby = is_standby
        self.metrics.standby.set(is_standby)

    # Readiness

    def report_input_readable(self) -> None:
        """Mark the daemon as connected, and as ready unless the recent records are unusable.

        A reply from the broker is not enough to call this: a schema registry may be unavailable.
        """
        self._check_recent_records()
        problem = self._input_problem
        if problem != self.status.problem:
            if problem:
                log.warning(problem)
            else:
                log.info("Reading the input.")
        self.status.problem = problem
        self.metrics.connected.set(1)

    def report_outage(self, problem: str) -> None:
        """Mark the daemon as disconnected and not ready. Each distinct `problem` is logged once."""
        if problem != self.status.problem:
            log.warning("%s Waiting.", problem)
        self.status.problem = problem
        self.metrics.connected.set(0)

    def _check_recent_records(self) -> None:
        """Update `_input_problem` from the most common outcome since the last check."""
        if self._recent_outcomes.total() < MIN_RECORDS_FOR_INPUT_CHECK:
            return
        [(outcome, _)] = self._recent_outcomes.most_common(1)
        self._recent_outcomes.clear()
        if outcome != _ACCEPTED:
            self._input_problem = f"Most records are rejected as {outcome}. Run sigsift check."
        elif not self.status.signals:
            self._input_problem = "No record contains a signal. Run sigsift check."
        else:
            self._input_problem = None
