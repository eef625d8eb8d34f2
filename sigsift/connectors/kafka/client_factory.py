"""Create Kafka clients with safe defaults, manage topics, and translate kafka-python's errors."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.admin import ConfigResource

from sigsift.connectors.kafka.acl_errors import create_acl_error, find_missing_acl
from sigsift.connectors.kafka.auth import KafkaCredentials
from sigsift.connectors.kafka.connection_monitor import ConnectionMonitor
from sigsift.connectors.kafka.kafka_python_patches import create_network_client
from sigsift.connectors.kafka.security_config import KafkaSecurityConfig
from sigsift.errors import InputError, SigsiftError, UnavailableError

REQUEST_TIMEOUT_MS = 4000
"""The longest that one blocking call waits, which bounds how long it can delay a shutdown."""

MAX_RECONNECT_BACKOFF_MS = 2000
"""Bounds the delay in resuming after an outage, at the cost of more attempts during it."""

METADATA_MAX_AGE_MS = 10_000
"""How often an input consumer refreshes metadata, and so detects new or recreated partitions."""

CONSUMER_CLOSE_TIMEOUT_MS = 500
"""Short, because a consumer outside a group has nothing to commit or hand over when it closes."""

CLIENT_ID = "sigsift"

_BROKER_DEFAULT_PARTITION_COUNT = -1
"""In a CreateTopics request, this value selects the broker's `num.partitions`."""


@dataclass(frozen=True)
class TopicMetadata:
    """A topic's id, which changes when the topic is recreated, and its partition count."""

    topic_id: str
    partition_count: int


