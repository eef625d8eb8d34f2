import numpy as np
import pytest

from sigsift.selectors.input_mode import STREAM_MODE
from testing.pipelines import get_sketch, make_rows, run_pipeline, split_randomly

SIGNAL_COUNT = 4


def fill_reservoir(targets, **settings):
    """Return a reservoir of 1 MiB that has been offered one window for each target."""
    row_count = len(targets)
    signals = {
        f"s{seed}": np.random.default_rng(seed).random(row_count) for seed in range(SIGNAL_COUNT)
    }
    batches = split_randomly(make_rows(range(row_count), targets, **signals), 0)
    pipeline = run_pipeline(batches, memory_caps={"reservoir_bytes": "1MiB"}, hop=1, **settings)
    return get_sketch(pipeline).reservoir


def test_input_sorted_by_class_gives_equal_classes_within_the_memory_cap():
    reservoir = fill_reservoir(np.repeat(range(21), 500))
    class_sizes = np.bincount(reservoir.entries["stratum"])
    assert len(class_sizes) == 21
    assert class_sizes.min() == class_sizes.max()
    assert 0.95 < len(reservoir) * reservoir.get_window_bytes(SIGNAL_COUNT) / 2**20 <= 1


def test_rare_class_is_kept_whole_and_weights_sum_to_the_class_totals():
    reservoir = fill_reservoir(np.arange(20_000) % 500 == 7)
    classes = reservoir.entries["stratum"]
    assert (classes == 1).sum() == 40
    assert np.bincount(classes, reservoir.compute_weights()) == pytest.approx([19_960, 40])


def test_finite_input_is_sampled_uniformly_over_time():
    indices = fill_reservoir(np.arange(20_000) + 0.5).entries["index"]
    assert np.mean(indices < 10_000) == pytest.approx(0.5, abs=0.04)


def test_half_of_a_streams_sample_is_from_the_last_half_life():
    targets = np.random.default_rng(0).random(40_960)
    reservoir = fill_reservoir(targets, mode=STREAM_MODE, half_life=8192)
    ages = len(targets) - 1 - reservoir.entries["index"]
    assert np.mean(ages < 8192) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("positive_interval", "expected_weight"),
    [(1000, 20_000), (3, pytest.approx(4096 / np.log(2), rel=0.1))],
)
def test_decay_pauses_only_while_a_class_is_rare(positive_interval, expected_weight):
    steps = np.arange(20_000)
    is_positive = (steps % positive_interval == 0) | (steps < 20)
    reservoir = fill_reservoir(is_positive, mode=STREAM_MODE, half_life=4096)
    assert reservoir.totals.sum() == expected_weight
