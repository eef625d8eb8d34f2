"""Define the Prometheus metrics. Counters start with the process, and no label holds a unit id."""

import collections
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sigsift.connectors.formats import IGNORED_FIELD_REASONS, REJECTION_REASONS
from sigsift.message import Selection

StudyOutcome = Literal["done", "failed", "timeout", "out_of_memory", "gpu_failed"]
"""How a study can end."""

SelectionGetter = Callable[[], Selection | None]
"""Returns the current selection, or None before the first. Any thread may call it."""


class Metrics(Collector):
    """The metrics of one daemon, in a registry of their own."""

    def __init__(self, is_reader: bool = False) -> None:
        """Create the metrics. With `is_reader`, those of the selector alone are not exposed."""
        self.registry = CollectorRegistry()
        self.checkpoint_time: float | None = None
        """The Unix time of the last checkpoint. Its series is absent until there is one."""

        # Ingest
        self.records = self._add_counter("records", "Records consumed, including rejected ones.")
        self.rejected_records = self._add_counter(
            "records_rejected", "Records skipped as invalid.", "reason"
        )
        self.ignored_fields = self._add_counter(
            "fields_ignored", "Fields ignored because they exceed a limit.", "reason"
        )
        self.windows = self._add_counter("windows", "Labelled windows counted in the sketch.")
        self.resent_rows = self._add_counter("rows_resent", "Rows skipped as exact duplicates.")
        self.drifts = self._add_counter("drifts", "Drifts detected. Each discards old evidence.")
        self.units = self._add_gauge("units", "Units whose recent steps are in memory.")
        self.signals = self._add_gauge("signals", "Signals seen in the input.")
        self.memory_limit = self._add_gauge("memory_limit_bytes", "The configured memory_limit.")

        # Kafka and checkpoints
        self.connected = self._add_gauge("kafka_connected", "1 while the input is readable.")
        self.standby = self._add_gauge("standby", "1 while another daemon publishes the stream.")
        self.lag = self._add_gauge("input_lag_records", "Input records not yet fetched.")
        self.expired_records = self._add_counter(
            "records_expired", "Records deleted before they were read."
        )
        self.checkpoint_failures = self._add_counter(
            "checkpoint_failures", "Failed checkpoint writes."
        )

        # The window topic
        self.lost_records = self._add_counter(
            "records_lost", "Records whose windows were lost in a reader failure."
        )
        self.repeated_windows = self._add_counter(
            "windows_repeated", "Windows skipped as possible duplicates."
        )
        self.downsampled_windows = self._add_counter(
            "windows_thinned", "Windows dropped to stay within scale.window_rate."
        )

        # Studies
        self.studies = self._add_counter("studies", "Studies that have ended.", "outcome")
        self.study_duration = self._add_gauge(
            "study_duration_seconds", "Duration of the last successful study."
        )
        self.gpu_unusable = self._add_gauge(
            "gpu_unusable", "1 if a GPU is present and torch could not use it at the start."
        )
        self.held_back = self._add_gauge(
            "selection_held_back", "1 while the published set is kept for lack of a working one."
        )

        self._create_labelled_series()
        if is_reader:
            self._unregister_selector_metrics()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def register_selection(self, get_selection: SelectionGetter) -> None:
        """Expose the selection that `get_selection` returns at each scrape."""
        self.registry.register(SelectionCollector(get_selection))

    def collect(self) -> Iterator[Metric]:
        """Yield the checkpoint's timestamp. The registry calls this at each scrape."""
        if self.checkpoint_time is not None:
            yield GaugeMetricFamily(
                "sigsift_checkpoint_timestamp_seconds",
                "Unix time at which the last checkpoint was written.",
                self.checkpoint_time,
            )

    def _add_counter(self, name: str, help_text: str, *label_names: str) -> Counter:
        return Counter(f"sigsift_{name}", help_text, label_names, registry=self.registry)

    def _add_gauge(self, name: str, help_text: str) -> Gauge:
        return Gauge(f"sigsift_{name}", help_text, registry=self.registry)

    def _create_labelled_series(self) -> None:
        """Start each series at 0, so that `rate` sees its first increment."""
        for reason in (*REJECTION_REASONS, "not_windows", "other_config"):
            self.rejected_records.labels(reason)
        for reason in IGNORED_FIELD_REASONS:
            self.ignored_fields.labels(reason)
        for outcome in get_args(StudyOutcome):
            self.studies.labels(outcome)

    def _unregister_selector_metrics(self) -> None:
        for metric in (
            self.standby,
            self.checkpoint_failures,
            self.studies,
            self.study_duration,
            self.gpu_unusable,
            self.held_back,
            self.drifts,
            self.lost_records,
            self.repeated_windows,
        ):
            self.registry.unregister(metric)


class SelectionCollector(Collector):
    """Builds a selection's series at each scrape, so those of a removed signal disappear."""

    def __init__(self, get_selection: SelectionGetter) -> None:
        self._get_selection = get_selection

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics of the current selection, if there is one."""
        selection = self._get_selection()
        if selection is None:
            return
        yield GaugeMetricFamily(
            "sigsift_selection_version", "Version of the published selection.", selection.version
        )
        yield GaugeMetricFamily(
            "sigsift_selection_timestamp_seconds",
            "Unix time at which the selection was last refreshed.",
            selection.created_at.timestamp(),
        )
        yield GaugeMetricFamily(
            "sigsift_selection_settled",
            "1 if more data of the same kind is unlikely to change the published set.",
            selection.settled,
        )
        yield _create_labelled_gauge(
            "sigsift_signals_dropped",
            "Signals that are not in the published selection.",
            label_name="reason",
            values=dict(collections.Counter(signal.reason for signal in selection.dropped)),
        )
        yield _create_labelled_gauge(
            "sigsift_signal_units",
            "Sampled units that send a selected signal.",
            label_name="signal",
            values={s.name: s.units for s in selection.signals if s.units is not None},
        )
        yield _create_labelled_gauge(
            "sigsift_signal_selected",
            "1 for each signal in the published selection.",
            label_name="signal",
            values=dict.fromkeys(selection.names, 1),
        )
        yield _create_labelled_gauge(
            "sigsift_signal_relevance",
            "Information about the target in a selected signal's best feature, from 0 to 1.",
            label_name="signal",
            values={signal.name: signal.relevance for signal in selection.signals},
        )
        if selection.validation:
            signal_sets = {"selected", "random"}
            # Under coverage, all signals together always score 1, which is no basis for an alert.
            if selection.target.name:
                signal_sets.add("all_signals")
            yield _create_labelled_gauge(
                "sigsift_validation_skill",
                "Skill on held-out data, in the metric that the selection message names.",
                label_name="signals",
                values=selection.validation.model_dump(include=signal_sets),
            )


def _create_labelled_gauge(
    name: str, help_text: str, label_name: str, values: Mapping[str, float]
) -> Metric:
    family = GaugeMetricFamily(name, help_text, labels=[label_name])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
