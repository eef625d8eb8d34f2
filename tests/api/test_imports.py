"""Test, in a new process, the side effects of importing and calling sigsift."""

import pkgutil
import subprocess
import sys

import pytest

import sigsift

LAZY_IMPORT_SCRIPT = """
import sys, sigsift
assert set(sigsift.__all__) <= set(dir(sigsift))
assert not {"numpy", "pydantic", "typer"} & set(sys.modules)

from sigsift.cli.main import app
for command in ([], ["select"]):
    app([*command, "--help"], standalone_mode=False)
assert not {"torch", "numba", "numpy", "polars", "kafka"} & set(sys.modules)

sigsift.subscribe
assert not {"torch", "numba"} & set(sys.modules)
"""

SIDE_EFFECT_SCRIPT = """
import logging, os, signal, sys
import numpy as np, polars as pl, sigsift

def get_process_state():
    root = logging.getLogger()
    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
    rng_state = np.random.get_state()[1].tolist()
    return root.level, list(root.handlers), list(handlers), np.geterr(), rng_state, sys.stdout

sys.modules["pandas"] = sys.modules["pyarrow"] = None
before = get_process_state()
x = np.random.default_rng(0).standard_normal((2, 500))
frame = pl.DataFrame({"rpm": x[0], "radio": x[1], "hot": x[0] > x[1] / 2})
assert sigsift.select(frame, target="hot", method="mrmr", k=1).names == ["rpm"]
sigsift.SelectSignals().learn_many(frame.drop("hot"), frame["hot"])
assert "torch" not in sys.modules
assert get_process_state() == before
assert not {"OMP_WAIT_POLICY", "OPENBLAS_NUM_THREADS"} & set(os.environ)
"""

NO_PYARROW_SCRIPT = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, sigsift
gears = ["park", "drive", None, "reverse"] * 50
frame = pd.DataFrame({"a": gears, "b": pd.Categorical(gears), "c": pd.array([1, None] * 100)})
selection = sigsift.select(frame)
assert len(selection.signals) + len(selection.dropped) == 3
"""


def run_script(code, monkeypatch):
    """Return the script's output. FORCE_COLOR makes any progress bar show on standard error."""
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("OMP_WAIT_POLICY")
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_import_and_help_load_no_slow_dependency(monkeypatch):
    assert "--target" in run_script(LAZY_IMPORT_SCRIPT, monkeypatch)


def test_calls_need_no_pandas_load_no_torch_and_leave_process_state_unchanged(monkeypatch):
    assert run_script(SIDE_EFFECT_SCRIPT, monkeypatch) == ""


@pytest.mark.soak
def test_pandas_needs_no_pyarrow(monkeypatch):
    assert run_script(NO_PYARROW_SCRIPT, monkeypatch) == ""


def test_every_public_name_resolves_and_no_submodule_shadows_one():
    assert [getattr(sigsift, name).__name__ for name in sigsift.__all__] == sigsift.__all__
    modules = {module.name for module in pkgutil.iter_modules(sigsift.__path__)}
    assert modules.isdisjoint(sigsift.__all__)
    with pytest.raises(AttributeError, match="no attribute 'selekt'"):
        _ = sigsift.selekt