@dataclass(frozen=True)
class KafkaClientFactory:
    """Creates the clients of one cluster, which share credentials and connection errors.

    Create and use each kafka-python client inside `translate_errors`. The topic methods do so
    themselves, and may raise `UnavailableError` or `InputError`.
    """

    bootstrap_servers: str
    api_version: tuple[int, int] | None = None
    security: KafkaSecurityConfig = field(default_factory=KafkaSecurityConfig)

    def create_consumer(self, **options: Any) -> Any:
        """Return a `KafkaConsumer` that reads committed records only.

        It never commits offsets, resets an offset or creates a topic automatically.
        """
        return self._create_client(
            KafkaConsumer,
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            metrics_enabled=False,
            **options,
        )

    def create_producer(self, **options: Any) -> Any:
        """Return a `KafkaProducer` that never creates a topic automatically."""
        return self._create_client(
            KafkaProducer, allow_auto_create_topics=False, metrics_enabled=False, **options
        )

    def get_librdkafka_settings(self) -> dict[str, Any]:
        """Return the connection settings for a confluent-kafka client. Never log these secrets.

        A client keeps the password and certificates that it was created with, so call this for
        each new client. It may request a token, and so raise `UnavailableError`.
        """
        return {
            "bootstrap.servers": ",".join(self._server_addresses),
            "client.id": CLIENT_ID,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": MAX_RECONNECT_BACKOFF_MS,
            **self._credentials.get_librdkafka_settings(),
        }

    def describe_topic(self, topic: str) -> TopicMetadata | None:
        """Return the metadata of `topic`, or None if it does not exist."""
        with self._open_admin_client(topic) as admin:
            [description] = admin.describe_topics([topic])
            error_type = errors.for_code(description["error_code"])
            if error_type is errors.UnknownTopicOrPartitionError:
                return None
            if error_type is errors.TopicAuthorizationFailedError:
                raise create_acl_error(
                    f'Describe on topic "{topic}", which comes with Read or Write on it'
                )
            if error_type is not errors.NoError:
                raise error_type()
        return TopicMetadata(str(description.get("topic_id")), len(description["partitions"]))

    def require_topic(self, topic: str) -> TopicMetadata:
        """Return the metadata of `topic`. Raises `UnavailableError` if it does not exist."""
        metadata = self.describe_topic(topic)
        if metadata is None:
            raise UnavailableError(f'The topic "{topic}" does not exist.')
        return metadata

    def ensure_topic(self, topic: str, compacted: bool, configs: Mapping[str, object] = {}) -> None:
        """Create `topic` with `configs` unless it exists. A compacted topic has one partition."""
        if self.describe_topic(topic):
            return
        topic_configs = {"cleanup.policy": "compact"} if compacted else {}
        topic_configs |= {key: str(value) for key, value in configs.items()}
        partition_count = 1 if compacted else _BROKER_DEFAULT_PARTITION_COUNT
        new_topics = {topic: {"num_partitions": partition_count, "configs": topic_configs}}
        with self._open_admin_client(topic) as admin:
            try:
                admin.create_topics(
                    new_topics, timeout_ms=REQUEST_TIMEOUT_MS, wait_for_metadata=True
                )
            except errors.TopicAlreadyExistsError:
                pass
            except (errors.AuthorizationError, errors.PolicyViolationError) as error:
                command = self._format_create_command(topic, partition_count, topic_configs)
                raise InputError(
                    f'Topic "{topic}" does not exist and sigsift may not create it '
                    f"({type(error).__name__}). Allow Create on it, or create it with: {command}"
                ) from error

    def get_cleanup_policy(self, topic: str) -> str | None:
        """Return the `cleanup.policy` of `topic`, or None if the broker does not disclose it."""
        resource = ConfigResource("topic", topic, ["cleanup.policy"])
        with self._open_admin_client(topic) as admin:
            try:
                configs = admin.describe_configs([resource], config_filter="all")
                return str(configs["topic"][topic]["cleanup.policy"]["value"])
            except (errors.KafkaError, KeyError):
                return None

    @contextmanager
    def translate_errors(self, topic: str) -> Iterator[None]:
        """Translate kafka-python's errors in the block, whose calls use `topic`, to sigsift's.

        A retriable error becomes `UnavailableError`, and any other a final `SigsiftError`. A
        rejection that any client of this factory received in the background is raised too.
        """
        self._monitor.raise_recorded_error(InputError)
        try:
            yield
        except errors.KafkaError as error:
            self._monitor.raise_recorded_error(InputError)
            missing_acl = find_missing_acl(error, topic)
            if missing_acl:
                raise create_acl_error(missing_acl) from error
            # The monitor decides when failed authentication is final.
            if not isinstance(error, errors.RetriableError | errors.SaslAuthenticationFailedError):
                raise SigsiftError(f'Kafka, topic "{topic}": {error}') from error
            self._monitor.raise_recorded_error(UnavailableError)
            raise UnavailableError(
                f"Kafka at {self.bootstrap_servers} does not answer ({type(error).__name__})."
            ) from None

    @property
    def _server_addresses(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @cached_property
    def _credentials(self) -> KafkaCredentials:
        return KafkaCredentials(self.security)

    @cached_property
    def _monitor(self) -> ConnectionMonitor:
        return ConnectionMonitor(self._credentials)

    @contextmanager
    def _open_admin_client(self, topic: str) -> Iterator[Any]:
        with self.translate_errors(topic), closing(self._create_client(KafkaAdminClient)) as admin:
            yield admin

    def _create_client(self, client_class: Any, **options: Any) -> Any:
        network_clients: list[Any] = []

        def create_tracked_network_client(**client_config: Any) -> Any:
            network_client = create_network_client(self._credentials, self._monitor, client_config)
            network_clients.append(network_client)
            return network_client

        try:
            return client_class(
                bootstrap_servers=self._server_addresses,
                api_version=self.api_version,
                client_id=CLIENT_ID,
                bootstrap_timeout_ms=REQUEST_TIMEOUT_MS,
                reconnect_backoff_max_ms=MAX_RECONNECT_BACKOFF_MS,
                kafka_client=create_tracked_network_client,
                **options,
            )
        except errors.KafkaError:
            # A constructor that fails would leave its I/O thread running.
            for network_client in network_clients:
                network_client.close()
            raise

    def _format_create_command(
        self, topic: str, partition_count: int, topic_configs: Mapping[str, str]
    ) -> str:
        command = f"kafka-topics.sh --bootstrap-server {self.bootstrap_servers}"
        command += f" --create --topic {topic}"
        if partition_count != _BROKER_DEFAULT_PARTITION_COUNT:
            command += f" --partitions {partition_count}"
        for key, value in topic_configs.items():
            command += f" --config {key}={value}"
        return command
