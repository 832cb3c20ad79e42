"""`screen` for a numeric target: which rows, and why."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from benchmarks import problems
from dask_mom import DataError, DataWarning, MOMLasso, MOMRegressor, load, read_table, save
from tests.helpers import CountingArray, linear_data

COLUMNS = ["score", "is_outlier", "reason", "column", "residual", "leverage", "source", "row"]
COLUMNS += ["weight", "value", "expected", "cause"]
pytestmark = pytest.mark.filterwarnings("ignore::dask_mom.FitWarning")


@pytest.fixture(scope="module")
def shop():
    """A clean frame, and the model of its price. The weight has no effect."""
    rng = np.random.default_rng(0)
    n = 3000
    frame = pd.DataFrame(
        {
            "size": rng.normal(50, 5, n),
            "weight": rng.normal(10, 1, n),
            "town": rng.choice(["ash", "elm", "oak"], n),
        },
        index=pd.Index(np.arange(n) * 2, name="order"),
    )
    frame["price"] = 2 * frame["size"] + 30 * (frame["town"] == "oak") + rng.normal(size=n)
    return frame, MOMRegressor().fit(frame, "price")


def flags(X, y, **options):
    return MOMRegressor(**options).fit(X, y).screen(X, y)["is_outlier"].to_numpy()


@pytest.mark.parametrize("kind", ["response", "leverage", "silent", "sentinel", "point"])
def test_spoiled_rows_are_found_and_no_others(kind):
    case = problems.regression(kind, 0.1, n=5000, d=5)
    flagged = flags(case.X, case.y)
    assert flagged[case.bad].mean() >= 0.99
    assert flagged[~case.bad].mean() <= 0.001


def test_rows_of_a_rival_model_do_not_pass_for_a_heavy_tail():
    case = problems.regression("rival", 0.1, n=10_000)
    assert flags(case.X, case.y)[case.bad].mean() >= 0.65


def test_each_kind_of_row_gets_its_reason_and_column(shop):
    frame, model = shop
    rows = frame.iloc[:6].copy()
    rows.iloc[1, [0, 3]] += [500, 1000]  # far out, and on the line
    rows.iloc[2, 0] += 60
    rows.iloc[3, 3] -= 40
    rows.iloc[4, 1] = -9999
    rows.iloc[5, 1] += 10  # of no consequence, but as wrong as the detector finds it
    result = model.screen(rows)
    assert list(result) == COLUMNS
    reasons = ["ok", "good_leverage", "bad_leverage", "target", "feature", "feature"]
    assert result["reason"].tolist() == reasons
    assert result["column"].dropna().tolist() == ["size", "price", "weight", "weight"]
    assert result["is_outlier"].tolist() == [False, False, True, True, True, True]
    np.testing.assert_allclose(result["residual"], rows["price"] - model.predict(rows), atol=1e-9)
    assert result["score"].iloc[3] == pytest.approx(40, rel=0.1)
    assert result["leverage"].iloc[1] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_cell_that_is_only_odd_for_its_row_takes_the_blame_from_the_target(storage):
    rng = np.random.default_rng(0)
    true = rng.normal(20, 5, (3000, 1)) + 0.5 * rng.normal(size=(3000, 3))
    y = true @ [4.0, 1.0, 0.0] + rng.normal(size=3000)
    model = MOMRegressor().fit(storage(true), y)
    X, wrong = true[:4].copy(), y[:4] + np.array([0, 30, 0, 0])
    X[0, 0], X[2, 1], X[3, 2] = X[0, 0] + 6, 1e300, -9999
    found = model.screen(storage(X), wrong)
    assert found["column"].tolist() == ["x0", "y", "x1", "x2"]
    assert found["value"].tolist() == [X[0, 0], wrong[1], 1e300, -9999]
    np.testing.assert_allclose(found["expected"], [true[0, 0], y[1], *true[[2, 3], [1, 2]]], atol=2)
    np.testing.assert_allclose(model.screen(storage(X))["expected"][2:], true[2:4, 0], atol=2)


@pytest.mark.parametrize("loss", ["squared", "huber", "absolute"])
def test_the_outliers_are_the_rows_of_weight_zero(loss):
    case = problems.regression("units", 0.1, n=3000, d=4)
    model = MOMRegressor(loss=loss).fit(case.X, case.y)
    found = model.screen(case.X, case.y)
    assert found["is_outlier"].equals(found["weight"] == 0)
    assert found["is_outlier"].sum() == model.n_set_aside_ > 200
    assert found["expected"].notna().equals(found["is_outlier"])


def test_without_a_target_only_features_are_judged(shop):
    frame, model = shop
    rows = frame.drop(columns="price")
    rows.iloc[7, 0] = 500
    result = model.screen(rows)
    assert np.flatnonzero(result["is_outlier"]).tolist() == [7]
    assert result.iloc[7][["reason", "column"]].tolist() == ["feature", "size"]
    assert result["residual"].isna().all()


def test_a_score_does_not_depend_on_the_batch(shop):
    frame, model = shop
    spoiled = frame.assign(price=frame["price"].where(np.arange(len(frame)) < 3, 1e6))
    judged = COLUMNS[:6]
    alone = model.screen(frame.iloc[[1]])[judged]
    pd.testing.assert_frame_equal(alone, model.screen(spoiled)[judged].iloc[[1]], rtol=1e-9)


def test_the_threshold_is_adjustable_and_checked(shop):
    frame, model = shop
    result = model.screen(frame, threshold=2)
    assert result["is_outlier"].equals(result["score"] > 2)
    assert result["is_outlier"].mean() == pytest.approx(0.0455, abs=0.012)
    for wrong in (0, -1, np.nan, "high", True):
        with pytest.raises(ValueError, match="threshold"):
            model.screen(frame, threshold=wrong)
    with pytest.raises(NotFittedError):
        MOMRegressor().screen(frame)


@pytest.mark.parametrize("noise", ["student", "skewed"])
def test_a_heavy_tail_is_told_from_gross_errors(noise):
    X, _, truth = linear_data(20_000)
    rng = np.random.default_rng(1)
    errors = rng.standard_t(3, len(X)) if noise == "student" else rng.lognormal(0, 0.8, len(X))
    y = X @ truth[:-1] + errors
    y[:400] += 300
    result = MOMRegressor(estimand="bulk").fit(X, y).screen(X, y)
    assert result["is_outlier"][:400].all()
    assert result["is_outlier"][400:].mean() < 0.001
    assert (result["reason"] == "heavy_tail").mean() > 0.005
    by_flag = result.groupby("is_outlier")["score"]
    assert by_flag.min()[True] > by_flag.max()[False]


@pytest.mark.parametrize("driver", ["level", "indicator", "column"])
def test_rows_are_judged_by_their_own_noise(driver):
    rng = np.random.default_rng(2)
    n = 8000
    loud, x = rng.random(n) < 0.1, rng.uniform(0, 10, n)
    scale = 0.5 + x if driver == "column" else np.where(loud, 20.0, 1.0)
    X = pd.DataFrame({"x": x, "site": np.where(loud, "b", "a") if driver == "level" else loud})
    y = 3 * x + scale * rng.normal(size=n)
    y[:160] += 12 * scale[:160]
    flagged = flags(X, y)
    assert flagged[:160].mean() > 0.97
    assert flagged[160:].mean() < 0.001


def test_claims_in_a_mostly_zero_target_are_not_outliers():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(10_000, 2))
    y = rng.lognormal(7, 1, len(X)) * (rng.random(len(X)) < 0.08)
    y[:20] = 1e7
    flagged = flags(X, y)
    assert flagged[:20].all()
    assert flagged[20:].mean() < 0.001


def test_long_tailed_features_are_not_errors():
    rng = np.random.default_rng(4)
    X = rng.pareto(1.5, (10_000, 3))
    y = X @ [1.0, -2.0, 0.0] + rng.normal(size=len(X))
    model = MOMRegressor().fit(X, y)
    assert model.screen(X, y)["is_outlier"].mean() < 0.001
    assert model.screen(X)["is_outlier"].mean() < 0.002


def test_an_exact_line_flags_only_what_leaves_it():
    X, _, truth = linear_data(500)
    y = X @ truth[:-1]
    y[9] += 0.01
    assert np.flatnonzero(flags(X, y)).tolist() == [9]


def test_values_that_overflow_are_outliers(shop):
    frame, model = shop
    result = model.screen(frame.iloc[:2].assign(size=[1.7e308, -1.7e308], weight=1e308))
    assert result["is_outlier"].all()
    assert result["score"].notna().all()


def test_missing_values_follow_the_setting(shop):
    frame, model = shop
    holed = frame.copy()
    holed.iloc[1, 0], holed.iloc[2, 2], holed.iloc[3, 3] = np.nan, None, np.inf
    with pytest.raises(DataError, match="1 in column 'size'"):
        model.screen(holed)
    result = MOMRegressor(missing="drop").fit(holed, "price").screen(holed)
    assert result["reason"].iloc[:5].tolist() == ["ok", "missing", "missing", "target", "ok"]
    assert result[["score", "column", "residual", "leverage"]].iloc[1:3].isna().all(axis=None)
    assert result["is_outlier"].iloc[1:4].tolist() == [False, False, True]


def test_a_new_level_is_warned_of_and_blamed(shop):
    frame, model = shop
    rows = frame.iloc[:2].assign(town=["yew", "ash"], price=1000.0)
    with pytest.warns(DataWarning, match="yew"):
        assert model.screen(rows)["column"].tolist() == ["town", "price"]


def test_lazy_input_gives_a_lazy_frame_with_the_same_rows(shop):
    frame, model = shop
    frame = frame.assign(key=[f"k{i}" for i in range(len(frame))])
    expected = model.screen(frame, id_column="key")
    assert expected.index.equals(frame.index)
    assert expected["key"].tolist() == frame["key"].tolist()
    lazy = dd.from_pandas(frame, npartitions=3)
    with dask.config.set(scheduler=lambda *a, **k: pytest.fail("computed")):
        result = model.screen(lazy, id_column="key")
    found = result.compute()
    assert found["source"].nunique() == 3
    assert found["key"].tolist() == frame["key"].tolist()
    pd.testing.assert_frame_equal(found[COLUMNS[:6]], expected[COLUMNS[:6]])
    with pytest.raises(ValueError, match="result column"):
        model.screen(frame.assign(row=1), id_column="row")


def test_rows_of_files_keep_their_place_and_a_saved_model_agrees(shop, tmp_path):
    frame, model = shop
    (tmp_path / "t").mkdir()
    frame.iloc[:1000].to_parquet(tmp_path / "t/a.parquet", index=False)
    frame.iloc[1000:].to_parquet(tmp_path / "t/b.parquet", index=False, row_group_size=700)
    save(model, tmp_path / "model.json")
    result = load(tmp_path / "model.json").screen(read_table(tmp_path / "t")).compute()
    np.testing.assert_allclose(result["score"], model.screen(frame)["score"], atol=1e-9)
    assert result["source"].iloc[1000].endswith("b.parquet")
    assert result["row"].tolist() == [*range(1000), *range(2000)]


def test_a_summary_reads_each_chunk_once():
    X, y, _ = linear_data(bad=0.05)
    counted = CountingArray(X, 500)
    summary = MOMRegressor().fit(X, y).screen_summary(counted.array, da.from_array(y, 500))
    assert counted.passes == 1
    assert summary["n_rows"].tolist() == [500] * 4
    assert summary["n_outliers"].sum() == (y == 300).sum()


def test_sparse_and_wide_tables():
    rng = np.random.default_rng(5)
    X = sparse.random_array((2000, 30), density=0.1, rng=rng, format="csr")
    y = X @ rng.normal(0, 5, 30) + rng.normal(size=2000)
    y[:20] = 500
    assert np.flatnonzero(flags(X, y)).tolist() == list(range(20))
    X = rng.normal(size=(120, 200))
    y = 8 * X[:, :3].sum(axis=1) + rng.normal(size=120)
    y[:4] = 1000
    result = MOMLasso(alpha=0.3).fit(X, y).screen(X, y)
    assert np.flatnonzero(result["is_outlier"]).tolist() == list(range(4))
