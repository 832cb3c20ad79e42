import numpy as np
import pandas as pd
import pytest

from dask_mom import MOMRegressor


def test_counts_with_thousands_of_levels_take_few_passes_and_keep_each_level_s_total():
    """Low rates leave many levels with zeros alone in the sample."""
    rng, n = np.random.default_rng(0), 400_000
    codes = rng.integers(1500, size=n)
    X = pd.DataFrame({"x": rng.normal(size=n), "zip": pd.Categorical(codes.astype(str))})
    y = 1.0 * rng.poisson(np.exp(0.3 * X.x + 0.7 * np.cos(codes) - 1.5))
    model = MOMRegressor(loss="poisson").fit(X, y)
    assert model.n_passes_ <= 9
    assert model.coef_[0] == pytest.approx(0.3, abs=0.01)
    seen, fitted = (np.bincount(codes, values) for values in (y, model.predict(X)))
    assert np.sqrt(np.mean((seen - fitted) ** 2 / fitted)) < 0.1
