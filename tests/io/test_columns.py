"""Columns of every type and every degenerate kind."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dask_mom import DataError, DataWarning, MOMClassifier, MOMRegressor, load, read_table, save
from tests.helpers import coefficients, linear_data, logistic_data

N = 3000


@pytest.fixture
def frame():
    X, y, _ = linear_data(N, d=2)
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y})


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda c, t=t: c.astype(t) for t in ("int8", "uint64", "Int32", "Float64", "float16")),
        *(lambda c, t=t: c.astype(t) for t in ("bool", "boolean", "int64[pyarrow]", object)),
        lambda c: c.map(Decimal),
        lambda c: c.map(Decimal).astype(pd.ArrowDtype(pa.decimal128(5, 2))),
    ],
)
def test_every_numeric_type_counts_as_floats(frame, rng, convert):
    frame["c"] = rng.integers(2, size=N)
    wanted = MOMRegressor().fit(frame.astype(float), "y")
    found = MOMRegressor().fit(frame.assign(c=convert(frame.c)), "y")
    np.testing.assert_array_equal(coefficients(found), coefficients(wanted))


def test_levels_are_matched_by_label_across_files_and_at_predict(frame, rng, tmp_path):
    frame["kind"] = np.r_[rng.choice(["p", "q"], 2000), rng.choice(["r", "q"], 1000)]
    frame["y"] += frame.kind.map({"p": 3, "q": 0, "r": -7})
    frame[:2000].astype({"kind": "category"}).to_parquet(tmp_path / "0.parquet")
    frame[2000:].to_parquet(tmp_path / "1.parquet")
    save(MOMRegressor().fit(read_table(tmp_path), "y"), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.coef_names_ == ["a", "b", "kind=p", "kind=r"]
    assert model.coef_[2:] == pytest.approx([3, -7], abs=0.2)
    new = pd.DataFrame({"a": 0.0, "b": 0.0, "kind": pd.Categorical(["r", "unseen", "q"])})
    with pytest.warns(DataWarning, match="kind"):
        predicted = model.predict(new)
    assert predicted.tolist() == pytest.approx(model.intercept_ + np.r_[model.coef_[3], 0, 0])


@pytest.mark.parametrize("n", [N, 30_000])
def test_an_id_column_is_refused_by_name(n):
    table = pd.DataFrame({"order": [f"A{i}" for i in range(n)], "x": 1.0, "y": 1.0})
    with pytest.raises(DataError, match=r"'order'.*ID"):
        MOMRegressor().fit(table, "y")


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_timestamps_are_seconds(frame, unit):
    days = np.arange(N) % 400
    frame["when"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).as_unit(unit)
    model = MOMRegressor().fit(frame.assign(y=frame.y + 0.5 * days), "y")
    assert model.coef_[2] * 86_400 == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize("hole", [np.nan, np.inf, -np.inf])
def test_a_missing_value_in_the_last_chunk_alone(frame, hole):
    frame.loc[N - 2 :, "b"] = hole
    lazy = dd.from_pandas(frame, npartitions=5)
    with pytest.raises(DataError, match=r"2 .*'b'|'b'.* 2"):
        MOMRegressor().fit(lazy, "y")
    model = MOMRegressor(missing="drop").fit(lazy, "y")
    assert (model.n_rows_, model.n_dropped_) == (N - 2, 2)
    assert model.predict(lazy).compute().isna().tolist() == [False] * (N - 2) + [True] * 2
    reason = "missing" if np.isnan(hole) else "feature"  # an infinity is a wrong cell
    assert model.screen(lazy).compute().reason.tolist()[N - 2 :] == [reason] * 2


def test_columns_are_matched_by_name_at_predict(frame):
    model = MOMRegressor().fit(frame, "y")
    shuffled = frame.assign(unused="text")[["unused", "b", "a"]]
    pd.testing.assert_series_equal(model.predict(shuffled), model.predict(frame))
    with pytest.raises(DataError, match="no column 'a'"):
        model.predict(frame[["b", "y"]])


@pytest.mark.parametrize(
    ("extra", "named"),
    [
        (lambda f: {"flat": 7.0}, "flat"),
        (lambda f: {"twin": f.b}, "twin"),
        (lambda f: {"up": f.b > 0, "down": f.b <= 0}, "down"),
    ],
)
def test_degenerate_columns_are_named_and_harmless(frame, extra, named):
    wider = frame.assign(**extra(frame))
    with pytest.warns(DataWarning, match=named):
        model = MOMRegressor().fit(wider, "y")
    assert model.coef_[0] == pytest.approx(1, abs=0.06)
    assert np.abs(model.predict(wider) - MOMRegressor().fit(frame, "y").predict(frame)).max() < 0.1


def test_a_mostly_zero_column_and_a_ten_row_level_keep_their_effects(frame, rng):
    frame["rare"] = rng.exponential(size=N) * (rng.random(N) < 0.2)
    frame["kind"] = np.where(np.arange(N) < 10, "small", "large")
    frame["y"] += 9 * frame.rare + 50 * (frame.kind == "small")
    assert MOMRegressor().fit(frame, "y").coef_[2:] == pytest.approx([9, 50], rel=0.02)


@pytest.mark.parametrize("n", [30, 50_000])
def test_an_exact_line_is_exact_despite_bad_rows(n):
    X = linear_data(n, d=2)[0]
    y = X @ [2.0, -3.0] + 1
    y[::10] = 99
    model = MOMRegressor().fit(X, y)
    assert coefficients(model) == pytest.approx([2, -3, 1], abs=1e-8)
    assert model.screen(X, y).is_outlier.tolist() == (y == 99).tolist()


@pytest.mark.parametrize("value", [0.0, 4.5])
def test_a_constant_target(frame, value):
    model = MOMRegressor().fit(frame.assign(y=value), "y")
    assert coefficients(model) == pytest.approx([0, 0, value], abs=1e-10)
    assert 0 < model.scale_ <= 1e-6


def test_a_mostly_zero_target_is_no_all_zero_model(frame):
    frame["y"] = (frame.y - frame.y.quantile(0.7)).clip(lower=0)
    wanted = np.linalg.lstsq(frame[["a", "b"]].assign(one=1.0), frame.y)[0]
    assert coefficients(MOMRegressor().fit(frame, "y")) == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("n", [N, 50_000])
def test_huge_and_tiny_features_side_by_side(n):
    X, y, _ = linear_data(n, d=2, bad=0.05)
    wanted = MOMRegressor().fit(X, y)
    found = MOMRegressor().fit(X * [1e3, 1e-7] + [1.7e12, 1e-6], y)
    assert found.coef_ * [1e3, 1e-7] == pytest.approx(wanted.coef_, rel=1e-5)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [0.0, 1.0]])
def test_labels_of_every_type(labels):
    X, y, _ = logistic_data(N)
    model = MOMClassifier().fit(X, np.array(labels)[y])
    assert model.classes_.tolist() == labels
    assert model.predict_proba(X).shape == (N, 2)
    np.testing.assert_array_equal(
        model.predict(X) == labels[1], MOMClassifier().fit(X, y).predict(X)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_separable_classes_have_finite_coefficients(rng, n_classes):
    y = rng.integers(n_classes, size=N)
    X = np.column_stack([10 * y, np.zeros(N)]) + rng.normal(size=(N, 2))
    model = MOMClassifier().fit(X, y)
    assert np.abs(model.coef_).max() < 100
    assert model.predict_proba(X).shape == (N, n_classes)
    assert model.score(X, y) == 1


def test_limits_are_refused_by_name(rng):
    with pytest.raises(DataError, match="1,000 different values"):
        MOMClassifier().fit(rng.normal(size=(N, 1)), np.arange(N) // 2)
    with pytest.raises(DataError, match="limit is 2,000,000"):
        MOMRegressor().fit(np.zeros((2, 2_000_001)), np.zeros(2))


def test_a_column_that_costs_most_rows_is_named(frame):
    with pytest.warns(DataWarning, match=r"Only 1,000 of 3,000 rows.*'b'"):
        MOMRegressor(missing="drop").fit(frame.assign(b=frame.b[:1000]), "y")
