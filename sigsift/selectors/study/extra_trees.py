"""Cross-validates extra-trees (Geurts, Ernst and Wehenkel, 2006) without storing a tree.

Each tree holds out two of the five folds, and routes their windows to its leaves while it grows.
A node draws a threshold for every feature, and scores 16 features at a time with SIMD. Forward
selection fits hundreds of forests, for which scikit-learn's implementation is too slow.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from sigsift.batches import Floats, Ints, Mask, Values
from sigsift.selectors.numerics.arrays import indices_to_mask
from sigsift.selectors.numerics.jit import jit_kernel
from sigsift.selectors.numerics.simd import (
    LANE_COUNT,
    Float32x16,
    load_lanes,
    max_lanes,
    min_lanes,
    store_lanes,
    to_lane_blocks,
    where,
)
from sigsift.selectors.sketches.folds import FOLD_COUNT

LEAF_WINDOWS_RANGE = (2, 10)
"""The bounds on a leaf's minimum size. Smaller leaves fit more detail, and cost more nodes."""
WINDOWS_PER_LEAF_WINDOW = 60
"""Within those bounds, leaves shrink with the sample, so that a tree can have about 30 of them."""
FEATURE_SHARE = 0.3
"""The probability that a feature competes at a node: about the third that is usual in forests."""
HELD_OUT_FOLD_MASKS = np.array(
    [indices_to_mask(FOLD_COUNT, pair) for pair in combinations(range(FOLD_COUNT), 2)]
)
"""(trees, folds): the folds that each tree of a round holds out. Every pair occurs once."""

# A node needs two random numbers for each feature. It reads them as two runs of a table that is
# drawn once a forest, at offsets from the linear congruential generator (LCG) of C's `rand`.
LCG_MULTIPLIER = 1_103_515_245
LCG_INCREMENT = 12_345
LCG_STATE_MASK = 2**31 - 1
TREE_SEED_STRIDE = 7919
"""A prime that separates the initial states of consecutive trees."""
OFFSET_COUNT = 2**13
"""Two offsets of 13 bits fit in a state, without the 5 low bits, which have short periods."""
THRESHOLD_OFFSET_SHIFT = 18
LOTTERY_OFFSET_SHIFT = 5

RowIndices = NDArray[np.uint32]


