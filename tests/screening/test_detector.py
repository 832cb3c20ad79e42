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
