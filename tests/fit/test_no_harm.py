"""What is odd but right stays in, what is wrong goes, and what is in doubt is named."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

from dask_mom import DataError, DataWarning, FitWarning, MOMClassifier, MOMRegressor
from tests.helpers import coefficients, linear_data, logistic_data

pytestmark = pytest.mark.filterwarnings("ignore:The fit found wrong cells")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def test_a_city_among_towns_stays(rng):
    place = rng.integers(25, size=2000)
    people = np.where(place == 0, 900, 10 + place) * rng.uniform(0.9, 1.1, 2000)
    frame = pd.DataFrame({"place": [f"p{k}" for k in place], "people": people})
    assert MOMRegressor().fit(frame, 4 * np.sqrt(people) + rng.normal(size=2000)).n_set_aside_ == 0


@pytest.mark.parametrize("curve", [np.sqrt, np.log, np.square])
def test_a_curve_along_a_long_tail_gives_least_squares(curve, rng):
    X = rng.lognormal(0, 1, (4000, 1))
    y = curve(X[:, 0]) + rng.normal(size=4000)
    assert MOMRegressor().fit(X, y).score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.03


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_a_region_with_a_law_of_its_own_stays(rng, share):
    """No column names the region, but both its depths and its targets differ from the others'."""
    apart = rng.random(2000) < share
    X = np.column_stack([rng.normal(2 * apart, np.where(apart, 0.3, 1)), rng.normal(size=2000)])
    y = np.where(apart, -5 + X[:, 1], X @ [2, 1]) + rng.normal(0, 0.3, 2000)
    assert MOMRegressor().fit(X, y).n_set_aside_ == 0


@pytest.mark.parametrize("seed", range(5))
def test_an_effect_that_levels_off_is_not_taken_for_random_labels(seed):
    rng = np.random.default_rng(seed)
    weeks, other = rng.exponential(6, 2000), rng.normal(size=2000)
    X = np.column_stack([weeks, other])
    y = rng.logistic(size=2000) < 0.8 * np.minimum(weeks, 4) - 2 + other / 2
    classical = LogisticRegression(C=1e9).fit(X, y)
    assert MOMClassifier().fit(X, y).predict_proba(X) == pytest.approx(
        classical.predict_proba(X), abs=0.01
    )


def test_small_and_large_claims_beside_flat_fees_stay(rng):
    """The fees make the column look narrow: its tail seems gross, and its low mode a factor."""
    fees, small = rng.normal(1170, 40, 12_000), rng.lognormal(np.log(1170 / 14), 0.35, 2000)
    y = np.r_[fees, small, rng.lognormal(7, 1, 11_000)]
    X = rng.normal(size=(len(y), 1))
    assert MOMRegressor().fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.02)


def test_codes_may_outnumber_the_ones_of_a_flag(rng):
    X = np.column_stack([rng.normal(size=40_000), np.arange(40_000) < 120])
    y = X @ [2, -4] + rng.normal(size=40_000)
    X[-300:, 1] = -9999
    assert MOMRegressor().fit(X, y).coef_ == pytest.approx([2, -4], abs=0.3)


def test_most_rows_may_have_a_bad_cell(rng):
    X, y, truth = linear_data(10_000, d=40)
    X[rng.random(X.shape) < 0.03] = 99_999
    model = MOMRegressor().fit(X, y)
    assert coefficients(model) == pytest.approx(truth, abs=0.08)
    assert model.n_set_aside_ < 20
    assert (model.screen(X, y)["weight"] == 0).sum() == model.n_set_aside_


def test_one_fault_does_not_vouch_for_another_in_the_same_column():
    X, y, truth = linear_data(20_000, bad=0.05)
    X[::8, 0] *= 1000
    assert coefficients(MOMRegressor().fit(X, y)) == pytest.approx(truth, abs=0.04)


def test_sparse_and_dense_columns_give_one_fit_and_one_set_of_errors(rng):
    X = rng.normal(size=(3000, 5)) * (rng.random((3000, 5)) < 0.2)
    y = X @ np.arange(5.0) + rng.normal(size=3000) * (1 + 10 * (X[:, 0] != 0))
    X[:30, 2] = -9999
    tables = [MOMRegressor().fit(x, y).summary(x, y).table for x in (X, sparse.csr_array(X))]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)


