"""Map the CLI's options, which are also the Python API's arguments, to config keys."""

from collections.abc import Mapping
from typing import Any

CONFIG_KEYS_BY_OPTION = {
    "unit": "input.unit",
    "time": "input.time",
    "step": "input.step",
    "signal": "input.signal",
    "value": "input.value",
    "dbc": "input.dbc",
    "target": "target.field",
    "kind": "target.kind",
    "lead": "target.lead",
    "context": "target.context",
    "window": "selection.windows",
    "k": "selection.k",
    "method": "selection.method",
    "keep": "selection.keep",
    "exclude": "selection.exclude",
    "budget": "selection.budget",
    "preset": "nfs.preset",
    "model": "nfs.model",
    "epochs": "nfs.epochs",
}


def get_config_overrides(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return, by dotted key, the `arguments` that set a config key and are not None.

    >>> get_config_overrides({"target": "fault", "k": None, "json": True})
    {'target.field': 'fault'}
    """
    return {
        key: arguments[option]
        for option, key in CONFIG_KEYS_BY_OPTION.items()
        if arguments.get(option) is not None
    }
