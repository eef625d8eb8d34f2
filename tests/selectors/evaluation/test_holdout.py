from dataclasses import replace

import numpy as np
import pytest

from sigsift.errors import InputError
from sigsift.selectors.evaluation.holdout import HoldoutSplit
from sigsift.selectors.nfs.config import NfsConfig
from tests.selectors.nfs.samples import make_random_windows, make_sample, make_sample_with_cause


def make_grouped_sample(is_positive):
    """Return a sample of two classes, with 40 units of 10 windows."""
    sample = make_sample(make_random_windows(2), is_positive, class_count=2)
    return replace(sample, groups=np.arange(400) // 10)


@pytest.mark.parametrize("seed", range(5))
def test_split_separates_units_and_puts_a_class_of_two_units_on_both_sides(seed):
    sample = make_grouped_sample(is_positive=np.isin(np.arange(400), [33, 34, 251]))
    split = HoldoutSplit.from_sample(sample, seed)
    assert not set(split.training.groups) & set(split.test.groups)
    assert (len(split.training), len(split.test)) == (320, 80)
    assert set(split.training.targets) == set(split.test.targets) == {0, 1}


def test_class_of_one_unit_raises_an_input_error():
    sample = make_grouped_sample(is_positive=np.arange(400) < 10)
    with pytest.raises(InputError, match="each class in at least two"):
        HoldoutSplit.from_sample(sample, seed=0)


def test_test_windows_do_not_affect_the_trained_model():
    sample = make_sample_with_cause("d", steps=2)
    config = NfsConfig(model="tlenet", epochs=5)
    split = HoldoutSplit.from_sample(sample, seed=0)
    corrupt_test = replace(split.test, values=split.test.values * 3, targets=1 - split.test.targets)

    original = split.train_and_score(["d", "a"], config)
    corrupt = replace(split, test=corrupt_test).train_and_score(["d", "a"], config)

    windows = sample.values[..., [3, 0]]
    np.testing.assert_array_equal(
        corrupt.fitted.predictor.predict(windows), original.fitted.predictor.predict(windows)
    )
    assert original.skill > 0.9
    assert corrupt.skill < 0.1
