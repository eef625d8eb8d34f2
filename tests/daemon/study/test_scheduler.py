"""Starting, stopping and retrying studies."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sigsift.config.loader import load_config
from sigsift.config.schema import Config
from sigsift.daemon.monitoring.metrics import Metrics
from sigsift.daemon.study.retry_policy import INITIAL_RETRY_DELAY_SECONDS
from sigsift.daemon.study.scheduler import StudyScheduler
from sigsift.errors import InputError
from testing.waiting import wait_until


def load_study_config(**sections):
    return load_config(Config, None, {"target.field": "y", **sections})


def run_one_study(scheduler):
    scheduler.start_if_due([], is_idle=True)
    assert scheduler.is_running
    wait_until(lambda: scheduler.collect_result() or not scheduler.is_running)


@pytest.mark.parametrize(
    ("limits", "outcome"), [({"timeout": 0.2}, "timeout"), ({"memory": "20MiB"}, "out_of_memory")]
)
def test_study_that_exceeds_a_limit_is_stopped_and_counted(
    pipeline, get_study_processes, limits, outcome
):
    metrics = Metrics()
    run_one_study(StudyScheduler(load_study_config(study=limits), pipeline, metrics))
    assert metrics.registry.get_sample_value("sigsift_studies_total", {"outcome": outcome}) == 1
    assert get_study_processes() == []


def test_failed_periodic_study_is_retried_before_the_next_interval(pipeline, clock):
    earlier_result = SimpleNamespace(window_count=1)
    studied_pipeline = Mock(wraps=pipeline)
    studied_pipeline.get_stats.return_value = replace(
        pipeline.get_stats(), study_result=earlier_result
    )
    studied_pipeline.is_study_due.return_value = False
    config = load_study_config(study={"timeout": 0.01})
    scheduler = StudyScheduler(config, studied_pipeline, Metrics(), clock)

    clock.now += config.study.interval
    run_one_study(scheduler)
    scheduler.start_if_due([], is_idle=True)
    assert not scheduler.is_running
    clock.now += INITIAL_RETRY_DELAY_SECONDS
    scheduler.start_if_due([], is_idle=True)
    assert scheduler.is_running
    scheduler.close()


def test_daemon_that_requires_a_gpu_and_has_none_does_not_start(pipeline, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    scheduler = StudyScheduler(load_study_config(nfs={"device": "cuda"}), pipeline, Metrics())
    with pytest.raises(InputError, match=r'nfs.device is "cuda", but torch .* cannot use the GPU'):
        scheduler.check_device()


def test_gpu_that_is_present_but_unusable_is_logged_and_counted(pipeline, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("sigsift.daemon.study.scheduler.is_gpu_present", lambda: True)
    metrics = Metrics()
    StudyScheduler(load_study_config(), pipeline, metrics).check_device()
    assert metrics.registry.get_sample_value("sigsift_gpu_unusable") == 1
    assert "cannot use the GPU" in caplog.text
