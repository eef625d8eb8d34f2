"""`sigsift check`: test the config and the connection on a sample of the input topic."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np
from pydantic import ByteSize

from sigsift.batches import RowBatch, compute_reading_intervals
from sigsift.config.loader import load_config
from sigsift.config.schema import DaemonConfig, KafkaConfig, LogConfig
from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.formats import Record, create_decoder, suggest_input_config
from sigsift.connectors.kafka.source import KafkaRecordSource
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.errors import InputError, format_suggestion
from sigsift.report.terminal import MAX_LISTED_NAMES, escape_control_characters, stdout_console
from sigsift.selectors.pipeline import SelectionPipeline, check_device

MAX_SAMPLE_RECORDS = 5000
"""A larger sample would show more of the rare signals, and take longer to read."""

MAX_SAMPLE_POLLS = 20
"""Bounds the wait if a topic has fewer records than offsets, as after compaction."""


def check_config(config_path: Path) -> None:
    """Print what the daemon would read from the start of the input, and its memory estimate.

    It creates, commits and writes nothing. Raises `InputError` if the sample is unusable.
    """
    config = load_config(DaemonConfig, config_path)
    start_logging(LogConfig())
    decoder = create_decoder(config.input, config.target.column)
    check_device(config.nfs.device)
    _print_line("config", f"{config_path} is valid")

    records = _read_sample(config.kafka)
    _print_selection_topic(config.kafka)
    if not records:
        _print_signal_capacity(config)
        return

    rows = decoder.decode(records)
    _print_sample_summary(config, len(records), rows)
    for warning in decoder.get_warnings():
        _print_line("warning", warning)
    _check_input_mapping(config_path, config, records, rows)


def _read_sample(kafka: KafkaConfig) -> Sequence[Record]:
    """Print the size of the input, and return its first records."""
    source = KafkaRecordSource(kafka.client_factory, kafka.input_topics, TopicOffsets())
    records: list[Record] = []
    with closing(source):
        record_count, _ = source.refresh_metadata()
        for _ in range(MAX_SAMPLE_POLLS):
            if len(records) >= min(record_count, MAX_SAMPLE_RECORDS):
                break
            records += chain.from_iterable(source.poll().values())
    topics = ", ".join(kafka.input_topics)
    _print_line("input", f"{record_count:,} records in {topics} at {kafka.bootstrap_servers}")
    return records[:MAX_SAMPLE_RECORDS]


def _check_input_mapping(
    config_path: Path, config: DaemonConfig, records: Sequence[Record], rows: RowBatch
) -> None:
    """Raise `InputError` if `[input]` does not fit `records`, with the keys that would."""
    is_mostly_rejected = rows.rejected.total() > len(records) / 2
    is_unusable = is_mostly_rejected or not rows.names
    is_unlabelled = config.target.field and np.isnan(rows.targets).all()
    suggested_keys = suggest_input_config(records, config.input, config.target.column)
    if suggested_keys and (is_unusable or is_unlabelled):
        raise InputError(
            f"{config_path}: [input] does not match these records. Use:\n{suggested_keys}"
        )
    if is_unusable:
        raise InputError(
            f"{config_path}: {rows.rejected.total():,} of {len(records):,} records are rejected, "
            f"and the rest hold {len(rows.names)} signals. Change [input] to match the records."
        )
    if suggested_keys:
        alternative = ", ".join(suggested_keys.splitlines())
        _print_line("note", f"the records could also be read with: {alternative}")


def _print_selection_topic(kafka: KafkaConfig) -> None:
    exists = kafka.client_factory.describe_topic(kafka.selection_topic)
    state = "exists" if exists else "will be created"
    _print_line("selection", f"{kafka.selection_topic} {state}")


def _print_signal_capacity(config: DaemonConfig) -> None:
    estimate = SelectionPipeline.for_finite_input(config).estimate_memory()
    limit = _format_size(config.memory_limit)
    _print_line("memory", f"memory_limit={limit} holds {estimate.max_signal_count:,} signals")


def _print_sample_summary(config: DaemonConfig, record_count: int, rows: RowBatch) -> None:
    pipeline = SelectionPipeline.for_finite_input(config)
    pipeline.add_rows(rows)
    pipeline.finish_input()
    stats = pipeline.get_stats()

    rejections = f"{rows.rejected.total():,} rejected"
    for reason, count in rows.rejected.items():
        rejections += f", {count:,} as {reason}"
    _print_line("sample", f"{record_count:,} records of {stats.unit_count:,} units; {rejections}")
    if not len(rows):
        return
    _print_signals(rows)
    _print_target(config.target.field, stats.target_kind, rows)
    for warning in pipeline.get_warnings():
        _print_line("note", warning)
    _print_memory_estimate(pipeline, config.memory_limit)


def _print_signals(rows: RowBatch) -> None:
    _print_line("signals", f"{len(rows.names)}, each with the median time between its readings")
    intervals_by_signal = compute_reading_intervals(rows.units, rows.times, rows.values)
    for name, intervals in zip(rows.names[:MAX_LISTED_NAMES], intervals_by_signal, strict=False):
        median = f"{np.median(intervals):.3g}" if len(intervals) else "-"
        _print_line("", f"{median:>8}  {name}")


def _print_target(field: str | None, kind: str, rows: RowBatch) -> None:
    label_count = np.count_nonzero(~np.isnan(rows.targets))
    if field is None:
        _print_line("target", f"target.field is not set, so signals are selected for {kind}")
    elif label_count:
        _print_line("target", f'"{field}" has {label_count:,} labels, and reads as a {kind}')
    else:
        suggestion = format_suggestion(field, rows.names)
        _print_line("warning", f'"{field}" (target.field) is not in the sample.{suggestion}')


def _print_memory_estimate(pipeline: SelectionPipeline, memory_limit: int) -> None:
    estimate = pipeline.estimate_memory()
    sizes = {component: size for component, size in estimate.bytes_by_component.items() if size}
    total = _format_size(sum(sizes.values()))
    limit = _format_size(memory_limit)
    unit_capacity = pipeline.get_stats().unit_capacity
    _print_line("memory", f"up to {total} with these signals; memory_limit is {limit}")
    _print_line("", ", ".join(f"{name} {_format_size(size)}" for name, size in sizes.items()))
    _print_line("", f"capacity for {unit_capacity:,} units at a time; a larger fleet is sampled")
    if estimate.signal_count > estimate.max_signal_count:
        _print_line(
            "warning",
            f"memory_limit={limit} holds {estimate.max_signal_count:,} of the "
            f"{estimate.signal_count:,} signals. Increase memory_limit.",
        )


def _print_line(label: str, text: str) -> None:
    stdout_console.print(f"{label:<10} {escape_control_characters(text)}", soft_wrap=True)


def _format_size(byte_count: int) -> str:
    return ByteSize(byte_count).human_readable(separator=" ")
