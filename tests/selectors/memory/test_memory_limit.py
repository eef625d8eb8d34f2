"""How `memory_limit` is divided, and how each component stays within its part."""

import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pydantic import ValidationError

from sigsift.errors import InputError
from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.memory.budget import MemoryBudget
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.sketches.contingency_tables import PairTables
from testing.pipelines import (
    count_array_bytes,
    get_drop_reasons,
    get_sketch,
    make_config,
    make_rows,
    run_pipeline,
)

INFERRED = {}
NUMERIC = {"kind": "number"}
COVERAGE = {"field": None}
HEALTH = {"field": None, "kind": "health"}


def make_random_rows(row_count, signal_count, targets=None, unit_count=40):
    values = np.random.default_rng(0).random((signal_count, row_count))
    columns = {f"s{index:04}": column for index, column in enumerate(values)}
    units = [f"v{row % unit_count}" for row in range(row_count)]
    return make_rows(np.arange(row_count) // unit_count, targets, units, **columns)


def restore_with_config(pipeline, **settings):
    """Return a new pipeline with these settings and a copy of the state of `pipeline`."""
    restored = SelectionPipeline.for_stream(make_config(**settings))
    restored.load_state_dict(deepcopy(pipeline.state_dict()))
    return restored


@pytest.mark.parametrize("target", [INFERRED, NUMERIC, COVERAGE, HEALTH])
@pytest.mark.parametrize("limit", ["640MiB", "1GiB", "4GiB", "64GiB"])
def test_components_fit_the_limit_at_every_accepted_signal_count(target, limit):
    config = make_config(target, memory_limit=limit)
    budget = MemoryBudget(config)
    max_signal_count = budget.get_max_signal_count(class_count=1)
    for signal_count in np.linspace(1, max_signal_count, 20).astype(int).tolist():
        assert sum(budget.get_bytes_by_component(signal_count).values()) <= config.memory_limit


@pytest.mark.parametrize("target", [INFERRED, NUMERIC, COVERAGE])
def test_default_limit_holds_two_thousand_signals(target):
    assert MemoryBudget(make_config(target)).can_hold(signal_count=2000, class_count=8)


def test_limit_below_the_minimum_is_an_error_that_names_the_key():
    with pytest.raises(ValidationError, match=r'(?s)memory_limit.*at least "640MiB"'):
        make_config(memory_limit="100MiB")


def test_signals_and_classes_past_the_limit_are_rejected_and_reported():
    settings = {"memory_limit": "640MiB", "target": {"kind": "class"}}
    rows = make_random_rows(120, 200, targets=np.arange(120) % 20)
    pipeline = run_pipeline(rows, mode=STREAM_MODE, **settings)
    result = pipeline.compute_selection()
    sketch = get_sketch(pipeline)
    signal_count = len(sketch.names)
    components = MemoryBudget(make_config(**settings)).get_bytes_by_component(signal_count)
    assert sketch.tables.target_tables.counts.nbytes == components["target tables"]
    assert get_drop_reasons(result)["s0199"] == "excluded"
    assert result.warnings[:2] == [
        f"memory_limit=640MiB holds {signal_count} signals, "
        f"so {200 - signal_count} are not read. Increase memory_limit.",
        "memory_limit=640MiB cannot hold every class, "
        f"so {120 - sketch.window_count} windows were skipped. Increase memory_limit.",
    ]

    raised = restore_with_config(pipeline, target={"kind": "class"})
    raised.add_rows(make_random_rows(240, 200, targets=np.arange(240) % 20)[120:])
    assert len(get_sketch(raised).names) == 200
    assert get_sketch(raised).tables.outcome_count == 20
    assert "excluded" not in get_drop_reasons(raised.compute_selection()).values()

    with pytest.raises(InputError, match="640MiB cannot hold the stored tables of 200 signals"):
        restore_with_config(raised, **settings)


def test_lower_caps_downsample_the_state_and_higher_caps_let_it_grow():
    rows = make_random_rows(9000, 8, unit_count=1000)
    original = run_pipeline(rows[:3000], mode=STREAM_MODE)

    lowered = restore_with_config(
        original, memory_caps={"reservoir_bytes": "256KiB", "unit_bytes": "256KiB"}
    )
    sketch = get_sketch(lowered)
    original_counts = get_sketch(original).tables.target_tables.counts
    assert_array_equal(sketch.tables.target_tables.counts, original_counts)
    assert 200_000 < count_array_bytes(sketch.reservoir.state_dict()) < 270_000
    assert count_array_bytes(lowered._window_builder._ring_buffers.state_dict()) < 270_000
    lowered.add_rows(rows[3000:6000])
    assert "of the units are read" in lowered.get_warnings()[0]

    raised = restore_with_config(lowered)
    raised.add_rows(rows[6000:])
    assert len(get_sketch(raised).reservoir) > 1.5 * len(sketch.reservoir)
    assert raised.get_stats().unit_count == 1000
    assert raised.get_warnings() == []


def test_pair_tables_keep_the_newest_within_their_cap_as_classes_are_added():
    tables = PairTables(merge_bins=True, max_bytes=8000)
    pairs = np.arange(24).reshape(12, 2)
    for part in (pairs[:8], pairs[8:]):
        tables.track_pairs(part, np.ones((len(part), 10, 10, 1)) * part[:, :1, None, None])
    assert_array_equal(tables.pairs, pairs[2:])
    tables.resize_tables(5)
    assert tables.counts[:, 0, 0, 0].tolist() == [20, 22]


def test_new_signals_do_not_grow_full_ring_buffers_past_their_cap():
    builder = STREAM_MODE.create_window_builder(make_config(memory_caps={"unit_bytes": "1MiB"}))
    for rows in (make_random_rows(900, 1, unit_count=900), make_random_rows(1, 100)):
        list(builder.add_rows(rows))
        planes = builder._ring_buffers.slots.planes.values()
        assert sum(plane.nbytes for plane in planes) <= 1 << 20


def test_state_dict_copies_no_large_array():
    rows = make_random_rows(1500, 20, unit_count=500)
    pipeline = run_pipeline(rows, mode=STREAM_MODE, input_keys={"step": 1})
    tracemalloc.start()
    state = pipeline.state_dict()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < count_array_bytes(state) / 50
