import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from dask_mom import MOMOutlierDetector

N = 20_000


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "normal": rng.normal(size=N),
            "skewed": rng.lognormal(size=N),
            "count": rng.poisson(1.0, N),
            "mostly zero": rng.exponential(size=N) * (rng.random(N) < 0.05),
            "shop": rng.choice(["a", "b"], N),
        }
    )


def test_awkward_columns_raise_few_alarms(table):
    assert np.mean(MOMOutlierDetector().fit(table).predict(table) == -1) < 0.002


@pytest.mark.parametrize("column", ["normal", "skewed", "count", "mostly zero"])
def test_a_sentinel_is_found_and_its_column_blamed(table, column):
    table.loc[::20, column] = -9999
    lazy = dd.from_pandas(table, npartitions=3)
    found = MOMOutlierDetector().fit(lazy).screen(lazy).compute()[::20]
    assert found.is_outlier.all()
    assert set(found.column) == {column}


def test_rows_that_break_a_correlation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 1)) + 0.2 * rng.normal(size=(N, 6))
    bad = np.arange(N) < 400
    X[bad] = rng.permuted(X[bad], axis=0)
    ours, forest = (
        roc_auc_score(~bad, model.fit(X).score_samples(X))
        for model in (MOMOutlierDetector(), IsolationForest(random_state=0))
    )
    assert ours > max(forest, 0.98)


def sizes(n=3000):
    """Three lengths that go together, and a weight that follows from them."""
    rng = np.random.default_rng(1)
    lengths = rng.lognormal(2, 0.3, (n, 1)) * rng.lognormal(0, 0.03, (n, 3)) * [1, 0.8, 0.5]
    weight = lengths.prod(axis=1) * rng.lognormal(0, 0.03, n)
    return pd.DataFrame(lengths, columns=["a", "b", "c"]).assign(weight=weight)


@pytest.mark.parametrize("gaps", [0, 0.15])
@pytest.mark.parametrize("spoil", [lambda v: 10 * v, lambda v: v / 10, lambda v: 0 * v - 9999])
def test_the_wrong_cell_is_blamed_with_what_it_should_have_been(spoil, gaps):
    true, rng = sizes(), np.random.default_rng(2)
    table = true.mask(rng.random(true.shape) < gaps)
    detector = MOMOutlierDetector(missing="keep").fit(table)
    table = table[table.notna().sum(axis=1) > 2]
    for name in table:
        rows = table.dropna(subset=name)[:100]
        found = detector.screen(rows.assign(**{name: spoil(rows[name])}))
        assert found["is_outlier"].mean() > 0.7
        assert (found["column"].dropna() == name).mean() > 0.95
        found = found[found["column"] == name]
        np.testing.assert_array_equal(found["value"], spoil(rows[name][found.index]))
        assert abs(found["expected"] / rows[name] - 1).median() < 0.1


def test_the_leverage_of_a_normal_row_is_its_mahalanobis_distance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 1)) + 0.3 * rng.normal(size=(5000, 5))
    exact = np.einsum("ij,jk,ik->i", X, np.linalg.inv(np.cov(X.T)), X) ** 0.5
    found = MOMOutlierDetector().fit(X).screen(X)["leverage"]
    assert np.abs(found / exact - 1).mean() < 0.05


def test_gaps_cost_no_row_and_raise_no_alarm(table):
    table = table.mask(np.random.default_rng(0).random(table.shape) < [0.1, 0.8, 0.3, 0.1, 0.2])
    table.loc[0], table.loc[1, "normal"], table.loc[2, "normal"] = np.nan, 50, np.inf
    detector = MOMOutlierDetector(missing="keep").fit(table)
    found = detector.screen(table)
    assert (detector.n_rows_, detector.n_dropped_) == (N, 0)
    assert found["reason"][:3].tolist() == ["missing", "feature", "feature"]
    assert (found["reason"] == "missing").sum() == table.isna().all(axis=1).sum()
    assert found["is_outlier"].mean() < 0.002
    np.testing.assert_array_equal(detector.predict(table)[:3], [np.nan, -1, -1])


@pytest.mark.filterwarnings("ignore::dask_mom.DataWarning")
def test_a_group_that_the_other_columns_foretell_is_real_and_scattered_errors_are_not():
    rng = np.random.default_rng(0)
    start, hours = rng.uniform(0, 22.5, N), rng.uniform(1, 4, N)
    table = pd.DataFrame({"start": start, "hours": hours, "km": hours * rng.normal(80, 5, N)})
    table["end"] = (start + hours + rng.normal(0, 0.1, N)) % 24
    table["date"] = pd.date_range("2024-01-01", periods=N, freq="10min")
    wrong = (np.arange(N) % 50 == 0) & (start > 6) & (start < 18)
    table.loc[wrong, "end"] -= 5
    flagged = MOMOutlierDetector().fit(table).predict(table) == -1
    assert (table["end"] < start)[~wrong].mean() > 0.03
    assert flagged[~wrong].mean() < 0.005
    assert flagged[wrong].mean() > 0.95


def test_a_second_mode_is_no_error_and_a_code_of_that_share_is(table):
    second = np.arange(N) % 4 == 0
    modes = table.assign(normal=table["normal"] + 12 * second)
    assert np.mean(MOMOutlierDetector().fit(modes).predict(modes) == -1) < 0.002
    table.loc[second, "normal"] = -9999
    assert (MOMOutlierDetector().fit(table).predict(table)[second] == -1).all()


def test_a_clump_that_is_odd_in_half_of_its_columns_is_no_real_group():
    rng = np.random.default_rng(0)
    logs = rng.normal(size=(10_000, 1)) + 0.3 * rng.normal(size=(10_000, 8))
    logs[:1000] = [2, -2, 2, -2, 0, 0, 0, 0] + 0.05 * rng.normal(size=(1000, 8))
    flagged = MOMOutlierDetector().fit_predict(np.exp(0.6 * logs)) == -1
    assert flagged[:1000].all()
    assert flagged[1000:].mean() < 0.002
