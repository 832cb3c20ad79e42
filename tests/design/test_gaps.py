"""With missing="keep", a gap costs no row."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import sparse

from dask_mom import MOMClassifier, MOMRegressor
from tests.design.houses import FORMULA, error, houses, with_gaps


def test_a_gap_is_the_centre_and_a_coefficient_of_its_own():
    frame = with_gaps(houses())
    frame.loc[:4, "y"] = np.nan
    model = MOMRegressor(missing="keep").fit(frame, "y", features=["age", "size", "region"])
    assert (model.n_rows_, model.n_dropped_, model.n_set_aside_) == (1495, 5, 0)
    assert {name for name in model.coef_names_ if "missing" in name} == {
        "age=missing",
        "region=missing",
    }
    filled = frame.assign(gap=frame.age.isna()).fillna({"age": 0, "region": "?"})
    reference = smf.ols("y ~ age + gap + size + region", filled).fit()
    np.testing.assert_allclose(model.predict(frame), reference.predict(filled), atol=1e-5)


def test_a_column_that_had_no_gap_takes_its_centre():
    frame = houses()
    model = MOMRegressor(formula=FORMULA).fit(frame, "y").set_params(missing="keep")
    found = model.predict(frame.assign(area=np.nan, region=None))
    usual = frame.assign(area=frame.area.median(), region="north")
    np.testing.assert_allclose(found, model.predict(usual), atol=1e-2)


def test_the_cells_that_are_there_are_judged():
    frame = with_gaps(houses())
    bad = frame.index[frame.age.isna()][:10]
    frame.loc[bad, "area"] = 1e7
    model = MOMRegressor(formula=FORMULA, missing="keep").fit(frame, "y")
    found = model.screen(frame)
    assert list(frame.index[found.is_outlier]) == list(bad)
    assert set(found.column[bad]) == {"area"}
    assert error(model) < 0.15


def test_a_gap_in_a_strong_column_is_no_wrong_target():
    frame = houses().assign(y=lambda f: f.y + 20 * f.base)
    frame.loc[:99, "base"] = np.nan
    model = MOMRegressor(formula=f"{FORMULA} + base", missing="keep").fit(frame, "y")
    assert model.n_set_aside_ == 0


def test_a_gap_may_tell_the_class():
    frame = with_gaps(houses())
    frame["y"] = 3 * frame.age.isna() + frame["size"] > np.random.default_rng(1).logistic(size=1500)
    model = MOMClassifier(missing="keep").fit(frame, "y", features=["age", "size"])
    assert model.coef_[0, model.coef_names_.index("age=missing")] == pytest.approx(3, abs=0.8)
    assert not model.predict(frame).isna().any()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_arrays_give_what_the_frame_gives_and_are_left_alone(container):
    frame = with_gaps(houses())
    X = container(frame[["age", "size"]].to_numpy(copy=True))
    named = MOMRegressor(missing="keep").fit(frame[["age", "size"]], frame.y)
    found = MOMRegressor(missing="keep").fit(X, frame.y).predict(X)
    np.testing.assert_allclose(found, named.predict(frame), atol=1e-5)
    assert np.isnan(X.sum())


def test_a_column_of_gaps_alone():
    frame = houses().assign(age=np.nan, kind=None).astype({"kind": "string"})
    with pytest.warns(match="age"):
        model = MOMRegressor(missing="keep").fit(frame, "y", features=["age", "kind", "size"])
    alone = MOMRegressor().fit(frame, "y", features=["size"])
    np.testing.assert_allclose(model.predict(frame), alone.predict(frame), atol=1e-5)
