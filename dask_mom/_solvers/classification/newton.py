"""Minimising a smooth loss on rows that are held as one dense matrix."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dask_mom._penalties import ElasticNet
from dask_mom._solvers.classification.losses import Bounded, SmoothLoss
from dask_mom._solvers.quadratic import newton_step, secant_update

#: A decrease of a summed log loss that is small beside sampling noise, which is about 1.
ROUGH = 0.05
#: Steps between exact Hessians. Secant updates, which cost far less, bridge them.
_REFRESH = 4
_HALVINGS = 30
_TILE_VALUES = 2**20
#: A loose Gaussian prior on the logarithm of a flip rate keeps a rate that is truly 0 finite.
_USUAL_LOG_FLIP, _FLIP_RIDGE = np.log(0.02), 0.1


@dataclass(frozen=True)
class Objective:
    """``weights @ loss + ridge @ theta**2 / 2 + penalty``, as a function of a flat vector.

    The vector holds ``theta.ravel()``, then the logarithm of a flip rate for each row of
    `patterns`. A pattern says how that rate is spread over the classes.
    """

    design: np.ndarray  # (n, width)
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    loss: SmoothLoss
    ridge: np.ndarray  # (width,)
    penalty: ElasticNet | None = None
    patterns: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def shape(self) -> tuple[int, ...]:
        width = len(self.ridge)
        return (width,) if self.n_classes == 2 else (width, self.n_classes)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def take(self, rows: np.ndarray) -> Objective:
        return replace(self, design=self.design[rows], y=self.y[rows], weights=self.weights[rows])

    def theta(self, x: np.ndarray) -> np.ndarray:
        return x[: self.size].reshape(self.shape)

    def moves(self, x: np.ndarray) -> np.ndarray:
        """(r, k) the flips that each pattern adds, which are also their derivatives."""
        return np.exp(np.minimum(x[self.size :], 0.0))[:, None] * self.patterns

    def loss_at(self, x: np.ndarray) -> SmoothLoss:
        if isinstance(self.loss, Bounded) and len(self.patterns):
            return Bounded(self.loss.floors, self.moves(x).sum(axis=0))
        return self.loss

    def values(self, x: np.ndarray) -> np.ndarray:
        return self.loss_at(x).evaluate(self.y, self.design @ self.theta(x))[0]

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, and the gradient of all but the penalty."""
        if self.moves(x).sum() >= 1.0:
            return np.inf, x
        theta, loss = self.theta(x), self.loss_at(x)
        eta = self.design @ theta
        values, slope = loss.evaluate(self.y, eta)
        gradient = ((slope.T * self.weights) @ self.design).T.ravel()
        if isinstance(loss, Bounded) and len(self.patterns):
            along = self.moves(x) @ loss.flip_gradient(self.y, eta, self.weights)
            gradient = np.r_[gradient, along]
        gap, stiffness = self.prior(x)
        value = self.weights @ values + 0.5 * stiffness @ gap**2 + self.penalty_at(x)
        return float(value), gradient + stiffness * gap

    def prior(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each parameter's distance from where the ridge pulls it, and how hard it pulls."""
        ridge = np.repeat(self.ridge, self.size // len(self.ridge))
        gap = np.r_[x[: self.size], x[self.size :] - _USUAL_LOG_FLIP]
        return gap, np.r_[ridge, np.full(len(self.patterns), _FLIP_RIDGE)]

    def penalty_at(self, x: np.ndarray) -> float:
        return self.penalty.value(self.theta(x)) if self.penalty else 0.0

    def hessian(self, x: np.ndarray) -> np.ndarray:
        loss, eta = self.loss_at(x), self.design @ self.theta(x)
        out = self._gram(loss, eta)
        if isinstance(loss, Bounded) and len(self.patterns):
            slopes, among = loss.flip_information(eta, self.weights, self.moves(x))
            across = np.array([(self.design.T @ slope).ravel() for slope in slopes])
            out = np.block([[out, across.T], [across, among]])
        out[np.diag_indices_from(out)] += self.prior(x)[1]
        return out

    def _gram(self, loss: SmoothLoss, eta: np.ndarray) -> np.ndarray:
        if eta.ndim == 1:
            scaled = self.design * np.sqrt(self.weights * loss.information(self.y, eta))[:, None]
            return scaled.T @ scaled
        width, k = self.shape
        out = np.zeros((k, k, width, width))
        step = max(64, _TILE_VALUES // (k * max(k, width)))
        for start in range(0, len(eta), step):
            span = slice(start, start + step)
            tile = self.design[span]
            bend = loss.information(self.y[span], eta[span]) * self.weights[span, None, None]
            for j in range(k):
                wide = (bend[:, j, j:, None] * tile[:, None, :]).reshape(len(tile), -1)
                out[j, j:] += (wide.T @ tile).reshape(k - j, width, width)
        upper = np.triu_indices(k, 1)
        out[upper[::-1]] = out[upper]
        return out.transpose(2, 0, 3, 1).reshape(self.size, self.size)

    def step(self, x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Where the quadratic model, plus the penalty, is least."""
        if self.penalty:
            theta = self.theta(x)
            return newton_step(hessian, gradient.reshape(theta.shape), theta, self.penalty).ravel()
        try:
            return x - np.linalg.solve(hessian, gradient)
        except np.linalg.LinAlgError:  # duplicate columns so large that the ridge is rounded away
            return x - np.linalg.lstsq(hessian, gradient)[0]


class Minimum(NamedTuple):
    x: np.ndarray
    value: float
    n_steps: int
    converged: bool


def minimise(
    objective: Objective, x: np.ndarray, tolerance: float = ROUGH, max_steps: int = 60
) -> Minimum:
    """Damped quasi-Newton steps, until one promises a decrease of less than `tolerance`."""
    x = x.ravel()
    value, gradient = objective.evaluate(x)
    age = _REFRESH
    for count in range(1, max_steps + 1):
        if age >= _REFRESH:
            hessian, age = objective.hessian(x), 0
        target = objective.step(x, gradient, hessian)
        promise = gradient @ (x - target) + objective.penalty_at(x) - objective.penalty_at(target)
        settled = promise <= max(tolerance, 1e-13 * abs(value))
        for halving in range(_HALVINGS):
            new_value, new_gradient = objective.evaluate(target)
            if new_value <= value - 1e-4 * promise / 2**halving:
                break
            if settled:
                return Minimum(x, value, count, True)
            target = (x + target) / 2
        else:
            if age == 0:
                return Minimum(x, value, count, bool(promise <= ROUGH))
            age = _REFRESH
            continue
        if settled:
            return Minimum(target, new_value, count, True)
        hessian = secant_update(hessian, target - x, new_gradient - gradient)
        x, value, gradient = target, new_value, new_gradient
        age = _REFRESH if halving else age + 1
    return Minimum(x, value, max_steps, False)
