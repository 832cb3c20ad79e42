"""Weights, the choice of alpha, and what scikit-learn sends to an estimator."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from dask_mom import DataError, MOMClassifier, MOMRegressor, MOMSearchCV, load, save
from tests.helpers import coefficients


def shares(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n), "trials": rng.integers(5, 60, n)})
    return frame.assign(y=rng.binomial(frame.trials, 1 / (1 + np.exp(-frame.x))) / frame.trials)


def test_shares_are_fitted_as_statsmodels_fits_them():
    frame = shares()
    frame.loc[:4, "y"] = 40.0  # a percentage among shares
    with pytest.warns(match="impossible under loss='binomial'"):
        model = MOMRegressor(loss="binomial").fit(frame, "y", "trials")
    good = frame[5:]
    X = sm.add_constant(good.x, prepend=False)
    glm = sm.GLM(good.y, X, sm.families.Binomial(), var_weights=good.trials).fit()
    np.testing.assert_allclose(coefficients(model), glm.params, atol=1e-5)
    assert model.summary().deviance == pytest.approx(glm.deviance)


def test_a_named_weight_is_remembered(tmp_path):
    frame = shares()
    save(MOMRegressor().fit(frame, "y", "trials"), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.summary(frame).deviance == pytest.approx(model.summary().deviance)
    assert model.summary(frame, sample_weight=1).deviance < model.summary().deviance / 10
    plain = model.score(frame[["x", "y"]], "y")
    assert model.score(frame, "y") == model.score(frame, "y", "trials") != plain
    stream = MOMRegressor().partial_fit(frame[:200], "y", "trials").partial_fit(frame[200:], "y")
    np.testing.assert_allclose(coefficients(stream), coefficients(model), atol=1e-6)
    with pytest.raises(ValueError, match="needs sample_weight="):
        MOMRegressor().fit(frame[["x"]], frame.y, frame.trials).summary(frame)


@pytest.mark.parametrize("kind", [MOMRegressor, MOMClassifier])
def test_whole_weights_are_repeated_rows_under_a_penalty(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y, weights = 1 * (X[:, 0] + rng.normal(size=200) > 0), np.where(abs(X[:, 0]) > 1, 6, 1)
    model = kind(alpha=0.05, l1_ratio=0.5)
    expected = coefficients(model.fit(X.repeat(weights, 0), y.repeat(weights)))
    np.testing.assert_allclose(coefficients(model.fit(X, y, weights)), expected, atol=1e-4)


@pytest.mark.parametrize("n", [300, 50_000])
def test_the_chosen_penalty_is_the_same_under_any_seed(n):
    rng = np.random.default_rng(0)
    zone = rng.integers(40, size=n)
    frame = pd.DataFrame({"zone": zone.astype(str), "x": rng.normal(size=n)})
    frame["y"] = rng.poisson(np.exp(0.2 * rng.normal(size=40)[zone] - 1))
    model = MOMRegressor(loss="poisson", alpha="auto", l1_ratio=0)
    chosen = [model.set_params(random_state=seed).fit(frame, "y").alpha_ for seed in range(3)]
    assert max(chosen) < 1.5 * min(chosen)


@pytest.mark.parametrize("scoring", ["f1", "roc_auc", "neg_log_loss"])
def test_scorers_take_boolean_classes(scoring):
    frame, model = shares(), MOMClassifier(missing="drop")
    found, expected = (
        cross_val_score(model, frame[["x"]], y, scoring=scoring, cv=2, error_score="raise")
        for y in (frame.y > 0.5, 1 * (frame.y > 0.5))
    )
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("asks", ["search", "estimator"])
def test_metadata_reaches_the_search_s_predict(asks):
    frame = shares()
    X, offset = frame[["x"]], frame.trials.to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        search = MOMSearchCV(MOMRegressor(), {"alpha": [0.0]}, cv=2)
        asking = search if asks == "search" else search.estimator
        asking.set_fit_request(offset=True).set_predict_request(offset=True)
        pipeline = make_pipeline(search).fit(X, frame.y + offset, offset=offset)
        np.testing.assert_allclose(pipeline.predict(X, offset=offset), frame.y + offset, atol=0.5)


@pytest.mark.parametrize(("factor", "words"), [(100, "are no shares"), (0, "Every share is 0")])
def test_targets_that_are_no_shares_are_refused(factor, words):
    frame = shares()
    with pytest.raises(DataError, match=words):
        MOMRegressor(loss="binomial").fit(frame[["x"]], factor * frame.y)
