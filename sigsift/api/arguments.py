"""Convert the API's arguments to a config, and make errors name arguments instead of options."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from sigsift.config.errors import ConfigError
from sigsift.config.loader import ConfigT, load_config
from sigsift.config.option_keys import CONFIG_KEYS_BY_OPTION, get_config_overrides
from sigsift.errors import InputError, use_option_formatter

ConfigSource: TypeAlias = str | PathLike[str] | Mapping[str, Any]
"""The path of a TOML file, or a dict with the same contents."""

NamePatterns: TypeAlias = Hashable | Iterable[Hashable]
"""One or several signal names or globs."""

_COLUMN_ARGUMENTS = ("unit", "time", "target", "signal", "value")
_PATTERN_ARGUMENTS = ("context", "keep", "exclude")


def format_column_name(label: Hashable) -> str:
    """Return the name by which a selection refers to a column or feature.

    >>> [format_column_name(label) for label in (7, ("engine", "rpm"), ("vin", ""))]
    ['7', 'engine.rpm', 'vin']
    """
    if isinstance(label, tuple):
        return ".".join(filter(None, map(str, label)))
    return str(label)


def convert_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config overrides for the `arguments` that are not None, by dotted key.

    >>> convert_arguments({"target": 3, "k": None, "window": 16, "keep": "rpm"})
    {'target.field': '3', 'selection.windows': [16], 'selection.keep': ['rpm']}
    """
    values = {
        name: _convert_value(name, arguments[name])
        for name in CONFIG_KEYS_BY_OPTION
        if arguments.get(name) is not None
    }
    return get_config_overrides(values)


def load_config_source(
    config_class: type[ConfigT], source: ConfigSource | None, overrides: Mapping[str, Any]
) -> ConfigT:
    """Load the `config=` argument. `overrides` take precedence over it."""
    if isinstance(source, Mapping):
        return load_config(config_class, None, {**source, **overrides})
    path = None if source is None else Path(source)
    return load_config(config_class, path, overrides)


def get_argument_name(key: str, overridden_keys: Collection[str]) -> str:
    """Return the argument that set the config `key`, or `key` itself if no argument did."""
    if key not in overridden_keys:
        return key
    return next(name for name, known_key in CONFIG_KEYS_BY_OPTION.items() if known_key == key)


@contextmanager
def use_argument_names(format_key: Callable[[str], str]) -> Iterator[None]:
    """Within the block, spell options as arguments and invalid config keys with `format_key`."""
    try:
        with use_option_formatter(_format_argument):
            yield
    except ConfigError as error:
        raise InputError(error.format_message(format_key)) from None


def _format_argument(name: str) -> str:
    return "health=True" if name == "health" else f"{name}="


def _convert_value(name: str, value: Any) -> Any:
    """Return the value of the argument `name` in the form that its config key accepts."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    if name in _PATTERN_ARGUMENTS:
        labels = value if is_collection else [value]
        return [format_column_name(label) for label in labels]
    if name in _COLUMN_ARGUMENTS:
        if is_collection and not isinstance(value, tuple):  # A tuple is a MultiIndex label.
            type_name = type(value).__name__
            raise InputError(f"{name}: should be the name of one column, not a {type_name}.")
        return format_column_name(value)
    if name == "window":
        return list(value) if is_collection else [value]
    if name == "step" and hasattr(value, "total_seconds"):
        return value.total_seconds()
    return value
