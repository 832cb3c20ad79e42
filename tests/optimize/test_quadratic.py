import numpy as np
import pytest
from sklearn.linear_model import ElasticNet as Reference

from dask_mom._optimize.quadratic import newton_step
from dask_mom._penalties import ElasticNet


def least_squares(n, d, correlation, seed=0):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.normal(size=(n, d))
    X += np.sqrt(correlation) * rng.normal(size=(n, 1))
    y = X[:, :3] @ [3.0, -2.0, 1.0] + 5 + rng.normal(size=n)
    return np.c_[X, np.ones(n)], y, rng.normal(size=d + 1)


def step(A, y, theta, alpha=0.0, l1_ratio=1.0):
    penalty = ElasticNet.of(alpha, l1_ratio, np.r_[np.ones(len(theta) - 1), 0.0])
    return newton_step(A.T @ A / len(y), A.T @ (A @ theta - y) / len(y), theta, penalty)


@pytest.mark.parametrize(("n", "d", "correlation"), [(200, 20, 0), (200, 20, 0.98), (30, 60, 0.3)])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.4])
def test_one_step_solves_the_elastic_net(n, d, correlation, l1_ratio):
    A, y, theta = least_squares(n, d, correlation)
    found = step(A, y, theta, 0.05, l1_ratio)
    expected = Reference(alpha=0.05, l1_ratio=l1_ratio, tol=1e-13, max_iter=10**6).fit(A[:, :-1], y)
    np.testing.assert_allclose(found, np.r_[expected.coef_, expected.intercept_], atol=1e-6)
    np.testing.assert_array_equal(found[:-1] == 0, expected.coef_ == 0)


def test_flat_directions_do_not_move():
    A, y, theta = least_squares(100, 5, 0)
    A[:, 3], A[:, 4] = A[:, 0], 0.0
    found = step(A, y, theta)
    np.testing.assert_allclose(A @ found, A @ np.linalg.lstsq(A, y)[0], atol=1e-9)
    assert found[4] == theta[4]
    assert found[0] - found[3] == pytest.approx(theta[0] - theta[3])
    assert step(A, y, theta, alpha=0.1)[4] == 0


def test_each_class_shares_its_row_of_the_penalty():
    rng = np.random.default_rng(0)
    theta, gradient = rng.normal(size=(2, 4, 3))
    penalty = ElasticNet.of(1.0, 0.7, np.array([1.0, 2.0, 0.1, 0.0]))
    found = newton_step(2 * np.eye(12), gradient, theta, penalty)
    np.testing.assert_allclose(found, penalty.prox(theta - gradient / 2, 0.5), atol=1e-12)
