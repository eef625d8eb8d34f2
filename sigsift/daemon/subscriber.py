"""Follow the selections of one stream, for `sigsift watch` and `sigsift.subscribe`."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import count
from threading import Event

from pydantic import Field

from sigsift.config.schema import DaemonConfig, KafkaConfig
from sigsift.connectors.kafka.config import TopicName
from sigsift.connectors.kafka.selection_topic import SelectionConsumer
from sigsift.errors import InputError, SigsiftError, UnavailableError
from sigsift.message import Selection

log = logging.getLogger(__name__)

POLL_TIMEOUT_SECONDS = 0.5
"""Bounds how long a stop request waits."""

POLLS_PER_METADATA_CHECK = 20
"""Polls between metadata requests, which is about 10 seconds on an idle topic.

A poll cannot distinguish an idle topic from an unavailable broker or a recreated topic.
"""

RETRY_DELAY_SECONDS = 1.0
"""Short enough to resume promptly, and long enough to use almost no CPU during an outage."""


class SubscriberKafkaConfig(KafkaConfig):
    """The `[kafka]` section, with `input_topic` optional."""

    input_topic: TopicName | list[TopicName] = Field(default=[])


class SubscriberConfig(DaemonConfig):
    """Accepts the daemon's config file, with or without an input topic."""

    kafka: SubscriberKafkaConfig


def follow_selections(config: DaemonConfig, stop: Event) -> Generator[Selection]:
    """Yield the current selection and every later one, until `stop` is set.

    It waits while the broker or the topic is unavailable, and logs each distinct problem once.
    """
    last_selection = None
    logged_problem = None
    while not stop.is_set():
        try:
            for selection in _read_selections(config, stop):
                logged_problem = None
                if selection != last_selection:  # Each new connection repeats the current one.
                    last_selection = selection
                    yield selection
        except UnavailableError as error:
            if str(error) != logged_problem:
                logged_problem = str(error)
                log.warning("%s Waiting.", logged_problem)
            stop.wait(RETRY_DELAY_SECONDS)


def _read_selections(config: DaemonConfig, stop: Event) -> Iterator[Selection]:
    """Yield selections from one connection, until `stop` is set or the topic's metadata changes."""
    client_factory = config.kafka.client_factory
    topic = config.kafka.selection_topic
    initial_metadata = client_factory.describe_topic(topic)
    with closing(SelectionConsumer(client_factory, topic, config.stream)) as consumer:
        current = consumer.read_current()
        if current:
            yield current
        else:
            log.info('Stream "%s" has no selection yet. Waiting.', config.stream)
        for poll_count in count(1):
            if stop.is_set():
                return
            is_check_due = poll_count % POLLS_PER_METADATA_CHECK == 0
            if is_check_due and client_factory.describe_topic(topic) != initial_metadata:
                return
            yield from _poll_selections(consumer)


def _poll_selections(consumer: SelectionConsumer) -> list[Selection]:
    """Poll once, and raise a consumer failure as `UnavailableError` to force a reconnect.

    Reconnecting fixes an invalid offset. Any other failure recurs on connecting, and is then fatal.
    """
    try:
        return consumer.poll(POLL_TIMEOUT_SECONDS)
    except InputError:
        raise
    except SigsiftError as error:
        raise UnavailableError(str(error)) from error
