"""The base class and the value parsers that config sections of every layer share."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_PORT = 65_535
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def _parse_duration(value: object) -> object:
    """Convert a duration string to seconds. Other types are left for pydantic to validate.

    >>> _parse_duration("1.5m"), _parse_duration("100ms"), _parse_duration(2)
    (90.0, 0.1, 2)
    """
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(?P<number>\d+\.?\d*) ?(?P<unit>ms|s|m|h|d)?", value.strip())
    if not match:
        raise ValueError('should be a duration such as "500ms", "30s", "10m" or "1h"')
    return float(match["number"]) * _SECONDS_PER_UNIT[match["unit"] or "s"]


Duration = Annotated[float, BeforeValidator(_parse_duration), Field(gt=0, allow_inf_nan=False)]
"""A positive number of seconds, which can be written with a unit."""


class ConfigSection(BaseModel):
    """An immutable config section that rejects unknown keys. Its field docstrings are published."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def matches_any_pattern(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a pattern equals `name` or matches it as a glob, ignoring case.

    >>> matches_any_pattern("Engine RPM [RPM]", ["engine rpm [rpm]"])
    True
    >>> matches_any_pattern("wheel_fl", ["wheel_*"])
    True
    """
    name = name.casefold()
    return any(name == glob or fnmatchcase(name, glob) for glob in map(str.casefold, patterns))


def parse_address(address: str) -> tuple[str, int]:
    """Split HOST:PORT. The error does not quote `address`, which may contain a password.

    >>> parse_address("[::1]:9464"), parse_address(":80")
    (('::1', 9464), ('', 80))
    """
    host, colon, port = address.strip().rpartition(":")
    if not colon or not port.isdecimal() or int(port) > MAX_PORT:
        raise ValueError("should be HOST:PORT")
    return host.strip("[]"), int(port)
