"""Connect a role to Kafka. The roles themselves know only the interfaces in `connectors.base`."""

from collections.abc import Collection, Sequence

from sigsift.config.schema import DaemonConfig
from sigsift.connectors.base import (
    ConnectorFactory,
    GroupMember,
    RecordSource,
    SelectionLog,
    TopicOffsets,
    WindowSink,
)
from sigsift.connectors.kafka.consumer_group import ConsumerGroupMember
from sigsift.connectors.kafka.selection_log import KafkaSelectionLog
from sigsift.connectors.kafka.source import KafkaRecordSource
from sigsift.connectors.kafka.window_producer import WindowProducer
from sigsift.daemon.components import create_components
from sigsift.daemon.monitoring.status import RoleName
from sigsift.daemon.roles.reader import ReaderRole
from sigsift.daemon.roles.selector import SelectorRole
from sigsift.daemon.run_loop import Role


def create_role(role_name: RoleName, config: DaemonConfig) -> Role:
    """Return the role for `--role role_name`. It connects to Kafka when it runs."""
    connectors = KafkaConnectorFactory(config)
    if role_name == "reader":
        return ReaderRole(config, connectors)
    return SelectorRole(create_components(config, role_name), connectors)


class KafkaConnectorFactory(ConnectorFactory):
    """Creates the Kafka clients for the cluster, topics and group that `config` names."""

    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self._client_factory = config.kafka.client_factory

    def create_source(
        self,
        topics: Sequence[str],
        offsets: TopicOffsets,
        partitions: Collection[int] | None = None,
        look_back_count: int = 0,
    ) -> RecordSource:
        return KafkaRecordSource(
            self._client_factory,
            topics,
            offsets,
            partitions=partitions,
            look_back_count=look_back_count,
            client=self._config.kafka.client,
        )

    def open_selection_log(self) -> SelectionLog:
        topic = self._config.kafka.selection_topic
        return KafkaSelectionLog(self._client_factory, topic, self._config.stream)

    def create_window_sink(self) -> WindowSink:
        return WindowProducer(self._client_factory, self._config.window_topic)

    def join_group(self) -> GroupMember:
        config = self._config
        topics = config.kafka.input_topics
        timeout_seconds = config.scale.session_timeout
        return ConsumerGroupMember(self._client_factory, topics, config.group, timeout_seconds)