def get_min_leaf_windows(window_count: int) -> int:
    """Return the fewest training windows in a leaf, for a sample of `window_count` windows."""
    return int(np.clip(window_count // WINDOWS_PER_LEAF_WINDOW, *LEAF_WINDOWS_RANGE))


def predict_held_out(
    features: Values, targets: Floats, class_count: int, folds: Ints, round_count: int, seed: int
) -> Floats:
    """Return held-out probabilities, (windows, classes), or numbers, (windows, 1).

    `features` is (windows, features) with no NaN, and `class_count` is 0 for a numeric target.
    A round is ten trees, four of which hold out any given fold.
    """
    blocks = to_lane_blocks(features)
    window_count = len(features)
    # A window adds an amount to one output: 1 to its class, or its target to the only output.
    if class_count:
        outputs = targets.astype(np.int64)
        amounts = np.ones(window_count, np.float32)
    else:
        outputs = np.zeros(window_count, np.int64)
        amounts = targets.astype(np.float32)
    random_count = OFFSET_COUNT + len(blocks) * LANE_COUNT
    random_table = np.random.default_rng(seed).random(random_count, np.float32)
    min_leaf_windows = get_min_leaf_windows(window_count)
    predictions = np.zeros((window_count, max(class_count, 1)))
    for tree, is_held_out in enumerate(np.tile(HELD_OUT_FOLD_MASKS, (round_count, 1))):
        _grow_tree(
            blocks,
            outputs,
            amounts,
            is_held_out[folds],
            random_table,
            tree,
            min_leaf_windows,
            predictions,
        )
    return predictions / (round_count * HELD_OUT_FOLD_MASKS[:, 0].sum())


@jit_kernel
def _grow_tree(
    blocks: Values,
    outputs: Ints,
    amounts: Values,
    is_held_out: Mask,
    random_table: Values,
    tree_index: int,
    min_leaf_windows: int,
    predictions: Floats,
) -> None:
    """Grow one tree depth-first, and add its leaf means to the held-out rows of `predictions`.

    `blocks` holds the features as (blocks, windows, `LANE_COUNT`). A node is a range of the
    training rows and a range of the test rows, which are both partitioned in place.
    """
    all_train_rows = np.flatnonzero(~is_held_out).astype(np.uint32)
    all_test_rows = np.flatnonzero(is_held_out).astype(np.uint32)
    output_count = predictions.shape[1]
    totals = np.empty(output_count, np.float32)
    ends = np.empty(output_count, np.int64)
    left_totals = np.empty((output_count, LANE_COUNT), np.float32)
    scratch_rows = np.empty(len(outputs), np.uint32)
    thresholds = np.empty(len(blocks) * LANE_COUNT, np.float32)
    priorities = np.empty(len(blocks) * LANE_COUNT, np.float32)

    lcg_state = tree_index * TREE_SEED_STRIDE + 1
    nodes = [(0, len(all_train_rows), 0, len(all_test_rows))]
    while nodes:
        train_start, train_end, test_start, test_end = nodes.pop()
        rows = all_train_rows[train_start:train_end]
        test_rows = all_test_rows[test_start:test_end]
        if len(test_rows) == 0 or len(rows) == 0:
            continue
        if output_count > 1:
            _sort_by_output(rows, outputs, ends, scratch_rows)
        is_pure = _sum_outputs(rows, outputs, amounts, totals, ends)

        # 1. Find the feature to split on, if there is one.
        feature = -1
        if len(rows) >= 2 * min_leaf_windows and len(blocks) and not is_pure:
            lcg_state = (lcg_state * LCG_MULTIPLIER + LCG_INCREMENT) & LCG_STATE_MASK
            threshold_offset = lcg_state >> THRESHOLD_OFFSET_SHIFT
            lottery_offset = (lcg_state >> LOTTERY_OFFSET_SHIFT) & (OFFSET_COUNT - 1)
            for block in range(len(blocks)):
                first = block * LANE_COUNT
                fractions = load_lanes(random_table, (first + threshold_offset,))
                drawn = _draw_thresholds(blocks, block, rows, fractions)
                scores, smaller_sizes = _score_thresholds(
                    blocks, block, drawn, rows, amounts, totals, ends, left_totals
                )
                lottery = load_lanes(random_table, (first + lottery_offset,))
                store_lanes(thresholds, (first,), drawn)
                is_too_small = smaller_sizes < min_leaf_windows
                store_lanes(priorities, (first,), _get_priorities(scores, is_too_small, lottery))
            best_feature = int(priorities.argmax())
            if priorities[best_feature] > -np.inf:
                feature = best_feature

        # 2. With none, the node is a leaf.
        if feature < 0:
            for output in range(output_count):
                if totals[output]:
                    for row in test_rows:
                        predictions[row, output] += totals[output] / len(rows)
            continue

        # 3. Otherwise split it.
        threshold = thresholds[feature]
        train_middle = train_start + _partition_rows(rows, blocks, feature, threshold)
        test_middle = test_start + _partition_rows(test_rows, blocks, feature, threshold)
        nodes.append((train_start, train_middle, test_start, test_middle))
        nodes.append((train_middle, train_end, test_middle, test_end))


@jit_kernel
def _sort_by_output(rows: RowIndices, outputs: Ints, ends: Ints, scratch_rows: RowIndices) -> None:
    """Sort `rows` in place with a counting sort. `ends` and `scratch_rows` are overwritten."""
    ends[:] = 0
    for index, row in enumerate(rows):
        scratch_rows[index] = row
        ends[outputs[row]] += 1
    for output in range(1, len(ends)):
        ends[output] += ends[output - 1]
    for row in scratch_rows[: len(rows)]:
        ends[outputs[row]] -= 1
        rows[ends[outputs[row]]] = row


@jit_kernel
def _sum_outputs(
    rows: RowIndices, outputs: Ints, amounts: Values, totals: Values, ends: Ints
) -> bool:
    """Write each output's total and end index in the sorted `rows`.

    Returns whether all rows have the same target.
    """
    is_pure = outputs[rows[0]] == outputs[rows[-1]]
    end = 0
    for output in range(len(totals)):
        total = np.float32(0)
        while end < len(rows) and outputs[rows[end]] == output:
            total += amounts[rows[end]]
            is_pure &= amounts[rows[end]] == amounts[rows[0]]
            end += 1
        totals[output] = total
        ends[output] = end
    return is_pure


@jit_kernel
def _draw_thresholds(
    blocks: Values, block: int, rows: RowIndices, fractions: Float32x16
) -> Float32x16:
    """Return a threshold for each feature of `block`, at a fraction of its range in `rows`."""
    low = np.inf
    high = -np.inf
    for row in rows:
        values = load_lanes(blocks, (block, row, 0))
        low = min_lanes(low, values)
        high = max_lanes(high, values)
    return low + fractions * (high - low)


@jit_kernel
def _score_thresholds(
    blocks: Values,
    block: int,
    thresholds: Float32x16,
    rows: RowIndices,
    amounts: Values,
    totals: Values,
    ends: Ints,
    left_totals: Values,
) -> tuple[Float32x16, Float32x16]:
    """Return each split's reduction in squared error, up to a factor, and its smaller side's size.

    For classes, the squared error is the Gini impurity. `left_totals` is overwritten.
    """
    row_count = np.float32(len(rows))
    left_count = 0.0
    start = 0
    for output in range(len(ends)):
        left_total = 0.0
        for row in rows[start : ends[output]]:
            goes_left = load_lanes(blocks, (block, row, 0)) <= thresholds  # 1 or 0 in each lane
            left_count = left_count + goes_left
            left_total = left_total + goes_left * amounts[row]
        store_lanes(left_totals, (output, 0), left_total)
        start = ends[output]

    score = 0.0
    for output in range(len(ends)):
        expected_total = left_count * (totals[output] / row_count)
        excess = load_lanes(left_totals, (output, 0)) - expected_total
        score += excess * excess
    right_count = row_count - left_count
    return score / (left_count * right_count), min_lanes(left_count, right_count)


@jit_kernel
def _get_priorities(
    scores: Float32x16, is_too_small: Float32x16, lottery: Float32x16
) -> Float32x16:
    """Return priorities whose maximum is the split to make, or -inf for an invalid split.

    Features with a `lottery` number below `FEATURE_SHARE` compete by score. The others get a
    negative priority, so if no competitor is valid, the lowest number wins.
    """
    priorities = where(lottery < FEATURE_SHARE, scores, 0 - lottery)
    return where(is_too_small, -np.inf, priorities)


@jit_kernel
def _partition_rows(rows: RowIndices, blocks: Values, feature: int, threshold: float) -> int:
    """Move the rows at or below `threshold` to the front, without a branch, and count them."""
    column = blocks[feature // LANE_COUNT, :, feature % LANE_COUNT]
    left_count = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[index] = rows[left_count]
        rows[left_count] = row
        left_count += int(column[row] <= threshold)
    return left_count
