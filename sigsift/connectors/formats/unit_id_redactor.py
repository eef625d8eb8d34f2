"""Replace the unit ids in field names, because names are stored, published and logged.

A name can hold the id of a unit that has not sent a row yet, or never will. So names are compared
with the formats of the fleet's ids, such as "van" and a number, and not only with the ids.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product

from sigsift.batches import StateDict
from sigsift.connectors.cells import Cell, hash_unit_id, parse_unit_id
from sigsift.limits import MAX_NAME_LENGTH

OWN_UNIT_PLACEHOLDER = "{unit}"
OTHER_UNIT_PLACEHOLDER = "{other_unit}"

UNIT_ID_WARNING = "Some field names hold unit ids, and are not read under those names."

MAX_OBSERVED_IDS = 4096
"""Distinct ids whose format is learned. It bounds time and memory; a fleet has few formats."""

_MIN_SERIAL_LENGTH = 6
"""Shorter numbers and codes are common in ordinary names: cylinder_1, spn_1761, O2S1."""

_MIN_OPAQUE_LENGTH = 10
"""From this length, only the length and separators of a code are compared, as for a VIN."""

_VIN_LENGTH = 17
"""Some VINs are only letters followed by digits, and must still match the others."""

_MIN_PREFIX_LETTERS = 3
"""With fewer letters, an id such as "v1" or "s12" is also a usual signal name."""

_MAX_ID_TOKENS = 32
"""The most runs of letters or digits in one id: a UUID has up to 32. It bounds the search."""

_NAME_CACHE_SIZE = 1024
"""Names whose candidate ids are cached. A name with a unit id is searched again in every row."""

_TOKEN_PATTERN = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_KEY_PATTERN = re.compile(r"[^.]+")
_DIGITS_PATTERN = re.compile(r"\d+")
_WORD_AND_NUMBER_PATTERN = re.compile(r"\D+\d+")
_LETTER_PATTERN = re.compile(r"[^\W\d_]")
_ALPHANUMERIC_PATTERN = re.compile(r"[^\W_]")


class UnitIdRedactor:
    """Learns the id formats of one input. Only earlier rows count, so batching changes nothing.

    >>> redactor = UnitIdRedactor()
    >>> redactor.observe_units(["van1", "7"], first_row_number=0)
    >>> [redactor.redact_name(name, 0) for name in ("nearby.van1.rssi", "van20_gap", "cylinder_7")]
    ['nearby.{unit}.rssi', '{other_unit}_gap', 'cylinder_7']
    """

    def __init__(self) -> None:
        self._first_rows: dict[int, int] = {}
        """By the hash of each format, the first row that had an id in it."""
        self._observed_ids: set[int] = set()
        """The hashes of the ids whose formats are known."""
        self._units: Sequence[Cell] = ()
        self._first_row_number = 0
        self.has_redacted = False

    def observe_units(self, units: Sequence[Cell], first_row_number: int) -> None:
        """Learn from the unit of each row of a batch, before its names are redacted."""
        self._units = units
        self._first_row_number = first_row_number
        if len(self._observed_ids) >= MAX_OBSERVED_IDS:
            return
        row = 0
        for cell in dict.fromkeys(units):
            if cell is None or hash_unit_id(cell) in self._observed_ids:
                continue
            if len(self._observed_ids) < MAX_OBSERVED_IDS:
                row = units.index(cell, row)
                self._observed_ids.add(hash_unit_id(cell))
                self._learn_formats(cell, first_row_number + row)

    def redact_name(self, name: str, row_number: int) -> str:
        """Return `name` with a placeholder for each unit id. The row must be in the last batch."""
        if not self._units or len(name) > MAX_NAME_LENGTH:
            return name
        own_id = parse_unit_id(self._units[row_number - self._first_row_number]) or ""
        return self._replace_ids(name, row_number, own_id.casefold())

    def redact_columns(self, names: Iterable[str]) -> dict[str, str]:
        """Return a unique new name for each of a table's columns whose name holds a unit id."""
        last_row_number = self._first_row_number + len(self._units)
        renames: dict[str, str] = {}
        for name in names:
            redacted = self._replace_ids(name, last_row_number, own_id="")
            if redacted != name:
                renames[name] = f"{redacted} ({len(renames) + 1})"
        return renames

    def state_dict(self) -> StateDict:
        """Return the hashes of the ids and of their formats."""
        return {
            "formats": sorted(self._first_rows.items()),
            "observed_ids": sorted(self._observed_ids),
            "has_redacted": self.has_redacted,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self._first_rows = dict(state["formats"])
        self._observed_ids = set(state["observed_ids"])
        self.has_redacted = state["has_redacted"]

    def _learn_formats(self, cell: Cell, row_number: int) -> None:
        unit_id = parse_unit_id(cell) or ""
        for format_hash in _hash_formats(unit_id, is_whole_key=True):
            self._first_rows.setdefault(format_hash, row_number)

    def _replace_ids(self, name: str, row_number: int, own_id: str) -> str:
        parts = []
        copied_end = 0
        for start, end, format_hashes in _find_candidates(name):
            if start < copied_end:
                continue
            first_rows = (self._first_rows.get(key, row_number + 1) for key in format_hashes)
            if name[start:end].casefold() == own_id:
                parts += [name[copied_end:start], OWN_UNIT_PLACEHOLDER]
            elif any(first_row <= row_number for first_row in first_rows):
                parts += [name[copied_end:start], OTHER_UNIT_PLACEHOLDER]
            else:
                continue
            copied_end = end
            self.has_redacted = True
        return "".join([*parts, name[copied_end:]])


@lru_cache(maxsize=_NAME_CACHE_SIZE)
def _find_candidates(name: str) -> list[tuple[int, int, list[int]]]:
    """Return the start, end and formats of each part of `name` that may be an id, longest first.

    A key of a nested object is a candidate even without a format: it can be the row's own id.
    """
    keys = {key.span() for key in _KEY_PATTERN.finditer(name) if "." in name and len(key[0]) > 1}
    spans = {*keys, *_iter_token_spans(name)}
    candidates = []
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        is_whole_key = (start, end) in keys
        format_hashes = _hash_formats(name[start:end], is_whole_key)
        if format_hashes or is_whole_key:
            candidates.append((start, end, format_hashes))
    return candidates


def _iter_token_spans(name: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of consecutive tokens. A token is a word or a run of digits."""
    tokens = [token.span() for token in _TOKEN_PATTERN.finditer(name)]
    for index, (start, _) in enumerate(tokens):
        ends = [end for _, end in tokens[index : index + _MAX_ID_TOKENS]]
        yield from product([start], ends)


def _hash_formats(text: str, is_whole_key: bool) -> list[int]:
    """Return the hash of each format of `text`. A format can be a whole id, so it is not stored."""
    return [hash_unit_id(f"format {form}") for form in _iter_formats(text.casefold(), is_whole_key)]


def _iter_formats(text: str, is_whole_key: bool) -> Iterator[str]:
    """Yield what `text` has in common with other ids of its kind, unless it is too ordinary.

    >>> [list(_iter_formats(text, True)) for text in ("van12", "731204", "ab12cde", "bob", "v1")]
    [['van#'], ['73####'], ['ab#cde', 'aa00aaa'], ['bob'], []]
    """
    digit_count = sum(map(str.isdigit, text))
    letter_count = len(_LETTER_PATTERN.findall(text))
    length = digit_count + letter_count
    if not digit_count:
        # A word is an id only as a key: the unit "pump" must not match the signal "pump_speed".
        if is_whole_key and letter_count >= _MIN_PREFIX_LETTERS:
            yield text
        return
    if not letter_count:
        if length >= _MIN_OPAQUE_LENGTH:
            yield _ALPHANUMERIC_PATTERN.sub("x", text)
        elif length >= _MIN_SERIAL_LENGTH:
            yield text[:2] + re.sub(r"\d", "#", text[2:])
        return
    if letter_count >= _MIN_PREFIX_LETTERS:
        yield _DIGITS_PATTERN.sub("#", text)
    elif digit_count >= _MIN_PREFIX_LETTERS:
        yield re.sub(r"\d", "#", text)
    # A code is rich in digits, and is not just a word followed by a number.
    is_word_and_number = _WORD_AND_NUMBER_PATTERN.fullmatch(text) and length < _VIN_LENGTH
    is_code = 4 * digit_count >= length and not is_word_and_number
    if is_code and length >= _MIN_OPAQUE_LENGTH:
        yield _ALPHANUMERIC_PATTERN.sub("x", text)
    elif is_code and length >= _MIN_SERIAL_LENGTH:
        yield re.sub(r"\d", "0", _LETTER_PATTERN.sub("a", text))
