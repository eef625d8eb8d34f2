"""`sigsift replay`: write the rows of files to a Kafka topic."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError, field_validator

from sigsift.config.loader import load_config
from sigsift.config.schema import Config, KafkaConfig
from sigsift.connectors.files import read_records
from sigsift.connectors.kafka.config import BootstrapServers, KafkaConnectionConfig, TopicName
from sigsift.connectors.kafka.record_producer import produce_records
from sigsift.daemon.monitoring.log_config import start_logging
from sigsift.errors import InputError
from sigsift.report.terminal import show_progress, stdout_console


class ReplayConfig(Config):
    """Accepts the daemon's config, or one with only the connection keys of `[kafka]`."""

    kafka: KafkaConnectionConfig  # type: ignore[assignment]

    @field_validator("kafka", mode="before")
    @classmethod
    def _drop_daemon_keys(cls, section: dict[str, Any]) -> dict[str, Any]:
        daemon_keys = KafkaConfig.model_fields.keys() - KafkaConnectionConfig.model_fields.keys()
        return {key: value for key, value in section.items() if key not in daemon_keys}


def replay_files(
    files: Sequence[Path],
    bootstrap_servers: str,
    topic: str,
    unit_column: str | None,
    config_path: Path | None,
) -> None:
    """Write each row of `files` to `topic` as a JSON object, keyed by its unit."""
    config = load_producer_config(bootstrap_servers, topic, config_path)
    start_logging(config.log)
    with show_progress("Replaying") as report_progress:
        batches = read_records(files, unit_column, progress=report_progress)
        first_batch = next(batches, [])  # An invalid file fails here, before the topic is created.
        all_batches = chain([first_batch], batches)
        record_count = produce_records(config.kafka.client_factory, topic, all_batches)
    stdout_console.print(f"Wrote {record_count:,} records to {topic}.")


def load_producer_config(
    bootstrap_servers: str, topic: str, config_path: Path | None
) -> ReplayConfig:
    """Validate the two options, and add the security keys from the file and the environment."""
    if not _is_valid(BootstrapServers, bootstrap_servers):
        # The value is not shown, because a URL can contain a password.
        raise InputError("--bootstrap-servers should be HOST:PORT.")
    if not _is_valid(TopicName, topic):
        raise InputError(f'--topic {topic!r} may contain only letters, digits, ".", "_" and "-".')
    return load_config(ReplayConfig, config_path, {"kafka.bootstrap_servers": bootstrap_servers})


def _is_valid(annotation: Any, value: str) -> bool:
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return False
    return True
