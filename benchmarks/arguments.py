"""Choose from the command line which of a module's benchmarks to run."""

import argparse
from collections.abc import Collection


def parse_arguments(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """Parse the command line. The result's `names` are the requested benchmarks, by default all."""
    choices = ", ".join(names)
    parser.add_argument("names", nargs="*", default=list(names), help=f"default: {choices}")
    arguments = parser.parse_args()
    # Before Python 3.12, argparse rejects a list as the default of an argument with `choices`.
    for name in arguments.names:
        if name not in names:
            parser.error(f"Unknown benchmark {name!r}. Choose from: {choices}.")
    return arguments
