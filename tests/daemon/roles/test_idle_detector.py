"""When the input counts as idle."""

import pytest

from sigsift.daemon.roles.idle_detector import IDLE_TIMEOUT_SECONDS, IdleDetector


def test_idle_start_is_reported_once_and_only_at_zero_lag(clock):
    detector = IdleDetector(clock)
    clock.now += IDLE_TIMEOUT_SECONDS
    results = [detector.detect_idle_start(lag) for lag in (None, 7, 0, 0)]
    assert results == [False, False, True, False]


@pytest.mark.parametrize(("step_seconds", "timeout_seconds"), [(None, 5), (10, 20), (3600, 60)])
def test_timeout_is_two_steps_within_its_limits(clock, step_seconds, timeout_seconds):
    detector = IdleDetector(clock)
    detector.reset(step_seconds)
    clock.now = timeout_seconds - 0.1
    assert not detector.detect_idle_start(lag=0)
    clock.now = timeout_seconds
    assert detector.detect_idle_start(lag=0)
