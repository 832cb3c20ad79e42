"""The loss near the present model, as the sample shows it: its scale and its curvature."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Problem
from dask_mom._mom.preconditioner import Preconditioner, design_preconditioner
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows

_ROWS = 20_000
_EXACT = 1e-6  # residuals below this share of the target's scale mean an exact fit


@dataclass(frozen=True)
class Curvature:
    loss: Family
    penalty: ElasticNet
    hessian: float  # the loss's mean second derivative in the prediction
    preconditioner: Preconditioner  # stands in for the objective's Hessian
    scale: float  # of the residuals; 1 for classes


class CurvatureEstimator:
    """Measures it on the sample, which costs no pass over the data."""

    def __init__(self, problem: Problem, robust: bool) -> None:
        self.rows = rows = problem.sample.uniform(_ROWS)
        # Under a log link, one bad row can be more curved than all the good ones together.
        self.good = problem.reference.kept(rows) if robust else np.ones(len(rows), dtype=bool)
        self.penalty, self.family = problem.penalty, problem.family
        self.design = design_preconditioner(problem.sample, robust)
        self.origin = rows.empty(self.family.origin(rows.target))
        self.unit = self.family.scale(rows.target, rows.predict(self.origin))

    def at(self, theta: np.ndarray) -> Curvature:
        y, eta = self.rows.target, self.rows.predict(theta)
        scale = max(self.family.scale(y, eta), _EXACT * self.unit)
        loss = self.family.for_rounds(y, eta, scale)
        hessian = _mean_hessian(loss, self.rows, eta, scale, self.good)
        # The L1 penalty's kink counts as curvature too, or a subgradient would race along a valley.
        scaled = self.design.scaled(hessian, self.penalty.l2 + self.penalty.l1 / self.unit)
        return Curvature(loss, self.penalty, hessian, scaled, scale)

    def confine(self, theta: np.ndarray) -> np.ndarray:
        """`theta` itself, or for a scale-free loss its multiple with predictions of size 1."""
        if not self.family.scale_free or not theta.any():
            return theta
        return theta / np.sqrt(self.design.square(theta))


@np.errstate(over="ignore", invalid="ignore")
def _mean_hessian(
    loss: Family, rows: Rows, eta: np.ndarray, scale: float, good: np.ndarray
) -> float:
    """A wide central difference of the gradient, which a loss with a kink has too."""
    # Alternating signs, as a softmax does not feel a shift that all classes share.
    nudge = scale * (1 - 2 * (np.indices(eta.shape).sum(axis=0) % 2))
    turn = loss.gradient(rows.target, eta + nudge) - loss.gradient(rows.target, eta - nudge)
    hessians = (turn / (2 * nudge)).reshape(len(rows), -1).mean(axis=1)
    weights = rows.weigh(np.ones(len(rows)))[good]
    return max(float(np.average(hessians[good], weights=weights)), loss.least_hessian)
