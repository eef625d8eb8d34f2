"""Exceptions whose message is written for the user, and helpers that format such messages."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches


class SigsiftError(Exception):
    """A failure that sigsift cannot recover from. The command exits with status 1."""

    exit_status = 1


class InputError(SigsiftError):
    """Invalid config or input, which a restart will not fix. The command exits with status 2."""

    exit_status = 2


class UnavailableError(SigsiftError):
    """A broker, topic or registry is temporarily unavailable. The daemon waits and retries."""


_option_formatter: ContextVar[Callable[[str], str]] = ContextVar(
    "option_formatter", default="--{}".format
)


def format_option(name: str) -> str:
    """Return the option `name` as the active front end spells it.

    >>> format_option("unit")
    '--unit'
    >>> with use_option_formatter("{}=".format):
    ...     format_option("unit")
    'unit='
    """
    return _option_formatter.get()(name)


@contextmanager
def use_option_formatter(formatter: Callable[[str], str]) -> Iterator[None]:
    """Make `format_option` call `formatter` in this thread, for the duration of the block."""
    token = _option_formatter.set(formatter)
    try:
        yield
    finally:
        _option_formatter.reset(token)


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence, to append to an error, that suggests the known name closest to `name`.

    >>> format_suggestion("RPM", ["Engine RPM [RPM]", "Speed [km/h]"])
    ' Closest: "Engine RPM [RPM]".'
    """
    by_casefold = {known.casefold(): known for known in known_names}
    containing = [known for known in by_casefold if name.casefold() in known]
    matches = get_close_matches(name.casefold(), containing or by_casefold, n=1, cutoff=0)
    if not matches:
        return ""
    return f' Closest: "{by_casefold[matches[0]]}".'
