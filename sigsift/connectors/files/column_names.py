"""Match column names that differ only in spelling, within a file and between files."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from sigsift.connectors.field_names import normalize_name
from sigsift.connectors.files.source import WarningCallback

_MAX_COMPARED_NAMES = 50
"""Bounds the fuzzy comparison of names, whose cost is quadratic."""


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column called `name`, or else the only one that is another spelling of it.

    >>> find_column("engine rpm", ["Speed", "Engine_RPM"])
    'Engine_RPM'
    """
    if name in columns:
        return name
    matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
    return matches[0] if len(matches) == 1 else None


def unify_spellings(
    names_by_file: Sequence[Collection[str]], warn: WarningCallback
) -> dict[str, str]:
    """Return the renames that give each column the shortest of its spellings in all files.

    Spellings that occur together in one file are different columns, and are not renamed.
    """
    files_by_name: defaultdict[str, set[int]] = defaultdict(set)
    for file_index, names in enumerate(names_by_file):
        for name in names:
            files_by_name[name].add(file_index)
    spelling_groups: defaultdict[str, list[str]] = defaultdict(list)
    for name in files_by_name:
        spelling_groups[normalize_name(name)].append(name)

    renames = {}
    for spellings in spelling_groups.values():
        file_indices = [index for name in spellings for index in files_by_name[name]]
        if len(set(file_indices)) < len(file_indices):
            continue
        shortest, *others = sorted(spellings, key=len)
        for name in others:
            warn(f'Columns "{name}" and "{shortest}" of different files are read as "{shortest}".')
            renames[name] = shortest
            files_by_name[shortest] |= files_by_name.pop(name)

    file_count = len(names_by_file)
    partial_names = {
        name: files for name, files in files_by_name.items() if len(files) < file_count
    }
    _warn_of_similar_names(partial_names, warn)
    return renames


def warn_of_spelling_variants(signal_names: Collection[str], warn: WarningCallback) -> None:
    """Warn of two spellings of one name. In the long format they are known too late to merge."""
    first_spellings: dict[str, str] = {}
    for name in sorted(signal_names):
        first = first_spellings.setdefault(normalize_name(name), name)
        if first != name:
            warn(f'"{first}" and "{name}" are read as two signals. If they are one, rename one.')


def _warn_of_similar_names(files_by_name: dict[str, set[int]], warn: WarningCallback) -> None:
    """Warn of names such as "Speed [mph]" and "Speed [km/h]", whose scales may differ."""
    names = list(files_by_name)[:_MAX_COMPARED_NAMES]
    for index, name in enumerate(names):
        files = files_by_name[name]
        candidates = [
            other for other in names[index + 1 :] if files.isdisjoint(files_by_name[other])
        ]
        for other in get_close_matches(name, candidates, n=1):
            warn(
                f'Columns "{name}" and "{other}" of different files are read as two signals. '
                "If they are one, give them one name."
            )