@pytest.mark.parametrize("n", [3000, 70_000])
@pytest.mark.parametrize(
    ("kind", "data"), [(MOMRegressor, linear_data), (MOMClassifier, logistic_data)]
)
def test_the_rows_set_aside_are_the_rows_flagged(kind, data, n):
    X, y, _ = data(n, bad=0.03)
    model = kind().fit(X, y)
    rows = model.screen(X, y)
    assert (rows["is_outlier"] == (rows["weight"] == 0)).all()
    assert rows["is_outlier"].sum() == model.n_set_aside_ == pytest.approx(0.03 * n, rel=0.2)


def test_every_one_of_many_levels_gets_its_effect(rng):
    level, effects = np.arange(30_000) % 1500, rng.normal(0, 10, 1500)
    frame = pd.DataFrame({"x": rng.normal(size=30_000), "shop": [f"s{k}" for k in level]})
    model = MOMRegressor().fit(frame, frame.x + effects[level] + rng.normal(size=30_000))
    assert (model.predict(frame) - frame.x)[:1500].to_numpy() == pytest.approx(effects, abs=1.2)


def test_a_target_too_large_to_square_is_refused():
    X, y, _ = linear_data(300)
    with pytest.raises(DataError, match="Rescale"):
        MOMRegressor().fit(X, 1e200 * y)


@pytest.fixture
def days(rng):
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2000) // 20, unit="D")
    frame = pd.DataFrame({"x": rng.normal(size=2000), "when": when})
    frame["site"] = np.where(np.arange(2000) % 25, "old", "new")
    return frame.assign(y=2 * frame.x + rng.normal(size=2000))


def test_a_level_that_is_set_aside_is_named_with_its_counts(days):
    days.loc[(days.site == "new") & (days.index >= 250), "x"] = -9999
    with pytest.warns(FitWarning, match=re.escape("the level 'new' of 'site' (70 of 80 rows)")):
        MOMRegressor().fit(days, "y")


@pytest.mark.parametrize("factor", [60, 1000])
def test_a_site_that_reports_in_other_units_is_named_and_moves_no_slope(days, factor):
    days["x"] += 4
    days.loc[days.site == "new", "x"] *= factor
    with pytest.warns(FitWarning, match="the level 'new' of 'site'"):
        assert MOMRegressor().fit(days, "y").coef_[0] == pytest.approx(2, abs=0.1)


def test_a_period_that_is_set_aside_is_named(days):
    days.loc[800:999, "y"] += 500
    with pytest.warns(FitWarning, match="the period from 2024-02-10 to 2024-02-19 in 'when'"):
        MOMRegressor().fit(days, "y")


def test_the_end_of_a_column_that_is_set_aside_is_named(days):
    top = days.x.nlargest(100)
    days.loc[top.index, "y"] = -9999
    with pytest.warns(FitWarning, match=rf"'x' is {top.min():.6g} or more \(100 of 100 rows"):
        MOMRegressor().fit(days, "y")


def test_far_values_are_named_with_their_count(days):
    days.loc[:59, "x"] = 999
    with pytest.warns(DataWarning, match="In 60 rows, 'x' is 999, which is a code"):
        MOMRegressor().fit(days, "y")


def test_a_repeated_row_is_named(days):
    days.loc[::4] = days.loc[1].to_numpy()
    with pytest.warns(FitWarning, match="repeated in about 25%"):
        MOMRegressor().fit(days, "y")


@pytest.mark.parametrize("seed", range(5))
def test_separated_classes_are_named(seed):
    X = np.random.default_rng(seed).normal(size=(400, 3))
    with pytest.warns(FitWarning, match="separate the classes perfectly"):
        MOMClassifier().fit(X, X[:, 0] > X[:, 1])


def test_a_level_too_rare_for_the_blocks_is_named(days):
    with pytest.warns(FitWarning, match="'new' of 'site' is in 4% of the rows"):
        MOMRegressor(refine=False, n_blocks=400).fit(days, "y", features=["x", "site"])
