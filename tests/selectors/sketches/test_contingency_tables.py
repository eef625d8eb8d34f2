import numpy as np

from sigsift.selectors.sketches.contingency_tables import BinnedWindows, PairTables, TargetTables


def make_window(weight=1.0, feature_count=1):
    return BinnedWindows(
        codes=np.zeros((1, feature_count), np.uint8),
        outcomes=np.zeros(1, np.int64),
        weights=np.array([weight]),
        folds=np.zeros(1, np.int64),
    )


def test_counts_stay_exact_beyond_float32_precision():
    tables = TargetTables()
    tables.resize_tables(feature_count=1, outcome_count=1)
    tables.update(make_window(weight=2.0**24))
    tables.update(make_window())
    assert tables.get_joint_counts().sum() == 2**24 + 1


def test_pair_tables_at_capacity_evict_the_least_recently_tracked():
    table_bytes = 18 * 18 * 8
    tables = PairTables(merge_bins=False, max_bytes=2 * table_bytes)
    for pair in ([0, 1], [0, 2], [0, 1], [0, 3]):
        pairs = np.array([pair])
        tables.track_pairs(pairs, tables.get_tables(pairs, lambda: make_window(feature_count=4)))
    assert tables.pairs.tolist() == [[0, 1], [0, 3]]
