"""`summary`: errors against the textbook's, and an honest answer where there are none."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from dask_mom import MOMClassifier, MOMRegressor
from tests.helpers import coefficients, linear_data, logistic_data

pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")


def textbook_errors(X, weights=1.0):
    design = np.column_stack([X, np.ones(len(X))])
    return np.sqrt(np.diag(np.linalg.inv((design.T * weights) @ design)))


def test_regression_errors_are_those_of_the_clean_rows():
    X, y, _ = linear_data(40_000, bad=0.1)
    X = X * [1, 100, 0.01, 1] + [0, 0, 0, 50]
    model = MOMRegressor().fit(X, y)
    quick, exact = model.summary(), model.summary(X, y)
    for summary in (quick, exact):
        np.testing.assert_array_equal(summary.table["coef"], coefficients(model))
        np.testing.assert_allclose(summary.table["std_err"], textbook_errors(X[y != 300]), rtol=0.1)
        assert summary.n_set_aside == pytest.approx((y == 300).sum(), rel=0.03)
    expected = coefficients(LinearRegression().fit(X, y))
    np.testing.assert_allclose(exact.table["non_robust"], expected, rtol=1e-6)
    assert "non_robust" not in quick.table
    table = model.summary(level=0.9).to_frame()
    np.testing.assert_allclose(table["upper"] - table["coef"], 1.645 * table["std_err"], rtol=1e-3)
    assert all(word in str(exact) for word in ("intercept", "std_err", "set aside", "Sandwich"))


def test_errors_follow_the_spread_of_fits_under_uneven_noise():
    fits, errors = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 1))
        y = X[:, 0] * (2 + rng.normal(size=400)) + rng.normal(0, 0.5, 400)
        row = MOMRegressor().fit(X, y).summary().table.iloc[0]
        fits.append(row["coef"])
        errors.append(row["std_err"])
    assert np.mean(errors) == pytest.approx(np.std(fits), rel=0.3)


def test_logistic_errors_and_the_plain_fit():
    X, y, truth = logistic_data(bad=0.05)
    table = MOMClassifier().fit(X, y).summary(X, y).table
    clean = X[np.abs(X).max(axis=1) < 8]
    p = expit(clean @ truth[:-1] + truth[-1])
    np.testing.assert_allclose(table["std_err"], textbook_errors(clean, p * (1 - p)), rtol=0.2)
    plain = LogisticRegression(C=1e12, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(table["non_robust"], coefficients(plain), atol=1e-4)


def test_several_classes_have_a_row_each():
    rng = np.random.default_rng(0)
    X, slopes = rng.normal(size=(3000, 2)), np.array([[1.0, -1.0, 0.0], [0.5, 0.5, -1.0]])
    y = np.array(list("abc"))[(X @ slopes + rng.gumbel(size=(3000, 3))).argmax(axis=1)]
    model = MOMClassifier().fit(X, y)
    table = model.summary(X, y).table
    assert table.loc[("b", "x1"), "coef"] == model.coef_[1, 1]
    truth = np.column_stack([slopes.T, np.zeros(3)]).ravel()
    assert (abs(table["coef"] - truth) < 3.5 * table["std_err"]).all()
    assert (table["std_err"] < 0.06).all()
    np.testing.assert_allclose(table["non_robust"], table["coef"], atol=0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": 0.1}, "penalty"),
        ({"solver": "gd", "refine": False, "n_blocks": 5}, "not refined"),
    ],
)
def test_invalid_errors_are_withheld_with_the_reason(options, words):
    X, y, _ = linear_data(500)
    model = MOMRegressor(**options).fit(X, y)
    for summary in (model.summary(), model.summary(X, y)):
        assert summary.table[["std_err", "lower", "upper", "p_value"]].isna().all(axis=None)
        assert words in str(summary)


@pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
def test_doubled_columns_have_no_errors_and_names_stay_text():
    X, y, _ = linear_data(500, d=2)
    frame = pd.DataFrame({"a": X[:, 0], "<b>\x1b[2J": X[:, 1], "copy": X[:, 0], "y": y})
    summary = MOMRegressor().fit(frame, "y").summary(frame)
    assert summary.table["std_err"].isna().tolist() == [True, False, True, False]
    assert "\x1b" not in str(summary)
    assert "&lt;b&gt;" in summary._repr_html_()


def test_wrong_arguments():
    X, y, _ = linear_data(300)
    model = MOMRegressor().fit(X, y)
    with pytest.raises(ValueError, match="needs the target"):
        model.summary(X)
    with pytest.raises(ValueError, match="needs X"):
        model.summary(y=y)
    with pytest.raises(ValueError, match="level"):
        model.summary(level=95)
    assert "not the data of the fit" in str(model.summary(X[:100], y[:100]))
