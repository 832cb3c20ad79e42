"""Rows whose classical estimates are infinite, and columns that are nearly collinear."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import log_loss

from dask_mom import DataError, DataWarning, FitWarning, MOMClassifier, MOMRegressor


def policies(n=2000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n), "zone": rng.choice(list("abc"), n)})
    frame["y"] = 1 * (rng.random(n) < 1 / (1 + np.exp(2 - frame.x / 2)))
    frame.loc[:7, "zone"], frame.loc[:7, "y"] = "z", 0
    return frame


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (MOMClassifier(), sm.families.Binomial()),
        (MOMRegressor(loss="binomial"), sm.families.Binomial()),
        (MOMRegressor(loss="poisson"), sm.families.Poisson()),
        (MOMRegressor(loss="tweedie"), sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_a_level_with_no_event_is_named_and_the_rest_is_classical(model, family):
    frame = policies()
    with pytest.warns(FitWarning, match="separated by 'zone=z':"):
        table = model.fit(frame, "y").summary(frame).table
    assert table.p_value.isna().tolist() == [name == "zone=z" for name in table.index]
    assert -3 < table.coef["zone=z"] < 0
    classical = smf.glm("y ~ x + zone", frame[8:], family=family).fit(cov_type="HC0")
    assert table.coef["x"] == pytest.approx(classical.params["x"], rel=1e-3)
    assert table.std_err["x"] == pytest.approx(classical.bse["x"], rel=0.01)
    if hasattr(model, "predict_interval"):
        assert list(np.flatnonzero(model.predict_interval(frame, of="mean").lower.isna())) == [
            *range(8)
        ]


def test_a_table_larger_than_the_sample_decides_what_is_separated():
    frame = policies(70_000)
    frame.loc[100:3999, ["zone", "y"]] = "once", 0
    frame.loc[100, "y"] = 1
    with pytest.warns(FitWarning, match="separated by 'zone=z':"):
        table = MOMRegressor(loss="poisson").fit(frame, "y").summary().table
    assert table.coef["zone=once"] == pytest.approx(-np.log(3900 * 0.13), abs=0.3)


def test_a_number_that_separates_one_class_of_three():
    frame = policies(600)[["x"]].assign(y=lambda f: np.where(f.x > 1, 2, np.arange(600) % 2))
    with pytest.warns(FitWarning, match="separated by 'x'"):
        model = MOMClassifier().fit(frame, "y")
    assert model.summary().table.p_value.isna().all()
    assert np.mean((model.predict(frame) == 2) == (frame.y == 2)) > 0.98


def test_many_levels_and_a_rare_class_beat_no_model_by_little_or_more():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(100, size=30_000).astype(str)})
    frame["y"] = rng.random(30_000) < 0.01
    train, test = frame[:5000], frame[5000:]
    with pytest.warns(FitWarning, match="separated by 'shop="):
        chances = MOMClassifier().fit(train, "y").predict_proba(test)
    assert log_loss(test.y, chances) < 1.12 * log_loss(test.y, np.full(len(test), 0.01))


def test_well_separated_classes_take_few_steps():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=3000)
    X = 3 * rng.normal(size=(10, 20))[y] + rng.normal(size=(3000, 20))
    with pytest.warns(FitWarning, match="separate the classes perfectly"):
        model = MOMClassifier().fit(X, y)
    assert model.converged_
    assert model.n_iter_ < 60
    assert model.summary().table.std_err.isna().all()


def years(n=400):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"year": rng.integers(2000, 2025, n) * 1.0, "g": rng.choice(["a", "b"], n)}
    )
    frame["t"] = (frame.year - 2012) / 8
    return frame.assign(y=rng.poisson(np.exp(1 + frame.t**3 / 2 - frame.t)))


@pytest.mark.parametrize("loss", ["squared", "poisson", "quantile", "logistic"])
@pytest.mark.parametrize("terms", ["{0} + I({0}**2)", "g*({0} + I({0}**2) + I({0}**3))"])
@pytest.mark.filterwarnings("error")
def test_raw_powers_of_a_year_give_the_fit_of_centred_ones(loss, terms):
    frame, kind = years(), MOMClassifier if loss == "logistic" else MOMRegressor
    frame["y"] = {"logistic": frame.y > 2, "quantile": frame.y + np.cos(frame.index)}.get(
        loss, frame.y
    )
    raw, centred = (kind(loss=loss, formula=terms.format(x)).fit(frame, "y") for x in ("year", "t"))
    method = "decision_function" if loss == "logistic" else "predict"
    np.testing.assert_allclose(
        getattr(raw, method)(frame), getattr(centred, method)(frame), atol=0.02
    )
    top = [model.summary().table.eval("coef / std_err").iloc[-2] for model in (raw, centred)]
    assert top[0] == pytest.approx(top[1], rel=0.05)


def test_powers_that_rounding_has_ruined_are_refused():
    with pytest.raises(DataError, match="poly"):
        MOMRegressor(formula=" + ".join(f"I(year**{k})" for k in range(1, 8))).fit(years(), "y")


def test_single_precision_keeps_a_weak_direction_only_if_the_target_follows_it():
    frame = years()
    X, y = np.float32(frame.year.to_numpy()[:, None] ** [1, 2, 3]), frame.t**3 + np.cos(frame.index)
    columns = np.column_stack([(X - X.mean(0, float)) / X.std(0, float), np.ones(len(X))])
    expected = columns @ np.linalg.lstsq(columns, y)[0]
    np.testing.assert_allclose(MOMRegressor().fit(X, y).predict(X), expected, atol=1e-4)
    X = np.float32(np.random.default_rng(0).normal(size=(400, 2)) @ [[1, 0, 1], [0, 1, 1]])
    with pytest.warns(DataWarning, match="collinear"):
        assert np.abs(MOMRegressor().fit(X, y).coef_).max() < 1
