"""The window intake, fed by simulated readers without a broker."""

import random

import numpy as np
import pytest

from sigsift.daemon.checkpointer import build_checkpoint, restore_checkpoint
from sigsift.daemon.components import create_components
from sigsift.errors import InputError
from testing.daemon_inputs import SimulatedReader, make_partition_records, make_scaled_config
from testing.pipelines import get_sketch
from testing.synthetic import FIRST_CAUSES, SyntheticFleet, resolve_copies


def restart_selector(selector):
    """Return new components, restored from a checkpoint of `selector`."""
    restarted = create_components(selector.config, "selector")
    restore_checkpoint(restarted, build_checkpoint(selector))
    return restarted


@pytest.mark.parametrize("step", [None, 1])
@pytest.mark.parametrize("seed", range(3))
def test_crashes_and_stale_readers_count_no_window_twice_and_every_loss_is_reported(seed, step):
    rng = random.Random(seed)
    records = make_partition_records(SyntheticFleet(unit_count=10, step_count=400, decoy_count=0))
    config = make_scaled_config(selection={"hop": 1}, input={"step": step})
    selector = create_components(config, "selector")
    reader = SimulatedReader(config, records)
    delayed_batches = []
    committed_offset = 0

    while selector.monitor.status.records + selector.monitor.status.lost < len(records):
        messages = reader.produce_messages(rng.randrange(1, 600))
        fault_draw = rng.random()
        if fault_draw < 0.3:  # The reader fails after sending any prefix, and does not commit.
            sent_count = rng.randint(0, len(messages))
            selector.intake.add_records(messages[:sent_count])
            if fault_draw < 0.15:  # It was only paused, and continues later.
                delayed_batches.append(messages[sent_count:] + reader.produce_messages(100))
            reader = SimulatedReader(config, records, committed_offset)
        else:
            selector.intake.add_records(messages)
            if fault_draw > 0.9:  # The producer retries a message that was delivered.
                selector.intake.add_records(messages[-1:])
            committed_offset = reader.offset
        if delayed_batches and rng.random() < 0.5:
            selector.intake.add_records(delayed_batches.pop())
        if rng.random() < 0.1:
            selector = restart_selector(selector)

    targets = get_sketch(selector.pipeline).reservoir.entries["target"]
    status = selector.monitor.status
    assert len(np.unique(targets)) == len(targets) == status.windows > 0
    assert status.records + status.lost == len(records)
    if step is None:
        assert len(records) - len(targets) <= status.lost


def test_downsampling_keeps_all_of_a_rare_class_and_the_weight_of_each_class():
    fleet = SyntheticFleet(step_count=400, decoy_count=1, positive_fraction=0.01)
    config = make_scaled_config(selection={"hop": 1, "k": 3})
    window_bytes = 13 * 32 * 4  # Signals, steps, bytes per value.
    bytes_per_second = 3000 * window_bytes / 30  # The burst of 30 seconds is 3,000 windows.
    records = make_partition_records(fleet)
    reader = SimulatedReader(config, records, bytes_per_second=bytes_per_second)
    selector = create_components(config, "selector")
    selector.intake.add_records(reader.produce_messages(24_000))

    status = selector.monitor.status
    reservoir = get_sketch(selector.pipeline).reservoir
    assert status.windows + status.thinned == 24_000
    assert status.windows <= 3000
    assert (reservoir.entries["target"] == 1).sum() == 240
    np.testing.assert_allclose(reservoir.totals[:2], [23_760, 240])
    assert set(resolve_copies(selector.service.build_message().names)) <= set(FIRST_CAUSES)


def test_windows_built_with_another_config_are_rejected():
    records = make_partition_records(SyntheticFleet(unit_count=5, step_count=10, decoy_count=0))
    reader = SimulatedReader(make_scaled_config(selection={"windows": [4]}), records)
    selector = create_components(make_scaled_config(), "selector")
    selector.intake.add_records(reader.produce_messages(50))
    assert selector.monitor.status.windows == 0
    assert selector.monitor.status.rejected_by_reason == {"other_config": 1}


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"input": {"signal": "name", "value": "value"}}, "set input.step"),
        ({"target.field": None, "target.kind": "health"}, "--role all"),
        ({"scale.window_topic": "in"}, "a topic of its own"),
    ],
)
def test_config_that_readers_do_not_support_is_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        make_scaled_config(**options)


def test_selector_needs_no_dbc_file(tmp_path):
    config = make_scaled_config(input={"dbc": tmp_path / "absent.dbc", "step": 1})
    assert create_components(config, "selector").intake.topics == ["out.windows"]
