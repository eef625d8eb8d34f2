"""How an error in the study's process is reported."""

from functools import partial

import pytest

from sigsift.config.schema import StudyConfig
from sigsift.daemon.study.subprocess_runner import StudyFailure, StudySubprocess


def raise_torch_error(error_name, thread_count):
    import torch

    raise getattr(torch, error_name)("the device is full, or gone\nCompile with more flags.")


@pytest.mark.parametrize(
    "error_name", ["OutOfMemoryError", pytest.param("AcceleratorError", marks=pytest.mark.soak)]
)
def test_gpu_error_is_classified_and_its_process_exits(get_study_processes, error_name):
    subprocess = StudySubprocess(partial(raise_torch_error, error_name), StudyConfig())
    expected = StudyFailure("gpu_failed", f"{error_name}: the device is full, or gone")
    assert subprocess.wait_for_result() == expected
    assert get_study_processes() == []
