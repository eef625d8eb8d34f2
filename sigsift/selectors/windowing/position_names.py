"""Classify a signal's name as that of a position, of a sensor, or of either."""

import re
from typing import Literal, TypeAlias

NameClass: TypeAlias = Literal["position", "ambiguous", "sensor"]

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_BRACKETS_PATTERN = re.compile(r"\(.*?\)|\[.*?\]")
_FULL_NAME_PATTERN = re.compile(r"latitude|longitude|northing|easting|geohash|lat_?(lon|lng)")

_SYSTEM = "gps|gnss|geo|utm|ecef|wgs"
_LOCATION = f"{_SYSTEM}|loc|location|coords?|coordinates?"
_STATISTIC = "avg|mean|min|max|start|end|first|last|cur|home|dest|veh"
_FORMAT = "deg|degrees?|dd|rad|raw|val|value|e|m"
_ABBREVIATION = "lat|long?|lng"
_AXIS = "x|y|north|east"

_JOINED_WORDS_PATTERN = re.compile(
    f"({_LOCATION}|pos|{_STATISTIC})?({_ABBREVIATION})({_FORMAT}|{_STATISTIC})?"
    f"|({_LOCATION}|pos)(x|y)"
)
"""Words that are written without a separator or a change of case, as in LATDEG."""

_MOTION = "acc|accl|accel|acceleration|decel|deceleration|jerk|force|slip|trq|torque|ax|ay"
_QUANTITY = (
    f"{_MOTION}|vel|velocity|speed|deviation|control|ctrl|slope|trim|ft|term|"
    "press|pressure|temp|temperature|level|voltage|latency"
)

# The patterns below match a name's lower-case words, joined by spaces.
_SENSOR_PATTERN = re.compile(
    rf"\b({_MOTION}) ({_ABBREVIATION})\b"
    rf"|\b({_ABBREVIATION}) ({_QUANTITY}|fuel)\b"
    rf"|\b({_QUANTITY})$"
)
"""Beside these words, "lat", "long" and "lng" mean lateral, longitudinal, long-term or the fuel."""

_POSITION_PATTERN = re.compile(
    rf"(^|\b({_LOCATION}|pos|position) )({_ABBREVIATION})$|\b({_SYSTEM}) ({_AXIS})$"
    r"|\w{3} (lon|lng)$"
)
_AMBIGUOUS_PATTERN = re.compile(
    rf"\b({_ABBREVIATION})\b|\b({_LOCATION}|pos|position) ({_AXIS}|n)$|\b({_AXIS}) ({_LOCATION})$"
    rf"|\b({_LOCATION})$|\becef z$"
)
_INDEXED_POSITION_PATTERN = re.compile(r"(^|\.)pos(ition)?(\[[01]\]|\.[01])$")
"""An element of a position vector. Any other "position" is usually that of a pedal or a valve."""

_FORMAT_SUFFIX_PATTERN = re.compile(rf"( ({_FORMAT}))+$")


def split_name_words(name: str) -> set[str]:
    """Return the lower-case words of a snake_case, camelCase or plain-text name."""
    return {word.lower() for word in _WORD_PATTERN.findall(name)}


def classify_name(name: str) -> NameClass:
    """Return whether `name` is that of a geographic coordinate, or whether the values must decide.

    >>> [classify_name(name) for name in ("Longitude (deg)", "avg_lat", "LAT_ACCEL")]
    ['position', 'ambiguous', 'sensor']
    """
    words = _normalize_words(name)
    is_sensor = _SENSOR_PATTERN.search(words) is not None
    if _FULL_NAME_PATTERN.search(name.casefold()):
        return "ambiguous" if is_sensor else "position"
    if is_sensor:
        return "sensor"
    if _POSITION_PATTERN.search(words):
        return "position"
    if _AMBIGUOUS_PATTERN.search(words) or _INDEXED_POSITION_PATTERN.search(name.casefold()):
        return "ambiguous"
    return "sensor"


def _normalize_words(name: str) -> str:
    """Return the lower-case words of `name`, without numbers and the unit of measurement.

    >>> _normalize_words("GPSLATDEG"), _normalize_words("loc[0]"), _normalize_words("pos[lat]")
    ('gps lat', 'loc', 'pos lat')
    """
    without_units = _BRACKETS_PATTERN.sub(_remove_unless_axis, name)
    words: list[str] = []
    for word in map(str.lower, _WORD_PATTERN.findall(without_units)):
        match = None if word == "late" else _JOINED_WORDS_PATTERN.fullmatch(word)
        words += filter(None, match.groups()) if match else [word]
    return _FORMAT_SUFFIX_PATTERN.sub("", " ".join(words))


def _remove_unless_axis(brackets: re.Match[str]) -> str:
    content = brackets[0].strip("()[]'\"")
    return f" {content} " if re.fullmatch(f"{_ABBREVIATION}|{_AXIS}", content.lower()) else " "
