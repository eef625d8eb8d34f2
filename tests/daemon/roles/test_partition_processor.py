"""The look-back and the buffering of one partition in a reader."""

import json

import numpy as np

from testing.daemon_inputs import (
    make_partition_processor,
    make_partition_records,
    make_scaled_config,
)
from testing.in_memory_connectors import InMemoryRecord
from testing.synthetic import SyntheticFleet


def test_look_back_that_ends_later_than_that_of_another_topic_is_not_produced_again():
    config = make_scaled_config(selection={"hop": 1})
    records = make_partition_records(SyntheticFleet(unit_count=5, step_count=10, decoy_count=0))
    processor = make_partition_processor(config, start_offsets={"in": 20, "late": 0})
    processor.add_records([*records[:10], InMemoryRecord(records[40].value, 0, topic="late")])
    processor.add_records(records[10:25])
    windows, stats = processor.drain_windows()
    assert stats.record_count == len(windows) == 1 + 5


def test_separately_downsampled_batches_are_drained_as_one_with_the_signals_of_the_last():
    config = make_scaled_config(selection={"hop": 1, "windows": [2]})
    processor = make_partition_processor(config, start_offsets={"in": 0}, max_pending_bytes=0)
    for start, readings in ((0, {"a": 1}), (200, {"a": 2, "b": 3})):
        times = range(start, start + 200)
        rows = [{"unit": "u", "time": time, "target": 0, **readings} for time in times]
        processor.add_records(
            [InMemoryRecord(json.dumps(row).encode(), row["time"]) for row in rows]
        )

    windows, stats = processor.drain_windows()
    assert windows.names == ("a", "b")
    assert stats.downsampled_count == 0
    np.testing.assert_array_equal(windows.values[[0, -1], -1], [[1, np.nan], [2, 3]])
    remaining_windows, _ = processor.drain_windows()
    assert len(remaining_windows) == 0
