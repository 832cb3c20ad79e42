"""What a formula means, and what a wrong one is told."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from dask_mom import DataError, DataWarning, MOMClassifier, MOMRegressor, load, save
from tests.design.houses import FORMULA, error, houses


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (FORMULA.replace("log", "np.log"), None),
        ("region:size + sqrt(area)", "region:size + np.sqrt(area)"),
        ("region:kind", None),
        ("kind + region:kind:size", None),
        ("(region + kind + size)**2 - kind:size", None),
        ("bs(age, df=4, degree=2):region + bs(area, knots=[60, 120.5])", None),
        ("bs(age, df=4)*bs(area, df=3)", None),
        ("poly(age, 3) + I(area / 2 - size**2)", "age + I(age**2) + I(age**3) + I(area/2-size**2)"),
        ("C(zip)*region*kind*size", None),
    ],
)
def test_predictions_are_those_of_statsmodels(ours, theirs):
    frame = houses()
    new = houses(300, 1).query("1 < age < 79 and 32 < area < 198")
    model = MOMRegressor(formula=ours).fit(frame, "y")
    reference = smf.ols(f"y ~ {theirs or ours}", frame).fit()
    np.testing.assert_allclose(model.predict(new), reference.predict(new), atol=1e-5)
    assert len(model.coef_) == reference.df_model


@pytest.mark.parametrize(
    "formula",
    [
        "region/size + (kind + new)/age",
        "I(size > 0):age + I((age >= 40) & ~(region == 'east')) + C(area < 99)",
        "new:kind + new:size",
        "C(zip) + zip:size + np.maximum(age - 30, 0)",
        "bs(age, knots=(20, 20, 50, 50, 50, 50)) - 1 + kind",
        "0 + new + Q('size')",
    ],
)
def test_the_rest_of_the_language_is_patsy_s(formula):
    frame = houses().assign(new=lambda f: f.base > 0.5)
    model = MOMRegressor(formula=formula).fit(frame, "y")
    reference = smf.ols(f"y ~ {formula}", frame).fit()
    np.testing.assert_allclose(model.predict(frame), reference.fittedvalues, atol=1e-5)
    assert len(model.summary().table) == len(reference.params)


def test_a_chosen_reference_level_survives_a_file_and_a_stream(tmp_path):
    frame, terms = houses(), "C(region, Treatment('west'))*size + C(zip, Treatment(reference=102))"
    model = MOMRegressor(formula=terms).fit(frame, "y")
    reference = smf.ols(f"y ~ {terms}", frame).fit()
    np.testing.assert_allclose(sorted(model.coef_), sorted(reference.params[1:]), atol=1e-6)
    assert "region=north:size" in model.coef_names_
    save(model, tmp_path / "model.json")
    np.testing.assert_array_equal(
        load(tmp_path / "model.json").predict(frame), model.predict(frame)
    )
    stream = MOMRegressor(formula=terms).partial_fit(frame[:700], "y").partial_fit(frame[700:], "y")
    np.testing.assert_allclose(stream.predict(frame), model.predict(frame), atol=1e-4)


def test_booleans_are_levels_in_any_container_and_numbers_in_an_older_model(tmp_path):
    frame = houses(300).assign(new=lambda f: f.base > 0)
    frame.to_csv(tmp_path / "houses.csv", index=False)
    for X in (
        frame.astype({"new": object}),
        frame.astype({"new": "boolean"}),
        tmp_path / "houses.csv",
    ):
        model = MOMRegressor(formula="new:size").fit(X, "y")
        assert model.coef_names_ == ["new=False:size", "new=True:size"]
    assert MOMRegressor(formula="new*size").fit(frame, "y").coef_names_[::2] == ["new", "new:size"]
    # Files of earlier releases list no booleans, as this one does not.
    older = MOMRegressor(formula="new:size").fit(frame.astype({"new": int}), "y")
    expected = older.intercept_ + older.coef_[0] * frame.new * frame["size"]
    np.testing.assert_allclose(older.predict(frame), expected)


def test_without_an_intercept_the_first_term_has_every_level():
    frame = houses()
    model = MOMRegressor(formula="region + kind + size", fit_intercept=False).fit(frame, "y")
    reference = smf.ols("y ~ 0 + region + kind + size", frame).fit()
    np.testing.assert_allclose(model.predict(frame), reference.fittedvalues, atol=1e-5)


def test_log_odds_with_an_offset_are_those_of_statsmodels():
    frame = houses()
    eta = frame.y - frame.y.mean() + frame.base
    frame["y"] = 1 * (eta > np.random.default_rng(1).logistic(size=len(frame)))
    terms = "np.log(area) + region*size"
    model = MOMClassifier(formula=f"{terms} + offset(base)").fit(frame, "y")
    reference = smf.logit(f"y ~ {terms}", frame, offset=frame.base).fit(disp=False)
    np.testing.assert_allclose(model.predict_proba(frame)[:, 1], reference.predict(), atol=1e-3)


def test_names_of_coefficients_and_columns():
    frame = houses().rename(columns={"area": "floor area", "age": "Age"})
    model = MOMRegressor(formula="log(`floor area`) + poly(age, 2) + kind:size").fit(frame, "y")
    assert list(model.feature_names_in_) == ["floor area", "Age", "kind", "size"]
    assert model.coef_names_[:3] == ["log(`floor area`)", "poly(age, 2)[0]", "poly(age, 2)[1]"]
    assert sorted(model.coef_names_[3:]) == ["kind=flat:size", "kind=house:size"]


def test_the_columns_of_an_array_are_x0_and_so_on():
    frame = houses()
    X = frame[["size", "zip", "area"]].to_numpy()
    model = MOMRegressor(formula="log(x2) + x0:x1").fit(X, frame.y)
    named = MOMRegressor(formula="log(area) + size:zip").fit(frame, "y")
    np.testing.assert_allclose(model.predict(X), named.predict(frame))
    with pytest.raises(DataError, match="needs a data frame"):
        MOMRegressor(formula="C(x1)").fit(X, frame.y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ area", "right-hand side only"),
        ("", "at its start"),
        ("area + ", r"after 'area \+'"),
        ("area size", "after 'area', but has 'size'"),
        ("log(area + size", r"needs '\)'"),
        ("size + lg(area)", r"'lg\(area\)' calls none of the functions"),
        ("size + area**2", r"'area\*\*2' is no term"),
        ("(size - 1):age", "inside a product"),
        ("size/1", "is no term"),
        ("I(0 < age < 9)", "& between two comparisons"),
        ("age > 9", "is no term"),
        ("I(age == 'old')", "needs text"),
        ("I(region > 'east')", "only be compared"),
        ("I(region == 'est')", "no level 'est'"),
        ("C(region, Treatment('est'))", "no level 'est'. It has 'north'"),
        ("C(region, Sum)", "a reference level"),
        ("C(kind, Treatment('flat')) + C(kind, Treatment('house')):age", "contradicts"),
        ("bs(age, df=2)", r"'bs\(age, df=2\)' needs a whole number from 3"),
        ("bs(age, dof=5)", "cannot take 'dof=5'"),
        ("bs(age, knots=age)", "a list of numbers"),
        ("log(bs(age))", r"'bs\(age\)' cannot stand inside"),
        ("C(zip + 1)", "name alone"),
        ("size:offset(base)", "offset in an interaction"),
        ("size + log(region)", r"'log\(region\)' needs numbers"),
        ("size + log(aera)", "'aera'"),
        ("size + log(y)", "'y'"),
        ("age + AGE", "(?i)'age'"),
        ("log(-area)", r"'log\(-area\)' is undefined in most rows"),
        ("(" * 99 + "age" + ")" * 99, "nested"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "more than"),
        (["age"], "must be a string"),
    ],
)
def test_a_wrong_formula_is_told_where(formula, message):
    with pytest.raises(ValueError, match=message):
        MOMRegressor(formula=formula).fit(houses(100), "y")


@pytest.mark.parametrize(
    "formula",
    ["I(open('ran', 'w'))", "__import__('os').mkdir('ran')", "np.save(ran, age)", "I(age.real)"],
)
def test_a_formula_is_never_python(formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"formula|'age\.real'"):
        MOMRegressor(formula=formula).fit(houses(100), "y")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("term", ["bs(age, df=5)", "poly(age, 4)"])
def test_bad_cells_move_no_knot_and_are_blamed_by_their_column(term):
    frame = houses()
    frame.loc[:149, "age"] = 9999
    frame.loc[150:169, "area"] *= 1e4
    frame.loc[170:179, "y"] += 30
    formula = FORMULA.replace("bs(age, df=5)", term)
    model = MOMRegressor(formula=formula).fit(frame, "y")
    clean = MOMRegressor(formula=formula).fit(frame[180:], "y")
    assert error(model) < 1.05 * error(clean)
    found = model.screen(frame)
    assert list(found.column[:180]) == ["age"] * 150 + ["area"] * 20 + ["y"] * 10
    assert (found.value[:150] == 9999).all()
    assert np.abs(found.expected - houses().age)[:150].mean() < 20  # the centre's is 20
    assert found.is_outlier.sum() == model.n_set_aside_ == 180


def test_a_row_in_which_a_term_is_undefined_is_bad_and_has_no_prediction():
    frame = houses()
    frame.loc[:9, "area"] = 0
    with pytest.warns(DataWarning, match=r"'log\(area\)' is undefined in 10 rows"):
        model = MOMRegressor(formula=FORMULA).fit(frame, "y")
    assert model.n_set_aside_ == 10
    assert list(model.screen(frame).column[:10]) == ["area"] * 10
    with pytest.raises(DataError, match=r"log\(area\)"):
        model.predict(frame)
    found = model.set_params(missing="drop").predict(frame)
    assert list(np.flatnonzero(found.isna())) == list(range(10))


def test_a_spline_goes_on_straight():
    model = MOMRegressor(formula="bs(age)").fit(houses(), "y")
    steps = np.diff(model.predict(pd.DataFrame({"age": [90.0, 100, 110, 120]})))
    np.testing.assert_allclose(steps, steps[0])
    assert steps[0] != 0


def test_a_new_level_counts_as_the_most_frequent_in_every_term():
    model, new = MOMRegressor(formula="region:size + region:kind").fit(houses(), "y"), houses(20)
    with pytest.warns(DataWarning, match="region"):
        found = model.predict(new.assign(region="south"))
    np.testing.assert_allclose(found, model.predict(new.assign(region="north")))
