"""`predict_interval`."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from dask_mom import MOMRegressor, MOMSearchCV, load, save
from tests.model_files.examples import FIXTURES

pytestmark = pytest.mark.filterwarnings(
    "ignore::dask_mom.FitWarning", "ignore::dask_mom.DataWarning"
)


def table(loss, n=3000, seed=0):
    rng = np.random.default_rng(seed)
    x, noisy, w = rng.uniform(-1, 1, n), rng.random(n) < 0.4, rng.choice([20, 200], n)
    mean, skewed = np.exp(1 + x), rng.gamma(3, 1 / 3, n) - 1
    y = {
        "poisson": rng.poisson(w * mean) / w,
        "gamma": mean * rng.gamma(shape := np.where(noisy, 2, 20), 1 / shape),
        "tweedie": rng.gamma(rng.poisson(mean / 2), 2),
        "binomial": rng.binomial(w, mean / (1 + mean)) / w,
    }.get(loss, 5 * x + skewed * np.where(noisy, 3, 1))
    return pd.DataFrame({"x": x, "g": np.where(noisy, "noisy", "calm"), "w": w, "y": y})


def fitted(loss, frame, **options):
    weights = "w" if loss in ("poisson", "binomial") else None
    return MOMRegressor(loss=loss, **options).fit(frame, "y", weights, features=["x", "g"])


@pytest.mark.parametrize(
    "loss", ["squared", "huber", "quantile", "poisson", "gamma", "tweedie", "binomial"]
)
def test_row_intervals_cover_in_every_group(loss):
    frame, new = table(loss), table(loss, 20_000, 1)
    frame.loc[:59, "y"] = -9999
    found = fitted(loss, frame).predict_interval(new)
    covered = new.y.between(found.lower, found.upper)
    for groups in (new.g, new.w, new.x > 0):
        np.testing.assert_allclose(covered.groupby(groups).mean(), 0.9, atol=0.035)
    if loss != "tweedie":  # whose lower end is 0
        assert (new.y < found.lower).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(("n", "p", "alpha"), [(120, 50, 0.0), (150, 300, 0.08)])
def test_row_intervals_allow_for_a_fit_that_follows_its_rows(n, p, alpha):
    covered = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(n + 500, p))
        y = X[:, 0] + rng.normal(size=len(X))
        found = MOMRegressor(alpha=alpha).fit(X[:n], y[:n]).predict_interval(X[n:])
        covered.append((found.lower <= y[n:]) & (y[n:] <= found.upper))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.04)


def test_intervals_of_the_mean_are_those_of_statsmodels():
    frame = table("tweedie").assign(x=lambda f: 2000 + 10 * f.x, base=0.3)
    model = MOMRegressor(loss="poisson", formula="x*g").fit(frame, "y", offset="base")
    good = frame[model.screen(frame).weight > 0]
    glm = smf.glm("y ~ x*g", good, family=sm.families.Poisson()).fit(cov_type="HC0")
    expected = glm.get_prediction(frame).conf_int(alpha=0.1)
    np.testing.assert_allclose(model.predict_interval(frame, of="mean"), expected, rtol=1e-3)


def test_containers_gaps_files_and_the_search(tmp_path):
    frame = table("squared", 300).set_axis(np.arange(300) * 2)
    model = fitted("squared", frame, missing="drop")
    frame.loc[4, "x"] = np.nan
    expected = model.predict_interval(frame)
    assert list(expected.index[expected.lower.isna()]) == [4]
    pd.testing.assert_frame_equal(
        model.predict_interval(dd.from_pandas(frame, 3)).compute(), expected
    )
    save(model, tmp_path / "model.json")
    for of in ("row", "mean"):
        found = load(tmp_path / "model.json").predict_interval(frame, of=of)
        pd.testing.assert_frame_equal(found, model.predict_interval(frame, of=of))
    search = MOMSearchCV(model, {"alpha": [0.0]}, cv=2).fit(
        table("squared", 300), "y", features=["x", "g"]
    )
    pd.testing.assert_frame_equal(search.predict_interval(frame), expected)


def test_what_cannot_be_given_is_refused_with_the_cause():
    frame = table("poisson", 300)
    model = MOMRegressor(loss="poisson", alpha=0.01).fit(frame[["x"]], frame.y, frame.w)
    for options, words in [
        ({"level": 90}, "between 0 and 1"),
        ({"of": "sum"}, "'row', 'mean'"),
        ({"of": "mean"}, "penalty"),
        ({}, "needs sample_weight"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.predict_interval(frame, **options)
    with pytest.raises(ValueError, match="fitted again"):
        load(FIXTURES / "v2" / "regressor.json").predict_interval(frame)


def test_intervals_follow_the_target_s_unit():
    frame = table("squared", 300)
    small = fitted("squared", frame.assign(y=frame.y * 1e-30)).predict_interval(frame)
    np.testing.assert_allclose(small * 1e30, fitted("squared", frame).predict_interval(frame), 1e-6)
