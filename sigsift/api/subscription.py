"""`sigsift.subscribe`: iterate over the selections that a daemon publishes."""

import weakref
from collections.abc import Generator, Iterator
from threading import Event, Lock
from typing import Any, Self

from sigsift.api.arguments import ConfigSource, load_config_source, use_argument_names
from sigsift.daemon.subscriber import SubscriberConfig, follow_selections
from sigsift.message import Selection


class Subscription(Iterator[Selection]):
    """An iterator over a stream's selections. `next` blocks until one arrives or it is closed."""

    def __init__(self, config: SubscriberConfig) -> None:
        self._stop_event = Event()
        self._read_lock = Lock()
        self._selections = follow_selections(config, self._stop_event)
        # A finalizer runs before interpreter shutdown freezes the Kafka client's thread. Closing
        # the generator after that would block forever.
        weakref.finalize(self, _close_stream, self._stop_event, self._read_lock, self._selections)

    def __next__(self) -> Selection:
        with self._read_lock:
            return next(self._selections)

    def close(self) -> None:
        """Close the connection and end the iteration, including a `next` in another thread."""
        _close_stream(self._stop_event, self._read_lock, self._selections)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(
    config: ConfigSource | None = None, *, stream: str | None = None, **kafka: Any
) -> Subscription:
    """Return an iterator over the stream's current selection and each one published after it.

    `config` is the daemon's TOML file, or a dict of its sections. Keyword arguments take precedence
    over it: `stream`, and any key of `[kafka]`, of which `bootstrap_servers` and `selection_topic`
    are required.

    An invalid config raises `InputError` here. Iteration connects, and waits for an unavailable
    broker or topic. It raises `InputError` if access is denied or the topic holds other data.
    """
    overrides = {f"kafka.{name}": value for name, value in kafka.items()}
    if stream is not None:
        overrides["stream"] = stream

    def format_key(key: str) -> str:
        return key if config else key.removeprefix("kafka.")

    with use_argument_names(format_key):
        # With an empty section, an error names the missing keys and not just "kafka".
        source = config or {"kafka": {}}
        return Subscription(load_config_source(SubscriberConfig, source, overrides))


def _close_stream(stop_event: Event, read_lock: Lock, selections: Generator[Selection]) -> None:
    """Stop `selections`. It is not a method, because a finalizer must not reference its object."""
    stop_event.set()
    with read_lock:
        selections.close()
