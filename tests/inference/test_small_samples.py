"""Errors that rest on few rows or clusters, or on tied targets."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from dask_mom import MOMClassifier, MOMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")


def line(n=300, **more):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=n), **more})


def test_errors_and_the_covariance_are_hc2():
    frame = line(g=["a", "a", "b"] * 100)
    summary = MOMRegressor().fit(frame, "y").summary()
    order = ["x", "g[T.b]", "Intercept"]
    expected = smf.ols("y ~ x + g", frame).fit(cov_type="HC2").cov_params().loc[order, order]
    np.testing.assert_allclose(summary.covariance, expected, rtol=1e-6)
    assert list(summary.covariance) == list(summary.covariance.index) == ["x", "g=b", "intercept"]


def test_the_covariance_of_several_classes_has_the_table_s_order():
    frame = line().assign(y=lambda f: np.digitize(f.y, [-1, 2]))
    summary = MOMClassifier().fit(frame, "y").summary()
    np.testing.assert_allclose(np.diag(summary.covariance), summary.table.std_err**2)
    totals = summary.covariance.groupby("term").sum()  # the classes are about their mean
    np.testing.assert_allclose(totals, 0, atol=1e-9)


def test_a_level_of_three_rows_has_two_degrees_and_a_single_row_no_error():
    frame = line(g=["one"] + ["three"] * 3 + ["a"] * 296)
    summary = MOMRegressor().fit(frame, "y").summary()
    row = summary.table.loc["g=three"]
    assert (row.upper - row.coef) / row.std_err == pytest.approx(stats.t.ppf(0.975, 2), rel=0.05)
    assert summary.table.std_err.isna().tolist() == [False, True, False, False]
    assert "'g=one': nearly all the evidence is a single row" in str(summary)


def test_more_classes_give_a_rare_level_no_more_degrees_than_it_has_rows():
    frame = line(g=["six"] * 6 + ["a"] * 294).assign(y=np.arange(300) % 3)
    rows = MOMClassifier().fit(frame, "y").summary().table.xs("g=six", level="term")
    assert ((rows.upper - rows.coef) / rows.std_err > stats.t.ppf(0.975, 6)).all()


def test_counts_that_agree_by_chance_give_no_tiny_error():
    counts = np.r_[np.ones(5), np.random.default_rng(0).poisson(0.5, 295)]
    frame = pd.DataFrame({"g": ["few"] * 5 + ["a"] * 295, "y": counts})
    error = MOMRegressor(loss="poisson").fit(frame, "y").summary().table.std_err["g=few"]
    assert error > 0.6 / np.sqrt(5)


def test_a_panel_of_two_periods_with_attrition():
    frame = line(400, unit=np.r_[np.arange(380) // 2, 190 + np.arange(20)])
    model = MOMRegressor(formula="x + C(unit)").fit(frame, "y")
    table = model.summary(frame, cluster="unit").table
    x, y = (frame[c] - frame.groupby("unit")[c].transform("mean") for c in "xy")
    scores = (x * (y - x * (x @ y) / (x @ x))).groupby(frame.unit).sum()
    assert table.std_err["x"] == pytest.approx(np.linalg.norm(scores) / (x @ x), rel=0.01)
    assert table.std_err.filter(like="unit=").isna().all()


def test_one_treated_cluster_gives_no_error_and_two_give_a_wide_interval():
    frame = line(firm=np.arange(300) % 20)
    for n_treated in (1, 2):
        frame["treated"] = 1.0 * (frame.firm < n_treated)
        summary = MOMRegressor(formula="x + treated").fit(frame, "y").summary(frame, cluster="firm")
        row = summary.table.loc["treated"]
        assert ("single cluster" in str(summary)) == np.isnan(row.std_err) == (n_treated == 1)
    assert row.upper - row.coef > 8 * row.std_err


@pytest.mark.parametrize("seed", range(3))
def test_a_quantile_on_tied_targets_gets_no_error(seed):
    counts = np.random.default_rng(seed).poisson(2.67, 600)
    frame = pd.DataFrame({"g": np.repeat(["a", "b"], 300), "y": counts})
    summary = MOMRegressor(loss="quantile").fit(frame, "y").summary()
    assert summary.table.std_err.isna().all()
    assert "tied targets" in str(summary)


def test_a_median_of_finely_rounded_targets_keeps_its_error():
    table = MOMRegressor(loss="absolute").fit(line(2000).round(1), "y").summary().table
    np.testing.assert_allclose(table.std_err, np.sqrt(np.pi / 2 / 2000), rtol=0.2)


def test_the_hinge_loss_gets_no_errors():
    model = MOMClassifier(loss="hinge").fit(line().assign(y=lambda f: f.y > 0), "y")
    assert "corner" in model.summary().notes[0]


@pytest.mark.parametrize("options", [{}, {"estimand": "bulk"}, {"alpha": 0.1}])
def test_the_deviance_and_the_target_s_share_are_of_the_rows_that_were_fitted(options):
    frame = line().assign(y=lambda f: f.y + 20)
    frame.loc[:9, "y"], frame.loc[10:14, "y"] = 9999, frame.y[10:15] + 4.5
    model = MOMRegressor(**options).fit(frame, "y")
    kept = model.screen(frame).weight > 0
    for summary in (model.summary(), model.summary(frame)):
        assert summary.n_set_aside == (~kept).sum() >= 10
        assert summary.deviance == pytest.approx(
            ((frame.y - model.predict(frame))[kept] ** 2).sum()
        )
        assert summary.target_set_aside == pytest.approx(frame.y[~kept].sum() / frame.y.sum())
        assert f"{summary.target_set_aside:.2%} of the target" in str(summary)
