"""The config classes of each command. Field docstrings become docs/configuration.md."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, model_validator

from sigsift.config_base import ConfigSection, Duration, parse_address
from sigsift.connectors.formats.config import InputFormatConfig
from sigsift.connectors.kafka.config import KafkaConnectionConfig, TopicName
from sigsift.selectors.config import PipelineConfig, TimingConfig

MIN_STUDY_MEMORY_BYTES = 1 << 20
"""Low enough for any real limit. It rejects a number of MiB or GiB written without its unit."""

MIN_WINDOW_RATE_BYTES_PER_SECOND = 1 << 10
"""Low enough for any real rate. It rejects a number of KiB or MiB written without its unit."""

MAX_STREAM_NAME_LENGTH = 200
"""Bounds the record key and the default consumer group id, which both contain the name."""


def _check_address(address: str) -> str:
    parse_address(address)
    return address


class KafkaConfig(KafkaConnectionConfig):
    """The `[kafka]` section: the connection, and the topics that the daemon uses."""

    input_topic: TopicName | Annotated[list[TopicName], Field(min_length=1)]
    """The topic to read, or a list of topics. A unit's records must have the same partition number
    in each."""
    selection_topic: TopicName
    """The topic to publish selections to. If it does not exist, it is created as compacted."""
    group: str | None = None
    """The consumer group that readers share and that lag monitoring tools show. The default is
    `sigsift-<stream>`."""
    client: Literal["kafka-python", "librdkafka"] = "kafka-python"
    """The client library that fetches the input. `librdkafka` is faster."""

    @model_validator(mode="after")
    def _check_topics_differ(self) -> Self:
        if self.selection_topic in self.input_topics:
            raise ValueError(
                f'input_topic and selection_topic should differ: both name "{self.selection_topic}"'
            )
        return self

    @property
    def input_topics(self) -> list[str]:
        """`input_topic` as a sorted list without duplicates."""
        if isinstance(self.input_topic, str):
            return [self.input_topic]
        return sorted(set(self.input_topic))


class InputConfig(TimingConfig, InputFormatConfig):
    """The `[input]` section: the decoder's keys and the time grid's."""


class StudyConfig(ConfigSection):
    """The `[study]` section: the schedule and the limits of the daemon's studies."""

    interval: Duration = 600.0
    """The longest time between studies while windows arrive. Drift or a growing sample starts one
    sooner."""
    timeout: Duration = 900.0
    """A study that takes longer is stopped, and later studies use fewer windows and steps."""
    memory: ByteSize = Field("3GiB", validate_default=True, ge=MIN_STUDY_MEMORY_BYTES)
    """The memory limit of the study's process, in addition to `memory_limit`. Exceeding it has the
    same effect as `study.timeout`."""


class ScaleConfig(ConfigSection):
    """The `[scale]` section, for `--role reader` and `--role selector`."""

    window_topic: TopicName | None = None
    """The topic that carries windows from the readers to the selector. The default is
    `<selection_topic>.windows`."""
    window_rate: ByteSize = Field(
        "8MiB", validate_default=True, ge=MIN_WINDOW_RATE_BYTES_PER_SECOND
    )
    """The most bytes of windows per second, before compression, that all readers together write."""
    look_back: int = Field(100_000, ge=0)
    """How many records a reader rereads from a newly assigned partition, to refill its windows."""
    session_timeout: Duration = 30.0
    """How long the group waits for an unresponsive reader before it reassigns its partitions."""


class HttpConfig(ConfigSection):
    """The `[http]` section."""

    listen: Annotated[str, AfterValidator(_check_address)] = "127.0.0.1:9464"
    """The `HOST:PORT` that serves the report, `/metrics`, `/healthz`, `/readyz`, `/selection` and
    `/status`."""


class LogConfig(ConfigSection):
    """The `[log]` section."""

    format: Literal["text", "json"] = "text"
    """`text`, or `json` for one object per line, which suits a log collector."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The lowest level that is logged: `debug`, `info`, `warning` or `error`."""


class Config(PipelineConfig):
    """The config of the commands that read files. It also accepts the daemon's file."""

    stream: str = Field("sigsift", min_length=1, max_length=MAX_STREAM_NAME_LENGTH)
    """The name of the stream, which is the key of each selection message."""
    state_dir: Path = Path("state")
    """The directory that holds the checkpoint."""
    checkpoint_interval: Duration = 30.0
    """The time between checkpoints. After a crash, the records since the last one are reread."""
    kafka: KafkaConfig | None = None
    input: InputConfig = InputConfig()
    study: StudyConfig = StudyConfig()
    scale: ScaleConfig = ScaleConfig()
    http: HttpConfig = HttpConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="after")
    def _check_target_column(self) -> Self:
        if self.target.column in (self.input.unit, self.input.time):
            raise ValueError(
                f'the target should not be the unit or the time, but "{self.target.column}" is both'
            )
        return self


class StreamInputConfig(InputConfig):
    """The daemon's `[input]` section, in which `unit` and `time` have defaults."""

    unit: str = "unit"
    """The field that identifies the vehicle or engine, or `"$key"` for the record's key."""
    time: str = "time"
    """The field with the time or cycle number, or `"$timestamp"` for the record's timestamp."""


class DaemonConfig(Config):
    """The config of `sigsift run`, which requires `[kafka]`."""

    kafka: KafkaConfig
    input: StreamInputConfig = StreamInputConfig()

    @property
    def group(self) -> str:
        """`kafka.group`, or its default."""
        return self.kafka.group or f"sigsift-{self.stream}"

    @property
    def window_topic(self) -> str:
        """`scale.window_topic`, or its default."""
        return self.scale.window_topic or f"{self.kafka.selection_topic}.windows"

    def get_state_fingerprint(self) -> dict[str, Any]:
        """Return the keys that stored windows and counts depend on. Any other key can change."""
        input_fingerprint = self.input.get_state_fingerprint()
        return {
            "stream": self.stream,
            "kafka.input_topic": self.kafka.input_topics,
            **{f"input.{key}": value for key, value in input_fingerprint.items()},
            "input.step": self.input.step,
            "target.field": self.target.field,
            "target.kind": self.target.kind,
            "target.context": list(self.target.context),
            "target.lead": self.target.lead,
            "selection.windows": list(self.selection.windows),
        }


class DistributedDaemonConfig(DaemonConfig):
    """The config of `--role reader` and `--role selector`, which have further requirements."""

    @model_validator(mode="after")
    def _check_reader_support(self) -> Self:
        if self.input.is_sparse and self.input.step is None:
            raise ValueError("all readers must use the same time grid: set input.step")
        if self.target.kind == "health":
            raise ValueError(
                'target.kind="health" needs each unit\'s age, which readers do not store: '
                "use --role all"
            )
        if self.window_topic in (*self.kafka.input_topics, self.kafka.selection_topic):
            raise ValueError(
                f'scale.window_topic="{self.window_topic}" is also an input or selection topic: '
                "give it a topic of its own"
            )
        return self
