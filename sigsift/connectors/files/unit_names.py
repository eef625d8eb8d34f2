"""Derive unit ids from file names, for files that have no unit column."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path


def derive_unit_names(paths: Sequence[Path]) -> list[str]:
    """Return each file's stem, with as much of its directory or extension as makes it unique.

    >>> derive_unit_names([Path("a/trip.csv"), Path("b/trip.csv.gz"), Path("b/idle.parquet")])
    ['a/trip', 'b/trip', 'idle']
    """
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    directories = [path.parent.resolve() for path in paths]
    directories_by_stem: defaultdict[str, list[Path]] = defaultdict(list)
    for directory, stem in zip(directories, stems, strict=True):
        directories_by_stem[stem].append(directory)
    common_roots = {stem: os.path.commonpath(group) for stem, group in directories_by_stem.items()}
    names = [
        directory.relative_to(common_roots[stem]) / stem
        for directory, stem in zip(directories, stems, strict=True)
    ]
    name_counts = Counter(names)
    return [
        (name if name_counts[name] == 1 else name.with_name(path.name)).as_posix()
        for path, name in zip(paths, names, strict=True)
    ]
