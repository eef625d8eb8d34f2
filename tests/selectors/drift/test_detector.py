"""The drift detector alone, on one binary feature whose accuracy changes."""

import numpy as np
import pytest

from sigsift.connectors.cells import hash_unit_id
from sigsift.selectors.drift.detector import DriftDetector
from sigsift.selectors.drift.naive_bayes import NaiveBayes
from sigsift.selectors.online_selector import MAINTENANCE_INTERVAL_WINDOWS
from sigsift.selectors.sketches.contingency_tables import BinnedWindows


def find_drift_window(seed, stages):
    """Return the window to which a drift is dated, or None if none is detected.

    Each stage is (window count, accuracy): how often the feature equals the class.
    """
    rng = np.random.default_rng(seed)
    size = MAINTENANCE_INTERVAL_WINDOWS
    accuracies = np.concatenate([np.full(count, accuracy) for count, accuracy in stages])
    units = np.array([hash_unit_id(window % 20) for window in range(size)], np.uint64)
    detector = DriftDetector()
    detector.model = NaiveBayes(np.array([0]), np.array([[[9.0, 1.0], [1.0, 9.0]]]))
    for end in range(size, len(accuracies) + 1, size):
        classes = rng.integers(0, 2, size)
        is_wrong = rng.random(size) > accuracies[end - size : end]
        codes = np.where(is_wrong, 1 - classes, classes).astype(np.uint8)
        binned = BinnedWindows(codes[:, None], classes, np.ones(size), np.zeros_like(classes))
        detector.update(binned, units, is_ordinal=False)
        drift_age = detector.find_drift_age(units)
        if drift_age is not None:
            return end - drift_age
    return None


def test_skill_loss_is_detected_however_soon_it_follows_a_gain():
    for seed, gain_windows in enumerate(range(1000, 4000, 100)):
        drift_window = find_drift_window(seed, [(8000, 0.8), (gain_windows, 0.92), (6000, 0.7)])
        assert drift_window == pytest.approx(8000 + gain_windows, abs=300)


def test_skill_gain_is_not_a_drift():
    for seed in range(30):
        assert find_drift_window(seed, [(6000, 0.8), (8000, 0.92)]) is None


def test_skill_loss_after_a_long_stationary_period_is_dated_closely():
    for seed in range(10):
        drift_window = find_drift_window(seed, [(28_000, 0.9), (3000, 0.7)])
        assert drift_window == pytest.approx(28_000, abs=150)


def test_one_slight_loss_is_not_a_drift_but_two_are():
    stages = [(12_000, 1.0), (12_000, 0.97), (12_000, 0.945)]
    assert find_drift_window(0, stages[:2]) is None
    assert find_drift_window(0, stages) == pytest.approx(24_000, abs=1000)
