"""Orthant-wise L-BFGS: a penalised minimum from gradients alone, with exact zeros."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._penalties import ElasticNet

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

_MEMORY, _MEMORY_VALUES = 20, 2**23  # past steps that are kept, and the most numbers in them
_SUFFICIENT = 1e-4  # Armijo's share of the promised decrease
_ROUNDING = 1e-14  # of the objective: a smaller decrease cannot be seen


@dataclass(frozen=True)
class Metric:
    """The Hessian of uncorrelated columns with these `means` and `variances`, each (width,)."""

    means: np.ndarray  # 0 for the intercept, and everywhere if there is none
    variances: np.ndarray  # times the loss's mean curvature, plus the L2 strength

    def solve(self, gradient: np.ndarray, free: np.ndarray) -> np.ndarray:
        centred = gradient - np.multiply.outer(self.means, gradient[-1])
        inverse = np.divide(1, self.variances, out=np.zeros(len(free)), where=self.variances > 0)
        step = (centred.T * inverse).T * free
        step[-1] -= self.means @ step
        return step


class Minimum(NamedTuple):
    theta: np.ndarray
    value: float
    n_evaluations: int
    converged: bool


def minimise(
    objective: Objective,
    theta: np.ndarray,
    penalty: ElasticNet,
    metric: Metric,
    enough: Callable[[np.ndarray], float],
    max_evaluations: int,
) -> Minimum:
    """Stop once two steps in a row promise a decrease below ``enough(theta)``."""
    l1 = penalty.l1.reshape(-1, *[1] * (theta.ndim - 1))

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(point)
        return value + penalty.value(point), gradient + (penalty.l2 * point.T).T

    memory: deque = deque(maxlen=int(np.clip(_MEMORY_VALUES // (2 * theta.size), 3, _MEMORY)))
    (value, gradient), count, calm, length = evaluate(theta), 1, 0, 1.0
    while count < max_evaluations:
        steepest = _steepest(gradient, theta, l1)
        direction = _direction(steepest, theta, l1, metric, memory)
        promised = -float(np.vdot(steepest, direction)) / 2
        calm = calm + 1 if promised <= enough(theta) else 0
        if calm == 2 or length * promised <= _ROUNDING * abs(value):
            return Minimum(theta, value, count, True)
        trial = theta + length * direction
        trial[(l1 > 0) & (trial * theta < 0)] = 0.0
        (new_value, new_gradient), count = evaluate(trial), count + 1
        slope = float(np.vdot(steepest, trial - theta))
        if new_value <= value + _SUFFICIENT * min(slope, 0.0):
            memory.append((trial - theta, new_gradient - gradient))
            theta, value, gradient, length = trial, new_value, new_gradient, 1.0
        else:  # go back to the bottom of the parabola through both points
            length *= np.clip(-slope / (2 * (new_value - value - slope)), 0.01, 0.5)
    return Minimum(theta, value, count, False)


def _steepest(gradient: np.ndarray, theta: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The shortest subgradient of the penalised objective."""
    at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - l1, 0.0)
    return np.where(theta == 0, at_zero, gradient + l1 * np.sign(theta))


def _direction(
    steepest: np.ndarray, theta: np.ndarray, l1: np.ndarray, metric: Metric, memory: deque
) -> np.ndarray:
    """The two-loop recursion on the entries that are free to move."""
    free = (theta != 0) | (steepest != 0) | (l1 == 0)
    masked = [(s * free, y * free) for s, y in memory]
    pairs = [(s, y, sy) for s, y in masked if (sy := np.vdot(s, y)) > 0]
    rest, shares = steepest.copy(), []
    for s, y, sy in reversed(pairs):
        shares.append(np.vdot(s, rest) / sy)
        rest -= shares[-1] * y
    step = metric.solve(rest, free)
    if pairs:
        _, y, sy = pairs[-1]
        step *= sy / max(np.vdot(y, metric.solve(y, free)), np.finfo(float).tiny)
    for (s, y, sy), share in zip(pairs, reversed(shares), strict=True):
        step += (share - np.vdot(y, step) / sy) * s
    step[(l1 > 0) & (theta == 0) & (step * steepest <= 0)] = 0.0  # a zero leaves downhill or stays
    return -step
