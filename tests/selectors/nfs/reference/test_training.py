"""Training of the reference model."""

from dataclasses import replace

import numpy as np
import pytest

from sigsift.errors import SigsiftError
from sigsift.selectors.nfs.config import NfsConfig
from sigsift.selectors.nfs.reference.downstream import MODEL_FACTORIES
from sigsift.selectors.nfs.reference.training import fit_reference_model
from tests.selectors.nfs.samples import make_sample, make_sample_with_cause, on_each_device

PAPER_CONFIG = NfsConfig(preset="paper", epochs=30)
FAST_MODELS = ("lstm", "tlenet")
MODEL_PARAMS = [
    pytest.param(model, marks=() if model in FAST_MODELS else pytest.mark.soak)
    for model in MODEL_FACTORIES
]


def fit_and_predict(sample, config, validation=None):
    """Return the predictions for the training windows."""
    return fit_reference_model(sample, config, "cpu", validation).predictor.predict(sample.values)


@on_each_device
@pytest.mark.parametrize("class_count", [0, 3])
@pytest.mark.parametrize("model", MODEL_PARAMS)
def test_model_ranks_the_cause_first_and_predicts_unseen_windows(model, class_count, device):
    sample = make_sample_with_cause("d", class_count=class_count, steps=4)
    if not class_count:
        sample = replace(sample, targets=1000 + 50 * sample.targets)
    training = sample[np.arange(300)]
    test = sample[np.arange(300, 400)]
    fitted = fit_reference_model(training, NfsConfig(model=model, epochs=20), device)
    predictions = fitted.predictor.predict(test.values)
    assert fitted.ranking[0] == "d"
    if class_count:
        assert np.mean(predictions.argmax(axis=1) == test.targets) > 0.8
    else:
        assert np.mean((predictions - test.targets) ** 2) < 0.15 * test.targets.var()


def test_default_preset_learns_a_small_slope_on_a_large_level():
    rng = np.random.default_rng(0)
    slopes = rng.standard_normal(400)
    values = 1000 * rng.standard_normal((400, 1)) + slopes[:, None] * np.arange(4)
    sample = make_sample(values[..., None], slopes)
    predictions = fit_and_predict(sample, NfsConfig(model="tlenet", epochs=10))
    assert np.mean((predictions - slopes) ** 2) < 0.2


def test_seed_determines_the_model():
    sample = make_sample_with_cause("d", steps=2)
    first, repeated, reseeded = (
        fit_and_predict(sample, replace(PAPER_CONFIG, epochs=1, seed=seed)) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, reseeded)


def test_rare_class_has_the_same_weight_as_a_common_class():
    sample = make_sample(np.ones((400, 2, 1)), np.arange(400) % 20 == 0, class_count=2)
    probabilities = fit_and_predict(sample, replace(PAPER_CONFIG, model="tlenet"))
    assert probabilities[0] == pytest.approx([0.5, 0.5], abs=0.1)


def test_epoch_with_the_lowest_validation_loss_is_kept():
    sample = make_sample_with_cause("d", class_count=0, steps=2)
    negated = replace(sample, targets=-sample.targets)
    config = replace(PAPER_CONFIG, model="tlenet")
    assert fit_and_predict(sample, config, validation=sample).std() > 0.8
    assert fit_and_predict(sample, config, validation=negated).std() < 0.3


def test_nan_loss_raises_an_error():
    sample = make_sample_with_cause("d", class_count=0, steps=2)
    sample.targets[7] = np.nan
    with pytest.raises(SigsiftError, match="loss became NaN"):
        fit_reference_model(sample, PAPER_CONFIG, "cpu")
