"""Compiled kernels on a read-only installation, on a full disk, and across an upgrade."""

import os
import subprocess
import sys
from typing import NamedTuple

import pytest

from testing.external_tools import build_sandbox_command, run_tool

INNER_SOURCE = """
from limits import SCALE
from sigsift.selectors.numerics.jit import jit_kernel

@jit_kernel
def inner(x):
    return SCALE * x
"""
UPGRADED_INNER_SOURCE = INNER_SOURCE.replace("SCALE * x", "SCALE + x")
OUTER_SOURCE = """
from inner import inner
from sigsift.selectors.numerics.jit import jit_kernel

@jit_kernel
def outer(x):
    return inner(x) + 1
"""


class KernelRun(NamedTuple):
    result: int
    is_cached: bool


@pytest.fixture
def install_directory(tmp_path):
    """Three modules: a kernel that calls another kernel, which reads a constant."""
    directory = tmp_path / "install"
    directory.mkdir()
    (directory / "limits.py").write_text("SCALE = 2\n")
    (directory / "inner.py").write_text(INNER_SOURCE)
    (directory / "outer.py").write_text(OUTER_SOURCE)
    return directory


def run_outer_kernel(install_directory, cache_directory=None):
    """Call the outer kernel in a sandbox in which only `cache_directory` is writable."""
    writable = {"/cache": cache_directory} if cache_directory else {}
    environment = {"NUMBA_CACHE_DIR": "/cache"} if cache_directory else {}
    sandbox = build_sandbox_command(writable, {"/install": install_directory}, environment)
    script = "from outer import outer; print(outer(10), len(outer.stats.cache_hits))"
    output = run_tool(*sandbox, "--chdir", "/install", sys.executable, "-c", script)
    result, hit_count = output.split()
    return KernelRun(int(result), is_cached=hit_count == "1")


def run_inner_kernel(install_directory, max_file_bytes=None):
    """Call the inner kernel in a process that can write no file larger than `max_file_bytes`."""
    lines = ["import resource", "from inner import inner"]
    if max_file_bytes:
        limits = (max_file_bytes, max_file_bytes)
        lines.append(f"resource.setrlimit(resource.RLIMIT_FSIZE, {limits})")
    lines.append("print(inner(10))")
    command = [sys.executable, "-B", "-c", "\n".join(lines)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(install_directory / "cache")}
    return int(subprocess.check_output(command, cwd=install_directory, env=environment))


def test_kernels_run_without_a_writable_directory(install_directory):
    assert run_outer_kernel(install_directory) == KernelRun(21, is_cached=False)


@pytest.mark.soak
def test_cache_is_used_until_an_imported_constant_or_kernel_changes(install_directory, tmp_path):
    cache_directory = tmp_path / "cache"
    cache_directory.mkdir()
    assert run_outer_kernel(install_directory, cache_directory) == KernelRun(21, is_cached=False)
    assert run_outer_kernel(install_directory, cache_directory) == KernelRun(21, is_cached=True)
    (install_directory / "limits.py").write_text("SCALE = 3\n")
    assert run_outer_kernel(install_directory, cache_directory) == KernelRun(31, is_cached=False)
    (install_directory / "inner.py").write_text(UPGRADED_INNER_SOURCE)
    assert run_outer_kernel(install_directory, cache_directory) == KernelRun(14, is_cached=False)


def test_upgrade_on_a_full_disk_runs_the_new_code_then_and_at_the_next_start(install_directory):
    assert run_inner_kernel(install_directory) == 20
    [index_file] = install_directory.rglob("*.nbi")
    [code_file] = install_directory.rglob("*.nbc")
    bytes_for_index_only = (index_file.stat().st_size + code_file.stat().st_size) // 2
    (install_directory / "inner.py").write_text(UPGRADED_INNER_SOURCE)
    assert run_inner_kernel(install_directory, max_file_bytes=bytes_for_index_only) == 12
    assert run_inner_kernel(install_directory) == 12


def test_truncated_cache_index_is_rewritten(install_directory):
    run_inner_kernel(install_directory)
    [index_file] = install_directory.rglob("*.nbi")
    index_file.write_bytes(b"")
    assert run_inner_kernel(install_directory) == 20
    assert index_file.read_bytes()
