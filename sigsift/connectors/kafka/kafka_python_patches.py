"""Work around defects and gaps in kafka-python. No other module uses its private APIs.

The code is written against kafka-python >=3.0.13,<3.1, the bound in pyproject.toml. Before raising
the bound, compare each override with the new release, remove those that it makes unnecessary, and
run tests/connectors.
"""

from functools import partial
from socket import socket
from ssl import SSLWantReadError, SSLWantWriteError
from typing import Any

from kafka import TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from sigsift.connectors.kafka.auth import KafkaCredentials
from sigsift.connectors.kafka.connection_monitor import ConnectionAttempt, ConnectionMonitor
from sigsift.errors import InputError

RECEIVE_BUFFER_BYTES = 1 << 20
"""The size of one socket read. Each read releases the GIL, so a fetch should need only a few."""

PRODUCER_CLOSE_TIMEOUT_SECONDS = 0.5
"""Lets an idle producer close cleanly, without delaying shutdown if the broker is unavailable."""


def get_cached_partition_count(consumer: Any, topic: str) -> int:
    """Return the partition count of `topic` in the consumer's metadata cache, or 0 if it is absent.

    The public `partitions_for_topic` requests the metadata of a deleted topic with no timeout.
    """
    return len(consumer._cluster.partitions_for_topic(topic) or ())


def get_cached_topic_id(consumer: Any, topic: str) -> str | None:
    """Return the id of `topic` in the consumer's metadata cache, which has no public accessor."""
    topic_id = consumer._cluster.topic_id(topic)
    return str(topic_id) if topic_id else None


def send_to_leader(consumer: Any, partition: TopicPartition, request: Any, timeout_ms: int) -> Any:
    """Send `request` to the leader of `partition`, which `consumer` reads, and return the response.

    No public client can produce with a given producer id and sequence number.
    """
    manager = consumer._manager

    async def send_request() -> Any:
        leader_id = manager.cluster.leader_for_partition(partition)
        if leader_id is None or leader_id < 0:
            raise errors.LeaderNotAvailableError(partition.topic)
        return await manager.wait_for(manager.send(request, node_id=leader_id), timeout_ms)

    return manager.run(send_request)


def force_close_producer(producer: Any) -> None:
    """Close `producer`, and discard the records in flight if they are not delivered promptly.

    The public `close` flushes first. If that times out, it raises and leaves its thread running.
    """
    try:
        producer.close(timeout=PRODUCER_CLOSE_TIMEOUT_SECONDS)
    except errors.KafkaTimeoutError:
        producer._sender.force_close()


def create_network_client(
    credentials: KafkaCredentials, monitor: ConnectionMonitor, client_config: dict[str, Any]
) -> Any:
    """Return a network client for kafka-python's `kafka_client` option.

    It reloads `credentials` for every connection, and reports the outcome to `monitor`.
    """
    client_config = client_config | {"security_protocol": credentials.config.effective_protocol}
    selector = NetworkSelector(**client_config)
    manager = _MonitoredConnectionManager(credentials, monitor, selector, client_config)
    return KafkaNetClient(selector, manager)


class _MonitoredConnectionManager(KafkaConnectionManager):  # type: ignore[misc]
    """Adds credential reloading, failure reports, a handshake timeout and backoff to the base."""

    def __init__(
        self,
        credentials: KafkaCredentials,
        monitor: ConnectionMonitor,
        selector: Any,
        client_config: dict[str, Any],
    ) -> None:
        super().__init__(selector, **client_config)
        self._credentials = credentials
        self._monitor = monitor
        self._selector = selector

    def maybe_raise_auth_failure(self, node_id: Any) -> None:
        """End a bootstrap after a final rejection. kafka-python calls this before each attempt.

        It raises only for a bootstrap, because the other callers would retry in a busy loop.
        """
        if self.cluster.is_bootstrap(node_id) and self._monitor.find_error(InputError):
            raise errors.KafkaConnectionError("refused")

    async def _connect(
        self, node: Any, conn: Any, reset_backoff_on_connect: bool, timeout_at: float
    ) -> None:
        attempt = ConnectionAttempt((node.host, node.port))
        conn.init_future.add_callback(lambda _: self._monitor.record_success(attempt.address))
        conn.close_future.add_errback(partial(self._report_failure, attempt, conn))
        try:
            security_settings = self._credentials.get_kafka_python_settings()
        except InputError as error:
            conn.close(errors.KafkaConnectionError(error))
        else:
            self.config |= security_settings
            conn.config |= security_settings
            # kafka-python has no timeout for the TLS handshake.
            timer = self._selector.call_at(timeout_at, lambda: _close_if_initializing(conn))
            await super()._connect(
                node, conn, reset_backoff_on_connect=False, timeout_at=timeout_at
            )
            self._selector.cancel(timer)
        # kafka-python resets the backoff after failed authentication, and would retry immediately.
        if conn.connected and reset_backoff_on_connect:
            self.reset_backoff(node.node_id)
        elif not conn.connected and not self.connection_delay(node.node_id):
            self.update_backoff(node.node_id)

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        transport._sock_recv = partial(_receive_available, transport._sock)
        return transport

    def _report_failure(
        self, attempt: ConnectionAttempt, connection: Any, error: Exception
    ) -> None:
        """Report a closed connection to the monitor, unless it was established after bootstrap.

        An established bootstrap connection is reported, because a listener that requires SASL
        closes it only at the first request.
        """
        if self.closed or (connection.init_future.succeeded() and self.bootstrapped):
            return
        reached_listener = connection.parser is not None or isinstance(error.__context__, OSError)
        timed_out = isinstance(error, errors.KafkaTimeoutError | errors.RequestTimedOutError)
        self._monitor.record_failure(
            attempt,
            error,
            should_probe=reached_listener and not timed_out,
            ssl_context=self.config["ssl_context"],
        )


def _close_if_initializing(connection: Any) -> None:
    if connection.initializing:
        connection.close(errors.KafkaTimeoutError())


def _receive_available(broker_socket: socket) -> tuple[bytes, Exception | None]:
    """Return all bytes that have arrived or, if there are none, any error that ended the stream.

    kafka-python's version drops bytes that arrive together with the disconnect, as a rejection
    often does. It also reads only 4 KiB each time it acquires the GIL, so that no fetch completes
    while the main thread processes records.
    """
    chunks: list[bytes] = []
    try:
        while chunk := broker_socket.recv(RECEIVE_BUFFER_BYTES):
            chunks.append(chunk)
        stream_error = errors.KafkaConnectionError("socket disconnected")
    except (BlockingIOError, SSLWantReadError, SSLWantWriteError):
        stream_error = None
    except OSError as error:
        stream_error = errors.KafkaConnectionError(error)
    if chunks:
        return b"".join(chunks), None
    return b"", stream_error
