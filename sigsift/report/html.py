"""Render the HTML templates. Every value is HTML-escaped, and so are its control characters."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sigsift.message import Dropped, Reason, Selection, Signal
from sigsift.report import charts
from sigsift.report.terminal import (
    MAX_LISTED_NAMES,
    describe_evidence,
    escape_control_characters,
    format_identifier,
    get_metric_label,
)

_STYLE_SHEET = (files(__package__) / "templates" / "style.css").read_text("utf-8")
_STYLE_SHEET_HASH = b64encode(sha256(_STYLE_SHEET.encode()).digest()).decode()

CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_SHEET_HASH}'; "
    "img-src data:; base-uri 'none'; form-action 'none'"
)
"""Allows only the inline style sheet and the inline icon. No script can run."""

REASON_DESCRIPTIONS: dict[Reason, str] = {
    "redundant": "The selected signals already carry most of their information.",
    "outranked": "Informative, but other signals are better.",
    "over_budget": "Informative, but they exceed the remaining budget.",
    "noise": "No more informative than chance.",
    "insufficient_data": "Too few units or windows have them to show whether they help.",
    "context": "They identify the operating condition, and are needed with the selected signals.",
    "target_twin": "The target itself, in another scale or encoding.",
    "stuck": "They have stopped varying across the fleet.",
    "missing": "They never had a value, or have stopped arriving.",
    "constant": "They never vary.",
    "accumulator": "They only increase, like an odometer.",
    "counter": "Integers that increment and wrap.",
    "checksum": "Named like a checksum, or distributed like one.",
    "position": "Geographic coordinates, by name and values. They are never stored.",
    "excluded": "On the exclude list. Their values are never stored.",
}
"""In the order in which the page lists them."""


def render_page(selection: Selection | None, **variables: Any) -> str:
    """Return page.html for `selection`. That template lists the `variables` that it needs."""
    if selection:
        variables["selected_names"] = selection.names
        variables["signals_by_outcome"] = _group_by_outcome(selection)
    return _environment.get_template("page.html").render(variables, selection=selection)


def _group_by_outcome(selection: Selection) -> dict[str, Sequence[Signal | Dropped]]:
    """Return the non-empty groups of signals: "selected", and then one per drop reason."""
    dropped_by_reason: dict[str, list[Dropped]] = {reason: [] for reason in REASON_DESCRIPTIONS}
    for signal in selection.dropped:
        dropped_by_reason.setdefault(signal.reason, []).append(signal)
    groups: dict[str, Sequence[Signal | Dropped]] = {"selected": selection.signals}
    groups.update(dropped_by_reason)
    return {outcome: signals for outcome, signals in groups.items() if signals}


def _escape_output(value: object) -> object:
    """Escape the control characters of each value that a template outputs, except for markup."""
    return value if isinstance(value, Markup) else escape_control_characters(str(value))


def _format_number(value: float) -> str:
    """Return `value` with thousands separators and no trailing zeros.

    >>> _format_number(1_234_567), _format_number(2000.0), _format_number(0.25)
    ('1,234,567', '2,000', '0.25')
    """
    return f"{value:,.15g}"


def _shorten_name(name: str, max_length: int) -> str:
    """Elide the middle of a long name. Most of the end stays, because related names differ there.

    >>> _shorten_name("WHEEL_SPEEDS.WHEEL_SPEED_RR", 20)
    'WHEEL…WHEEL_SPEED_RR'
    """
    if len(name) <= max_length:
        return name
    head_length = max_length // 4
    tail_length = max_length - head_length - 1
    return f"{name[:head_length]}…{name[-tail_length:]}"


def _format_time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_escape_output,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "add_ranks": lambda values: list(enumerate(values, 1)),
    "format_identifier": format_identifier,
    "describe_evidence": describe_evidence,
    "format_number": _format_number,
    "format_score": "{:.3f}".format,
    "format_time": _format_time,
    "get_metric_label": get_metric_label,
    "shorten_name": _shorten_name,
}
_environment.globals |= {
    "charts": charts,
    "CONTENT_SECURITY_POLICY": CONTENT_SECURITY_POLICY,
    "MAX_LISTED_NAMES": MAX_LISTED_NAMES,
    "REASON_DESCRIPTIONS": REASON_DESCRIPTIONS,
    "STYLE_SHEET": Markup(_STYLE_SHEET),
}
