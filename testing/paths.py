"""Locations of the checkout, the public data and the installed command."""

import os
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[1]

DATA_DIRECTORY = Path(os.environ.get("SIGSIFT_TEST_DATA", REPOSITORY_ROOT.parent / "shared"))
"""The public data sets and the yardstick's scorer, which are not in this repository."""

SIGSIFT_COMMAND = Path(sys.executable).with_name("sigsift")
"""The `sigsift` executable of the running interpreter's environment."""
