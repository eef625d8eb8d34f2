"""Prediction and export, for every downstream model."""

import io

import numpy as np
import pytest
import torch

from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.reference.downstream import MODEL_FACTORIES
from sigsift.selectors.nfs.reference.predictor import Predictor
from sigsift.selectors.nfs.reference.training import fit_reference_model
from tests.selectors.nfs.samples import make_random_windows, make_sample


@pytest.mark.parametrize("model", MODEL_FACTORIES)
def test_model_accepts_short_odd_and_long_windows_with_a_bounded_weight_count(model):
    for window_length in (2, 3, 7, 67, 1024):
        values = make_random_windows(2, window_count=3, window_length=window_length)
        sample = make_sample(values, [0, 1, 2], class_count=3)
        predictor = Predictor(sample, model).eval()
        assert predictor.predict(sample.values[:1]).sum(axis=1) == pytest.approx([1])
        assert sum(weight.numel() for weight in predictor.parameters()) < 4e6


@pytest.mark.soak
@pytest.mark.parametrize(("window_length", "signal_count"), [(2, 3), (67, 2)])
@pytest.mark.parametrize("model", MODEL_FACTORIES)
def test_exported_model_gives_equal_predictions_at_any_batch_size(
    model, window_length, signal_count
):
    values = make_random_windows(signal_count, window_count=9, window_length=window_length)
    sample = make_sample(values, np.arange(9))
    sample.values[::2, 0] = np.nan
    config = NfsConfig(preset="paper", model=model, epochs=1)
    predictor = fit_reference_model(sample, config, "cpu").predictor
    expected = predictor.predict(sample.values)
    exported = torch.export.load(io.BytesIO(predictor.export_archive({}))).module()
    for batch_size in (1, 2, 9):
        predictions = exported(torch.tensor(sample.values[:batch_size])).numpy()
        np.testing.assert_allclose(predictions, expected[:batch_size], atol=1e-4)
