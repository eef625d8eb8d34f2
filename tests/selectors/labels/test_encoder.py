"""Inferring the kind of target, and limiting its classes."""

import pytest
from numpy.testing import assert_array_equal

from sigsift.connectors.cells import encode_label
from sigsift.selectors.input_mode import FINITE_MODE
from testing.pipelines import build_windows, make_rows, split_randomly


@pytest.mark.parametrize(
    ("targets", "is_number"),
    [
        ([0, 1] * 50, False),
        ([encode_label("ok"), encode_label("worn")] * 50, False),
        ([125] * 50 + list(range(50)), True),
        ([1, 1.5] * 50, True),
    ],
)
def test_target_kind_is_inferred_from_the_labels(targets, is_number):
    builder = build_windows(make_rows(range(100), targets, x=range(100)))["window_builder"]
    assert builder.label_encoder.is_number == is_number


def test_labels_past_the_class_limit_are_ignored_with_a_warning():
    rows = make_rows(range(100), range(100), x=range(100))
    windows = build_windows(rows, mode=FINITE_MODE, target={"kind": "class"})
    assert len(windows["targets"]) == 64
    assert next(windows["window_builder"].get_warnings()).startswith(
        "36 labels were taken as missing"
    )


def test_transient_labels_leave_capacity_for_a_later_real_class():
    labels = [f"made up {row}" for row in range(3000)]
    for row in range(0, 3000, 2):
        labels[row] = "worn" if row > 2000 else "new"
    rows = make_rows(range(3000), list(map(encode_label, labels)), x=range(3000))
    targets = build_windows(rows, hop=1)["targets"]
    assert len(set(targets)) == 24 + 1
    assert (targets == encode_label("worn")).sum() == labels.count("worn") - 32
    assert_array_equal(build_windows(split_randomly(rows, 0), hop=1)["targets"], targets)
