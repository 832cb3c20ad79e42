"""Counts, amounts and quantiles: the classical fit on clean rows, on every path of the product."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import TweedieRegressor

from dask_mom import DataError, DataWarning, MOMRegressor, MOMSearchCV, load, save
from tests.helpers import coefficients

POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
TRUTH = np.array([0.4, -0.3, 0.0, 0.7])
each_family = pytest.mark.parametrize("loss", POWERS)


def claims(loss, n=6000, seed=0):
    """X, y and the log of an exposure."""
    rng = np.random.default_rng(seed)
    X, offset = rng.normal(size=(n, 3)), np.log(rng.uniform(0.2, 2, n))
    mean = np.exp(X @ TRUTH[:-1] + TRUTH[-1] + offset)
    if loss == "poisson":
        return X, 1.0 * rng.poisson(mean), offset
    if loss == "gamma":
        return X, rng.gamma(2, mean / 2), offset
    return X, rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)), offset


def glm(loss, X, y, **options):
    family = sm.families.Tweedie(var_power=POWERS[loss])
    return sm.GLM(y, sm.add_constant(X, prepend=False), family, **options).fit(cov_type="HC0")


@each_family
@pytest.mark.parametrize("n", [3000, 90_000])
def test_clean_rows_give_the_classical_fit(loss, n):
    X, y, offset = claims(loss, n)
    weights = np.random.default_rng(1).uniform(0.5, 3, n)
    model = MOMRegressor(loss=loss).fit(X, y, weights, offset=offset)
    plain = glm(loss, X, y, offset=offset, var_weights=weights)
    assert np.abs((coefficients(model) - plain.params) / plain.bse).max() < 0.1
    assert model.predict(X, offset=offset) == pytest.approx(plain.fittedvalues, rel=0.01)


@each_family
@pytest.mark.parametrize("fault", ["feature", "target", "negative", "offset"])
def test_a_tenth_of_gross_rows_changes_nothing(loss, fault):
    X, y, offset = claims(loss)
    plain = glm(loss, X[600:], y[600:], offset=offset[600:])
    cells = {"feature": X[:, 0], "target": y, "negative": y, "offset": offset}[fault]
    cells[:600] = {"feature": -9999, "target": 99_999, "negative": -1, "offset": 99}[fault]
    with warnings.catch_warnings(action="ignore"):
        model = MOMRegressor(loss=loss).fit(X, y, offset=offset)
    assert np.abs((coefficients(model) - plain.params) / plain.bse).max() < 0.2
    rows = model.screen(X, y, offset=offset)
    assert rows["is_outlier"][:600].all()
    assert rows["is_outlier"].sum() == model.n_set_aside_ <= 602


def test_overdispersed_counts_with_many_zeros_are_no_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2) * rng.gamma(0.3, 1 / 0.3, len(X)))
    model = MOMRegressor(loss="poisson").fit(X, y)
    assert model.n_set_aside_ == 0
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-4)


def test_a_code_is_wrong_even_where_the_model_predicts_much():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1, (3000, 1))
    y = rng.gamma(4, (1 + X[:, 0]) / 4)
    wrong = (rng.random(len(y)) < 0.03) | (X[:, 0] >= np.sort(X[:, 0])[-3])
    with warnings.catch_warnings(action="ignore"):
        model = MOMRegressor(loss="gamma").fit(X, np.where(wrong, 9999, y))
    assert model.screen(X, np.where(wrong, 9999, y))["is_outlier"][wrong].all()


def test_targets_that_the_family_cannot_have_are_named():
    X, y, _ = claims("gamma")
    y[:900] = 0
    with pytest.warns(DataWarning, match="900 rows whose target, such as 0,.*loss='gamma'"):
        assert MOMRegressor(loss="gamma").fit(X, y).n_set_aside_ >= 900
    with pytest.raises(DataError, match="outside the valid range"):
        MOMRegressor(loss="poisson").fit(X, -1 - y)
    with pytest.raises(DataError, match="above 0"):
        MOMRegressor(loss="poisson").fit(X, 0 * y)


def test_a_level_of_zeros_gets_a_finite_effect():
    X, y, _ = claims("poisson")
    frame = pd.DataFrame({"x": X[:, 0], "site": np.where(np.arange(len(y)) < 50, "new", "old")})
    y[:50] = 0
    model = MOMRegressor(loss="poisson").fit(frame, y)
    assert np.isfinite(model.coef_).all()
    assert 0.2 < model.predict(frame)[:50].sum() < 1.5  # events in all


@each_family
def test_the_penalty_is_that_of_scikit_learn(loss):
    X, y, _ = claims(loss)
    model = MOMRegressor(loss=loss, alpha=0.3, l1_ratio=0, standardize=False).fit(X, y)
    plain = TweedieRegressor(power=POWERS[loss], link="log", alpha=0.3, tol=1e-8).fit(X, y)
    assert coefficients(model) == pytest.approx(coefficients(plain), abs=1e-3)
    assert MOMRegressor(loss=loss, alpha=0.1).fit(X, y).coef_[2] == 0


@each_family
def test_the_summary_is_that_of_statsmodels(loss):
    X, y, offset = claims(loss)
    summary = MOMRegressor(loss=loss).fit(X, y, offset=offset).summary(X, y, offset=offset)
    plain = glm(loss, X, y, offset=offset)
    assert summary.table["std_err"].to_numpy() == pytest.approx(plain.bse, rel=0.01)
    assert summary.deviance == pytest.approx(plain.deviance, rel=1e-3)
    assert summary.dispersion == pytest.approx(plain.scale, rel=1e-3)


def spoiled(loss, n=12_000):
    """X, y with 1% of gross rows, and the classical coefficients of the others."""
    X, y, _ = claims("gamma" if loss == "quantile" else loss, n)
    if loss == "quantile":
        plain = sm.QuantReg(y, sm.add_constant(X, prepend=False)).fit(0.8)
    else:
        plain = glm(loss, X, y)
    X[::200, 0], y[100::200] = -9999, 1e6
    return X, y, plain.params


def regressor(loss, **options):
    return MOMRegressor(loss=loss, **({"quantile": 0.8} if loss == "quantile" else {}), **options)


every_loss = pytest.mark.parametrize("loss", [*POWERS, "quantile"])


@every_loss
@pytest.mark.parametrize(
    ("options", "gap"),
    [
        ({}, 0.02),
        ({"alpha": "auto"}, 0.06),
        ({"solver": "gd"}, 0.02),
        ({"refine": False, "n_blocks": 400}, 0.3),
        ({"refine": False, "n_blocks": 400, "band": 0.2, "objective": "min"}, 0.3),
    ],
    ids=str,
)
def test_every_solver_finds_the_clean_rows_fit(loss, options, gap):
    X, y, expected = spoiled(loss)
    with warnings.catch_warnings(action="ignore"):
        model = regressor(loss, **options).fit(da.from_array(X, (3000, -1)), y)
    assert coefficients(model) == pytest.approx(expected, abs=gap)


@every_loss
def test_a_stream_is_stored_and_resumed(loss, tmp_path):
    X, y, expected = spoiled(loss)
    model = regressor(loss)
    for start in range(0, len(y), 2000):
        model.partial_fit(X[start : start + 2000], y[start : start + 2000])
        save(model, tmp_path / "model.json")
        model = load(tmp_path / "model.json")
    assert coefficients(model) == pytest.approx(expected, abs=0.05)


@every_loss
def test_the_search_refuses_a_heavy_penalty(loss):
    X, y, _ = spoiled(loss)
    with warnings.catch_warnings(action="ignore"):
        search = MOMSearchCV(regressor(loss), {"alpha": [5.0, 1e-4]}, cv=3).fit(X, y)
    assert search.best_params_ == {"alpha": 1e-4}


@pytest.mark.parametrize("n", [4000, 90_000])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_a_quantile_has_its_share_of_the_rows_below_it(quantile, n):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (n, 1))
    y = X[:, 0] * rng.lognormal(size=n)
    model = MOMRegressor(loss="quantile", quantile=quantile).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(quantile, abs=0.005)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "tweedie", "power": 3}, "power must lie between 1 and 2"),
        ({"loss": "quantile", "quantile": 90}, "quantile must lie between 0 and 1"),
        ({"quantile": 0.9}, "needs loss='quantile'"),
        ({"loss": "poisson", "power": 1.2}, "needs loss='tweedie'"),
    ],
)
def test_a_parameter_of_another_loss_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        MOMRegressor(**options).fit(*claims("poisson", 50)[:2])
