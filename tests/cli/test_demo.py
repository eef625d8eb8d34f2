"""Test `sigsift demo` as a process."""

import re

from sigsift.cli.fleet_simulator import SIGNALS_BY_FAULT_CAUSE


def test_demo_selects_the_signals_of_each_cause(run_sigsift):
    result = run_sigsift("demo", SIGSIFT_NFS__STEPS="20", SIGSIFT_NFS__MEMBERS="1")
    assert (result.returncode, result.stderr) == (0, "")
    phases = result.stdout.split("Faults now come from")[1:]
    for output, expected_signals in zip(phases, SIGNALS_BY_FAULT_CAUSE.values(), strict=True):
        selected = re.findall(r"^ *\d+ +(\w+)", output, re.MULTILINE)
        assert {name.removesuffix("_f") for name in selected} >= set(expected_signals)
    assert "-oil_pressure" in phases[1]
