"""Studies with the options that follow each kind of failure."""

from dataclasses import replace

import numpy as np
import pytest

from sigsift.daemon.study.retry_policy import get_next_options
from sigsift.errors import SigsiftError
from sigsift.selectors.config import StudyOptions
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.pipeline import run_study
from sigsift.selectors.study.runner import apply_study_options
from testing.synthetic import FIRST_CAUSES, resolve_copies

QUICK_NFS_CONFIG = NfsConfig(steps=10, members=1)


def run_with_options(pipeline, options, nfs_config=QUICK_NFS_CONFIG, **input_changes):
    study_input = pipeline.create_study_input(options=options)
    return run_study(replace(study_input, nfs_config=nfs_config, **input_changes), thread_count=1)


def test_study_after_a_gpu_failure_uses_the_cpu_and_the_next_uses_the_gpu_again(pipeline):
    options = get_next_options(StudyOptions(), "gpu_failed")
    result = run_with_options(pipeline, options, replace(QUICK_NFS_CONFIG, device="cuda"))
    assert result.device == "cpu"
    assert get_next_options(options, "done") == StudyOptions()


def test_study_after_a_nan_loss_discards_the_stored_weights(pipeline):
    nfs_state = run_with_options(pipeline, StudyOptions()).nfs_state
    nfs_state["weights"]["output"][:] = np.nan
    with pytest.raises(SigsiftError, match="NaN"):
        run_with_options(pipeline, StudyOptions(), nfs_state=nfs_state)
    retry_options = get_next_options(StudyOptions(), "failed")
    assert run_with_options(pipeline, retry_options, nfs_state=nfs_state).nfs_ranking


def test_study_after_a_timeout_takes_half_the_sample_and_still_finds_the_cause(pipeline):
    options = get_next_options(StudyOptions(), "timeout")
    options = get_next_options(options, "done")
    result = run_with_options(pipeline, options)
    assert result.validation.windows == len(pipeline.create_study_input().sample) // 2
    assert resolve_copies(result.signals) == sorted(FIRST_CAUSES)


@pytest.mark.parametrize(
    ("has_gpu", "configured_steps", "expected_steps"),
    [(False, None, 450), (True, None, 750), (True, 10, 5)],
)
def test_half_size_study_has_half_the_steps_for_its_device(
    has_gpu, configured_steps, expected_steps, monkeypatch
):
    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    nfs_config = NfsConfig(steps=configured_steps)
    assert apply_study_options(nfs_config, StudyOptions(size_fraction=0.5)).steps == expected_steps
