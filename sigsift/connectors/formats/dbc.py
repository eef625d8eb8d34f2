"""Load a DBC file, which maps each CAN id to a message and each message's bytes to signals."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cantools
from cantools.database.can import Database, Message, Signal
from cantools.j1939 import pgn_from_frame_id

from sigsift.connectors.formats.records import RejectedError
from sigsift.errors import InputError

_MAX_STANDARD_FRAME_ID = 0x7FF
"""A standard CAN id has 11 bits."""


class CanMessageDecoder:
    """Decodes the frames of one DBC message.

    cantools cannot unpack overlapping signals, so such a message is split into one per signal.
    """

    def __init__(self, message: Message) -> None:
        self._length_bytes = message.length
        self._qualified_names = {
            signal.name: f"{message.name}.{signal.name}" for signal in message.signals
        }
        try:
            message.refresh(strict=True)
            self._messages = [message]
        except cantools.Error:
            isolated = (_isolate_signal(message, signal) for signal in message.signals)
            self._messages = list(filter(None, isolated))

    def decode(self, data: bytes) -> Iterable[tuple[Any, Any]]:
        """Return (MESSAGE.SIGNAL, scaled value) pairs. A signal with named values stays numeric."""
        if len(data) < self._length_bytes:
            raise RejectedError("short_frame")
        values: dict[str, Any] = {}
        for message in self._messages:
            try:  # noqa: SIM105  `suppress` would add three calls per frame.
                values |= message.decode_simple(data, decode_choices=False)
            except cantools.Error:
                pass
        if self._qualified_names and not values:
            raise RejectedError("bad_frame")
        return zip(map(self._qualified_names.get, values), values.values(), strict=True)


class DbcDatabase:
    """The messages of one DBC file. The constructor raises InputError if it cannot be read."""

    def __init__(self, path: Path) -> None:
        messages = _load_messages(path)
        self._by_frame_id = {message.frame_id: CanMessageDecoder(message) for message in messages}
        self._by_parameter_group = {
            pgn_from_frame_id(message.frame_id): self._by_frame_id[message.frame_id]
            for message in messages
            if message.protocol == "j1939" and message.is_extended_frame
        }

    def get_message_decoder(self, frame_id: int) -> CanMessageDecoder | None:
        """Return the decoder for `frame_id`, or None if the DBC has no such message.

        A J1939 id includes a priority and a source address, which a DBC cannot know, so it also
        matches by its parameter group number.
        """
        if frame_id in self._by_frame_id or frame_id <= _MAX_STANDARD_FRAME_ID:
            return self._by_frame_id.get(frame_id)
        return self._by_parameter_group.get(pgn_from_frame_id(frame_id))


def _isolate_signal(message: Message, signal: Signal) -> Message | None:
    """Return `message` with only `signal` and its multiplexers, or None if they do not fit it."""
    signals = [signal]
    while signal.multiplexer_signal and len(signals) < len(message.signals):
        signal = message.get_signal_by_name(signal.multiplexer_signal)
        signals.append(signal)
    try:
        return Message(frame_id=0, name=message.name, length=message.length, signals=signals)
    except cantools.Error:
        return None


def _load_messages(path: Path) -> list[Message]:
    try:
        database = cantools.database.load_file(path, database_format="dbc", strict=False)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path in input.dbc.") from error
    except cantools.Error as error:
        raise InputError(f"{path}: not a DBC that cantools can read. {error}") from error
    if not isinstance(database, Database) or not database.messages:
        raise InputError(f"{path}: no messages. Set input.dbc to the DBC file of this bus.")
    return database.messages
