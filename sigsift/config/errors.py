"""Convert pydantic's validation errors to one problem per config key.

No message contains the value that was rejected, because it could be a password.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sigsift.config.introspection import get_config_keys
from sigsift.errors import InputError, format_suggestion

_UNKNOWN_KEY_ERROR_TYPES = ("extra_forbidden", "unexpected_keyword_argument")

_WRONG_TYPE_ERROR_SUFFIXES = ("_type", "_parsing", "literal_error")
"""The endings of pydantic's error types for a value of the wrong type."""


@dataclass(frozen=True)
class ConfigProblem:
    """What is wrong with one config key."""

    key: str
    """The dotted key, or "" if keys of different sections conflict."""
    category: Literal["unknown", "missing", "invalid"]
    cause: str = ""
    """For an invalid value, what it should be."""
    candidate_keys: Sequence[str] = ()
    """For an unknown key, the keys that could have been meant."""
    path: Path | None = None
    """The config file, unless there is none or an option set this key."""

    def format_message(self, format_key: Callable[[str], str]) -> str:
        """Return the problem as one line, with each key spelled by `format_key`."""
        location = f"{self.path}: " if self.path else ""
        name = format_key(self.key)
        if self.category == "unknown":
            suggestion = format_suggestion(name, map(format_key, self.candidate_keys))
            return f'{location}unknown key "{name}".{suggestion}'
        if self.category == "missing":
            return f'{location}"{name}" is required.'
        if name:
            return f"{location}{name}: {self.cause}."
        return f"{location}{self.cause}."


class ConfigError(InputError):
    """A config that fails validation. `str()` names each problem by its dotted key."""

    def __init__(self, problems: Sequence[ConfigProblem]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return self.format_message(lambda key: key)

    def format_message(self, format_key: Callable[[str], str]) -> str:
        """Return one line per problem, for a front end that has its own names for keys.

        >>> error = ConfigError([ConfigProblem("selection.k", "invalid", "should be positive")])
        >>> str(error)
        'selection.k: should be positive.'
        >>> error.format_message(lambda key: key.removeprefix("selection."))
        'k: should be positive.'
        """
        return "\n".join(problem.format_message(format_key) for problem in self.problems)


def get_config_problems(
    config_class: type[BaseModel], error: ValidationError
) -> list[ConfigProblem]:
    """Return one problem for each key that `error` reports, with invalid values last."""
    known_keys = list(get_config_keys(config_class))
    problems_by_key: dict[str, ConfigProblem] = {}
    value_errors_by_key: dict[str, list[ErrorDetails]] = defaultdict(list)
    for details in error.errors():
        key = ".".join(part for part in details["loc"] if isinstance(part, str))
        if details["type"] in _UNKNOWN_KEY_ERROR_TYPES:
            candidate_keys = _get_candidate_keys(key, known_keys)
            problems_by_key[key] = ConfigProblem(key, "unknown", candidate_keys=candidate_keys)
        elif details["type"] == "missing":
            problems_by_key[key] = ConfigProblem(key, "missing")
        else:
            value_errors_by_key[_get_enclosing_key(key, known_keys)].append(details)
    for key, value_errors in value_errors_by_key.items():
        problems_by_key[key] = ConfigProblem(key, "invalid", _format_cause(value_errors))
    return list(problems_by_key.values())


def _get_candidate_keys(unknown_key: str, known_keys: list[str]) -> list[str]:
    """Return the keys of the same name in other sections, or all keys if there are none."""
    name = unknown_key.rpartition(".")[2]
    return [key for key in known_keys if key.rpartition(".")[2] == name] or known_keys


def _get_enclosing_key(location: str, known_keys: Collection[str]) -> str:
    """Strip from `location` what pydantic appends to a key, such as the member of a union."""
    while location and location not in known_keys:
        location = location.rpartition(".")[0]
    return location


def _format_cause(value_errors: list[ErrorDetails]) -> str:
    """Return what the value should be.

    A union reports one error per member. If the value has the type of one member, only that
    member's error is useful.
    """
    constraint_errors = [
        error for error in value_errors if not error["type"].endswith(_WRONG_TYPE_ERROR_SUFFIXES)
    ]
    causes = []
    for error in constraint_errors[:1] or value_errors:
        message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        causes.append(message.partition(", unable to")[0])
    return ", or ".join(dict.fromkeys(causes))
