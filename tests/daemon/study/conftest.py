"""Fixtures for the tests of studies."""

import psutil
import pytest

from testing.pipelines import run_pipeline
from testing.synthetic import SyntheticFleet


@pytest.fixture(scope="package")
def pipeline():
    """A pipeline with enough windows for a study. Tests must not change it."""
    rows = SyntheticFleet(step_count=150, decoy_count=0).generate_rows()
    return run_pipeline(rows, method="cmim")


@pytest.fixture
def get_study_processes():
    """A function that returns the study subprocesses of this process."""

    def get_processes():
        children = psutil.Process().children()
        return [child for child in children if "spawn_main" in " ".join(child.cmdline())]

    return get_processes
