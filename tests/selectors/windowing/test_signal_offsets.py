"""Signals that vary below float32's resolution, from the readings to the selection."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from sigsift.batches import WindowBatch
from sigsift.connectors.window_codec import ReaderStats, WindowMessage, encode_window_messages
from sigsift.selectors.input_mode import STREAM_MODE
from sigsift.selectors.pipeline import SelectionPipeline
from sigsift.selectors.reader_pipeline import ReaderPipeline
from testing.pipelines import (
    get_drop_reasons,
    iterate_arrays,
    make_config,
    make_rows,
    run_pipeline,
    split_randomly,
)

CAN_ID = 0x18FEF101
SENTINEL = 4294967295.0
ROW_COUNT = 3000


def make_fleet_rows(seed=0, **extra_signals):
    """The fault needs both a CAN id's lowest bit and a pressure with an offset of 2e8."""
    rng = np.random.default_rng(seed)
    bits = rng.integers(0, 2, ROW_COUNT)
    pressures = rng.standard_normal(ROW_COUNT)
    return make_rows(
        np.arange(ROW_COUNT) // 20,
        targets=bits + pressures > 1,
        units=[f"v{row % 20}" for row in range(ROW_COUNT)],
        can_id=CAN_ID + bits,
        noise=rng.standard_normal(ROW_COUNT),
        pressure=2e8 + pressures,
        **extra_signals,
    )


def build_window_batch(batches, **settings):
    builder = STREAM_MODE.create_window_builder(make_config(windows=[4], **settings))
    windows = [part for rows in batches for part in builder.add_rows(rows)]
    return WindowBatch.concatenate([*windows, *builder.flush(final=True)])


@pytest.mark.parametrize("input_keys", [{}, {"step": 1}])
@pytest.mark.parametrize("magnitude", [0, 2e8, -3e11])
@pytest.mark.parametrize("first", [[], [0], [0] * 300, [SENTINEL], [SENTINEL, SENTINEL - 1]])
def test_readings_keep_their_precision_whatever_comes_first(first, magnitude, input_keys):
    readings = np.concatenate([first, magnitude + np.random.default_rng(0).standard_normal(200)])
    rows = make_rows(range(len(readings)), x=readings)
    windows = build_window_batch([rows], input_keys=input_keys)
    restored = windows.values[-190:, -1, 0].astype(np.float64) + windows.offsets.get("x", 0)
    assert_allclose(restored, readings[-190:], rtol=0, atol=1e-4)
    assert bool(windows.offsets) == bool(magnitude)


def test_constant_run_before_the_first_change_keeps_its_exact_value():
    readings = np.repeat([CAN_ID + 1, CAN_ID], 50)
    windows = build_window_batch([make_rows(range(100), x=readings)])
    expected = np.lib.stride_tricks.sliding_window_view(readings, 4)
    assert_array_equal(windows.values[3:, :, 0].astype(np.float64) + windows.offsets["x"], expected)


def test_float64_rounding_error_is_not_variation():
    windows = build_window_batch([make_rows(range(100), x=[0.3, 0.1 + 0.2] * 50)])
    assert np.ptp(windows.values[:, -1]) == 0


@pytest.mark.parametrize("kind", ["class", "health", "coverage"])
def test_batches_and_checkpoints_do_not_change_the_selection(kind):
    rows = make_fleet_rows()
    rows.values[:700, 2] = 0  # This offset is chosen after the bins have been fitted.
    settings = {"target": {"kind": kind, "field": "y" if kind == "class" else None}, "k": 3}
    expected = run_pipeline(rows, STREAM_MODE, **settings).compute_selection()
    pipeline = run_pipeline([], STREAM_MODE, **settings)
    for batch in split_randomly(rows, seed=0):
        state = pipeline.state_dict()
        pipeline = run_pipeline([], STREAM_MODE, **settings)
        pipeline.load_state_dict(state)
        pipeline.add_rows(batch)
    assert pipeline.compute_selection() == expected
    assert "constant" not in get_drop_reasons(expected).values()


def test_selector_aligns_the_offsets_of_its_readers():
    rows = make_fleet_rows()
    config = make_config(k=2)
    pipeline = SelectionPipeline.for_stream(config)
    stats = ReaderStats(0, {}, {}, 0, 0, [], [], [])
    for partition in range(2):
        reader_rows = rows[partition::2]
        windows = WindowBatch.concatenate(list(ReaderPipeline(config).add_rows(reader_rows)))
        for payload in encode_window_messages(
            windows, stats, fingerprint_hash="", partition=0, start_offsets={}, end_offsets={}
        ):
            pipeline.add_windows(WindowMessage.decode(payload).windows, [], {})
    assert set(pipeline.compute_selection().names) == {"can_id", "pressure"}
    sketch = pipeline.state_dict()["selector"]["sketch"]
    stored = sketch["reservoir"]["values"][:, -1, 2].astype(np.float64)
    restored = stored + dict(sketch["offsets"])["pressure"]
    expected = np.concatenate([rows.values[0::2, 2], rows.values[1::2, 2]])
    assert_allclose(restored[2:], expected[2:], rtol=0, atol=1e-4)


def test_filters_judge_the_readings_and_not_their_differences_from_the_offset():
    levels = np.random.default_rng(1).integers(0, 16, ROW_COUNT)
    levels[:2] = [0, 1]  # Less the first reading, these look like a 4-bit checksum.
    rows = make_fleet_rows(level=CAN_ID + levels, frame=CAN_ID + np.arange(ROW_COUNT) // 20 % 16)
    reasons = get_drop_reasons(run_pipeline(rows, k=2).compute_selection())
    assert reasons["frame"] == "counter"
    assert reasons["level"] == "noise"


def test_offset_of_a_newly_excluded_signal_is_erased():
    state = run_pipeline(make_fleet_rows()).state_dict()
    pipeline = run_pipeline([], exclude=["pressure"])
    pipeline.load_state_dict(state)
    state = pipeline.state_dict()
    assert [name for name, _ in state["selector"]["sketch"]["offsets"]] == ["can_id"]
    floats = [array for array in iterate_arrays(state) if array.dtype.kind == "f"]
    assert not any((abs(array - 2e8) < 100).any() for array in floats)


def test_exported_model_takes_the_sensors_own_units():
    config = make_config(windows=[2])
    config = config.model_copy(update={"nfs": replace(config.nfs, epochs=4)})
    pipeline = SelectionPipeline.for_finite_input(config)
    pipeline.add_rows(make_fleet_rows())
    archive = pipeline.train_model(["pressure", "can_id"]).export_archive({})
    model = torch.export.load(io.BytesIO(archive)).module()
    windows = torch.tensor([[[2e8 - 2, CAN_ID]] * 2, [[2e8 + 2, CAN_ID + 1]] * 2], dtype=float)
    healthy, faulty = model(windows).argmax(1).tolist()
    assert healthy != faulty
    assert model(windows.float()).shape == (2, 2)
