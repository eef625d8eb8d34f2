"""Validation of the `[nfs]` section."""

import subprocess
import sys

import pytest

from sigsift.selectors.nfs.config import NfsConfig


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("device", "tpu"),
        ("preset", "fast"),
        ("model", "gru"),
        ("seed", -1),
        ("members", 0),
        ("steps", 0),
        ("epochs", 0),
    ],
)
def test_invalid_value_raises_an_error_with_the_key_and_value(key, value):
    with pytest.raises(ValueError, match=f"{key} .*{value}"):
        NfsConfig(**{key: value})


def test_importing_the_config_does_not_import_torch():
    code = "import sys, sigsift.selectors.nfs.config; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
