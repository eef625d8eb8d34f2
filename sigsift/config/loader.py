"""Load the config from a TOML file, `SIGSIFT_<SECTION>__<KEY>` variables and overrides."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from sigsift.config.errors import ConfigError, get_config_problems
from sigsift.config.schema import Config
from sigsift.errors import InputError

ConfigT = TypeVar("ConfigT", bound=Config)


def load_config(
    config_class: type[ConfigT], path: Path | None, overrides: Mapping[str, Any] = {}
) -> ConfigT:
    """Return the validated config.

    `overrides`, by dotted key, take precedence over the environment, which takes precedence over
    the file. Raises `ConfigError` for invalid keys, and `InputError` for an unreadable source.
    """
    location = f"{path}: " if path else ""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        values = _merge_values(values, _read_environment(config_class))
        return config_class.model_validate(apply_overrides(values, overrides))
    except OSError as error:
        raise InputError(f"{location}{error.strerror}.") from error
    except ValidationError as error:
        problems = [
            problem if problem.key in overrides else replace(problem, path=path)
            for problem in get_config_problems(config_class, error)
        ]
        raise ConfigError(problems) from None  # pydantic's message can contain a password.
    except (SettingsError, ValueError) as error:
        raise InputError(f"{location}{error}.") from None


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the nested `values` with each dotted key of `overrides` set.

    >>> apply_overrides({"selection": {"k": 8}}, {"selection.hop": 1, "stream": "vans"})
    {'selection': {'k': 8, 'hop': 1}, 'stream': 'vans'}
    """
    result = dict(values)
    for key, value in overrides.items():
        section, _, name = key.partition(".")
        result = _merge_values(result, {section: {name: value} if name else value})
    return result


def _read_environment(config_class: type[Config]) -> dict[str, Any]:
    settings_class = type("Settings", (config_class, BaseSettings), {})
    return EnvSettingsSource(settings_class, env_prefix="SIGSIFT_", env_nested_delimiter="__")()


def _merge_values(values: Mapping[str, Any], updates: Mapping[str, Any]) -> dict[str, Any]:
    """Return `values` with `updates` applied. Nested dicts are merged, and the rest replaced."""
    merged = dict(values)
    for key, value in updates.items():
        is_section = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merge_values(merged[key], value) if is_section else value
    return merged
