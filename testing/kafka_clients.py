"""Configure and drive sigsift's Kafka clients in tests.

A busy broker can exceed the timeout of one request. These functions then retry, as the daemon does.
"""

import time
import traceback
from contextlib import ExitStack, closing

from sigsift.connectors.base import TopicOffsets
from sigsift.connectors.kafka.config import KafkaConnectionConfig
from sigsift.connectors.kafka.record_producer import produce_records
from sigsift.connectors.kafka.source import KafkaRecordSource
from sigsift.errors import UnavailableError
from testing.secured_broker import SASL_SESSION_SECONDS
from testing.waiting import wait_until

BROKER_TIMEOUT_SECONDS = 60
"""Allows many retries on a loaded machine. Only a failing test waits this long."""

RECORD_VALUE = b"value"

PLACEHOLDER_ADDRESS = "127.0.0.1:1"
"""The `bootstrap_servers` of a config that is never used to connect."""


def get_librdkafka_settings(**config_keys):
    """Return librdkafka's settings for the `[kafka]` keys `config_keys`. No broker is contacted."""
    config = KafkaConnectionConfig(bootstrap_servers=PLACEHOLDER_ADDRESS, **config_keys)
    return config.client_factory.get_librdkafka_settings()


def format_traceback(exception_info):
    """Return all that Python would print for the exception that `pytest.raises` caught."""
    return "".join(traceback.format_exception(exception_info.value))


def write_windows_text(path, text):
    """Write `text` with a byte order mark and a CRLF, as Windows editors do, and return `path`."""
    path.write_text(f"\ufeff{text}\r\n", "utf-8")
    return path


def wait_until_connected(client_factory, absent_topic="absent"):
    """Wait until a client connects and learns that `absent_topic` does not exist."""
    wait_until(
        lambda: client_factory.describe_topic(absent_topic) is None,
        BROKER_TIMEOUT_SECONDS,
        retry_on=UnavailableError,
    )


def send_record(client_factory, topic):
    """Produce one record with `RECORD_VALUE` to `topic`, which is created if necessary."""
    wait_until(
        lambda: produce_records(client_factory, topic, [[(b"key", RECORD_VALUE)]]),
        BROKER_TIMEOUT_SECONDS,
        retry_on=UnavailableError,
    )


def open_source(client_factory, topic, client="kafka-python"):
    """Return a context manager for a source that is ready to poll `topic` from its beginning."""

    def create_source():
        source = KafkaRecordSource(client_factory, [topic], TopicOffsets(), client=client)
        with ExitStack() as on_failure:
            on_failure.callback(source.close)
            source.refresh_metadata()
            on_failure.pop_all()
        return source

    return closing(wait_until(create_source, BROKER_TIMEOUT_SECONDS, retry_on=UnavailableError))


def receive_values(source):
    """Poll `source` until it returns records, and return the values of those in partition 0."""
    records_by_partition = wait_until(source.poll, BROKER_TIMEOUT_SECONDS)
    return [record.value for record in records_by_partition[0]]


def poll_until_session_expires(source):
    """Poll `source` for longer than a `SecuredBroker` session, so that it must log in again."""
    end_time = time.monotonic() + SASL_SESSION_SECONDS + 0.5
    wait_until(lambda: source.poll() or time.monotonic() > end_time)
