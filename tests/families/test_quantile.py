import numpy as np
import pytest
import statsmodels.api as sm

from dask_mom import MOMRegressor


@pytest.mark.parametrize("n", [5000, 50_000])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_a_quantile_fit_is_that_of_statsmodels(quantile, n):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n, 5))
    y = X @ np.arange(5) + rng.gamma(2, 1, n)
    plain = sm.QuantReg(y, sm.add_constant(X, prepend=False)).fit(quantile, p_tol=1e-7)
    model = MOMRegressor(loss="quantile", quantile=quantile).fit(X, y)
    assert (abs(np.r_[model.coef_, model.intercept_] - plain.params) < 0.1 * plain.bse).all()


def test_passes_over_a_large_weighted_table_end_as_near():
    rng, n = np.random.default_rng(0), 200_000
    X, weights = rng.normal(size=(n, 10)), rng.integers(1, 4, n)
    y = X.sum(axis=1) + rng.normal(size=n)
    plain = sm.QuantReg(y * weights, np.c_[X, np.ones(n)] * weights[:, None]).fit(0.1)
    model = MOMRegressor(loss="quantile", quantile=0.1).fit(X, y, sample_weight=weights)
    assert (abs(np.r_[model.coef_, model.intercept_] - plain.params) < 0.1 * plain.bse).all()
