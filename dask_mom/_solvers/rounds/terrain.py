"""The loss near the present model, as the sample shows it: its scale and its curvature."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._losses import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, Huber, Loss
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.rounds.metric import Metric, design_metric

_SURVEYED_ROWS = 20_000
_MAD = 0.6745  # a standard normal's median absolute value
_HUBER_EPSILON = 1.35  # scikit-learn's
_EXACT = 1e-6  # residuals below this share of the target's scale mean an exact fit
_MIN_CURVATURE = 0.01  # separable classes have none, and would get an unbounded step


@dataclass(frozen=True)
class Terrain:
    loss: Loss
    penalty: ElasticNet
    curvature: float  # the loss's mean second derivative in the prediction
    metric: Metric  # stands in for the objective's Hessian
    scale: float  # of the residuals; 1 for classes


class Surveyor:
    """Measures the terrain on the sample, which costs no pass over the data."""

    def __init__(self, problem: Problem, robust: bool) -> None:
        self.rows = rows = problem.sample.uniform(_SURVEYED_ROWS)
        self.penalty = problem.penalty
        self.design = design_metric(problem.sample, robust)
        self.loss = (REGRESSION_LOSSES | CLASSIFICATION_LOSSES)[problem.loss]()
        self.origin = _origin(rows)
        self.unit = 1.0 if rows.schema.classes else robust_scale(self._residuals(self.origin))
        #: The perceptron's loss is least at zero, so that only its direction means anything.
        self.scale_free = bool(rows.schema.classes) and not self._costs_at_zero()

    def survey(self, theta: np.ndarray) -> Terrain:
        loss, scale = self.loss, 1.0
        if not self.rows.schema.classes:
            residuals = self._residuals(theta)
            scale = max(robust_scale(residuals), _EXACT * self.unit)
            loss = with_threshold(loss, residuals, scale)
        curvature = _mean_curvature(loss, self.rows, theta, scale)
        # The L1 penalty's kink counts as curvature too, or a subgradient would race along a valley.
        metric = self.design.scaled(curvature, self.penalty.l2 + self.penalty.l1 / self.unit)
        return Terrain(loss, self.penalty, curvature, metric, scale)

    def confine(self, theta: np.ndarray) -> np.ndarray:
        """`theta` itself, or for a scale-free loss its multiple with predictions of size 1."""
        if not self.scale_free or not theta.any():
            return theta
        return theta / np.sqrt(self.design.square(theta))

    def _residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.rows.target - self.rows.dot(theta)

    def _costs_at_zero(self) -> bool:
        return bool(self.loss.value(self.rows.target, self.rows.dot(self.origin)).any())


def robust_scale(residuals: np.ndarray) -> float:
    """The median absolute residual as a standard deviation; of the non-zero ones if most are 0."""
    sizes = np.abs(residuals)
    if not sizes.any():
        return np.finfo(float).eps
    return float(np.median(sizes) or np.median(sizes[sizes > 0])) / _MAD


def with_threshold(loss: Loss, residuals: np.ndarray, scale: float) -> Loss:
    """Give Huber's loss the threshold that scikit-learn's `HuberRegressor` would settle on."""
    if not isinstance(loss, Huber):
        return loss
    threshold = scale
    for _ in range(30):
        clipped = np.minimum(np.abs(residuals), threshold)
        threshold = _HUBER_EPSILON * float(np.sqrt(np.mean(clipped**2)))
    return Huber(max(threshold, 0.1 * scale))


def _origin(rows: Rows) -> np.ndarray:
    """No slopes; for regression, the median target as the intercept."""
    schema = rows.schema
    n_classes = len(schema.classes or ())
    theta = np.zeros((schema.width, n_classes) if n_classes > 2 else schema.width)
    if not n_classes:
        theta[-1] = schema.one * np.median(rows.target)
    return theta


def _mean_curvature(loss: Loss, rows: Rows, theta: np.ndarray, scale: float) -> float:
    """A wide central difference of the slope, which a loss with a kink has too."""
    eta = rows.dot(theta)
    # Alternating signs, as a softmax does not feel a shift that all classes share.
    nudge = scale * (1 - 2 * (np.indices(eta.shape).sum(axis=0) % 2))
    turn = loss.slope(rows.target, eta + nudge) - loss.slope(rows.target, eta - nudge)
    curvatures = (turn / (2 * nudge)).reshape(len(rows), -1).mean(axis=1)
    if rows.schema.classes:
        return max(float(np.average(curvatures, weights=rows.weights)), _MIN_CURVATURE)
    return float(curvatures[np.abs(eta - rows.target) * _EXACT < scale].mean())
