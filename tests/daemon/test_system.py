"""The CPU count inside a container."""

import os
import sys

import pytest

from testing.external_tools import require_tool, run_tool


@pytest.mark.skipif(os.cpu_count() < 2, reason="one CPU is within any quota")
def test_cpu_count_is_limited_by_the_cgroup_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    sandbox = [require_tool("bwrap"), "--dev-bind", "/", "/"]
    sandbox += ["--ro-bind", tmp_path, "/sys/fs/cgroup"]
    program = "from sigsift.daemon.system import get_cpu_count; print(get_cpu_count())"
    assert run_tool(*sandbox, sys.executable, "-c", program).strip() == "1"
