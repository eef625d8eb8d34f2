"""Select the most informative signals of a sensor stream, with the reason for each choice."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "InputError",
    "SelectSignals",
    "Selection",
    "SigsiftError",
    "Subscription",
    "select",
    "subscribe",
]

if TYPE_CHECKING:
    from sigsift.api.frame_selection import select
    from sigsift.api.subscription import Subscription, subscribe
    from sigsift.api.transformer import SelectSignals
    from sigsift.errors import InputError, SigsiftError
    from sigsift.message import Selection
else:
    # Each name is imported on first use, so that `import sigsift` loads no dependency.
    # A submodule with one of these names would shadow it.
    _MODULES_BY_NAME = {
        "InputError": "sigsift.errors",
        "SelectSignals": "sigsift.api.transformer",
        "Selection": "sigsift.message",
        "SigsiftError": "sigsift.errors",
        "Subscription": "sigsift.api.subscription",
        "select": "sigsift.api.frame_selection",
        "subscribe": "sigsift.api.subscription",
    }

    def __getattr__(name):
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES_BY_NAME[name]), name)

    def __dir__():
        return sorted({*globals(), *__all__})
