import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from dask_mom import MOMMetricLearner


def objective(model, X, y):
    i, j = np.triu_indices(len(y), 1)
    squares = np.square(model.transform(X)[i] - model.transform(X)[j]).sum(axis=1)
    return np.maximum(1 + np.where(y[i] == y[j], 1, -1) * (squares - 2), 0).mean()


def test_far_rows_ruin_plain_descent_alone():
    X, y = load_wine(return_X_y=True)
    X, rng = scale(X[:, [0, 6, 9, 12]]), np.random.default_rng(0)
    spoiled = np.r_[X, rng.uniform(-30, 30, (10, 4))], np.r_[y, rng.integers(3, size=10)]
    clean = objective(MOMMetricLearner().fit(X, y), X, y)
    auto, blocks, plain = (
        objective(MOMMetricLearner(n_blocks=k).fit(*spoiled), X, y) for k in ("auto", 45, 1)
    )
    assert auto < 1.15 * clean
    assert blocks < 1.4 * clean < plain


@pytest.mark.parametrize("n_blocks", ["auto", 500])
def test_a_large_table_on_a_cluster(client, n_blocks):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=40_000)
    X = rng.normal(size=(len(y), 3)) + np.outer(y, [4, 0, 0])
    X[::400] = 1e3 * rng.normal(size=(100, 3))
    lazy = da.from_array(X, (10_000, -1))
    model = MOMMetricLearner(n_blocks=n_blocks).fit(lazy, y)
    assert np.linalg.eigvalsh(model.metric_).min() > -1e-12
    assert model.metric_[0, 0] > 10 * model.metric_[1:, 1:].max()
    assert model.transform(lazy).compute() == pytest.approx(model.transform(X))
