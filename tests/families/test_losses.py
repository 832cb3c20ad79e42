import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.metrics import hinge_loss, log_loss

from dask_mom._families import (
    CLASSIFICATION,
    REGRESSION,
    Hinge,
    Logistic,
    probabilities,
)
from dask_mom._penalties import ElasticNet

RNG = np.random.default_rng(0)
CASES = [(loss, 1) for loss in (REGRESSION | CLASSIFICATION).values()]
CASES += [(loss, 3) for loss in CLASSIFICATION.values()]


@pytest.mark.parametrize(("kind", "outputs"), CASES)
def test_the_gradient_is_the_derivative_of_the_value(kind, outputs):
    loss, y = kind(), RNG.integers(max(2, outputs), size=50).astype(float)
    eta, direction = np.squeeze(2 * RNG.normal(size=(2, 50, outputs)))
    change = loss.value(y, eta + 1e-7 * direction) - loss.value(y, eta - 1e-7 * direction)
    expected = (loss.gradient(y, eta) * direction).reshape(50, -1).sum(axis=1)
    np.testing.assert_allclose(change / 2e-7, expected, atol=1e-6)


def test_values_match_scikit_learn():
    y, eta = np.arange(30) % 3, RNG.normal(size=(30, 3))
    assert Logistic().value(y, eta).mean() == pytest.approx(log_loss(y, probabilities(eta)))
    assert Hinge().value(y % 2, eta[:, 0]).mean() == pytest.approx(hinge_loss(y % 2, eta[:, 0]))


def test_the_logistic_loss_does_not_overflow():
    y, eta = np.array([0.0, 1.0]), np.array([1e6, 1e6])
    assert Logistic().value(y, eta).tolist() == [1e6, 0.0]
    assert Logistic().gradient(y, eta).tolist() == [1.0, 0.0]


@pytest.mark.parametrize("start", [-3.0, 0.1, 2.0])
def test_the_proximal_map_minimises_its_objective(start):
    penalty = ElasticNet.of(0.8, 0.5, np.array([2.0]))
    best = minimize_scalar(lambda t: (t - start) ** 2 / 2 + 0.5 * penalty.value(np.array([t])))
    assert penalty.prox(np.array([start]), 0.5)[0] == pytest.approx(best.x, abs=1e-6)
