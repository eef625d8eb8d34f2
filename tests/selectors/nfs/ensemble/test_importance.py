"""The imputation of ablated signals."""

import numpy as np
import torch
from sklearn.linear_model import Ridge

from sigsift.selectors.nfs.ensemble.importance import impute_from_preceding


def test_imputation_equals_a_ridge_regression_on_the_preceding_signals():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((3, 4, 2000)) + 2 * rng.standard_normal((1, 4, 2000))
    imputed = impute_from_preceding(torch.tensor(features[None], dtype=torch.float32))[0]
    assert not imputed[0].any()
    for signal in (1, 2):
        preceding = features[:signal].reshape(-1, 2000).T
        standardized = preceding / np.sqrt(np.square(preceding).mean(0))
        ridge = Ridge(0.01 * 2000, fit_intercept=False).fit(standardized, features[signal].T)
        np.testing.assert_allclose(imputed[signal], ridge.predict(standardized).T, atol=1e-3)
