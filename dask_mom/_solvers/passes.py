"""Quasi-Newton passes over all rows. A pass sums a gradient; the Hessian comes from the sample."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dask_mom._penalties import ElasticNet
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.quadratic import newton_step, secant_update

#: Passes stop when the error that is left is this many standard errors, as a root mean square.
TOLERANCE = 0.2
MAX_PASSES = 30
_SLOWEST_NEWTON = 0.3  # the share of a step that a measured Hessian leaves for the next


class Reading(NamedTuple):
    """What one pass finds at a flat vector of parameters."""

    gradient: np.ndarray
    penalty: ElasticNet  # on the gradient's scale, with a strength for each parameter
    n_set_aside: int
    hessian: np.ndarray | None = None  # where the pass measured it


class Curvature(NamedTuple):
    """What the sample says about the table's objective."""

    hessian: np.ndarray
    variance: float  # the factor from the Hessian's inverse to the parameters' covariance
    error: float = 0.5  # the share of a Newton step that may be wrong


class Outcome(NamedTuple):
    x: np.ndarray
    converged: bool
    n_set_aside: int
    history: list[dict[str, Any]]


def run_passes(
    problem: Problem,
    read: Callable[[np.ndarray], Reading],
    x: np.ndarray,
    curvature: Curvature,
    feasible: Callable[[np.ndarray], bool] = lambda x: True,
) -> Outcome:
    """Step from `x`, the sample's minimum, to the table's."""
    hessian, rate = curvature.hessian, curvature.error
    tolerance = TOLERANCE if problem.tol is None else problem.tol
    history: list[dict[str, Any]] = []
    last: tuple[np.ndarray, np.ndarray, float] | None = None
    for _ in range(problem.max_iter or MAX_PASSES):
        gradient, penalty, n_set_aside, measured = read(x)
        if measured is not None:
            hessian = measured
        elif last is not None:
            hessian = secant_update(hessian, x - last[0], gradient - last[1])
            if _went_uphill(penalty, *last[:2], x, gradient):
                x, gradient = last[:2]
        target = newton_step(hessian, gradient, x, penalty)
        length = max((target - x) @ hessian @ (target - x), 0.0)
        size = float(np.sqrt(length / curvature.variance / len(x)))
        history.append({"stage": "refine", "step": size, "n_set_aside": int(n_set_aside)})
        # Steps shrink geometrically, so the last two tell how much is left after this one.
        if last is not None:
            slowest = 0.9 if measured is None else _SLOWEST_NEWTON
            rate = float(np.clip(size / last[2], min(curvature.error, 0.1), slowest))
        if size * rate / (1.0 - rate) <= tolerance:
            return Outcome(target, True, n_set_aside, history)
        last = x, gradient, size
        while not feasible(target):
            target = (x + target) / 2
        x = target
    return Outcome(x, False, n_set_aside, history)


def _went_uphill(
    penalty: ElasticNet, old: np.ndarray, before: np.ndarray, new: np.ndarray, after: np.ndarray
) -> bool:
    """By the trapezoid rule, which spares the passes the loss's value for every row."""
    smooth = 0.5 * (before + after) @ (new - old)
    return bool(smooth + penalty.value(new) - penalty.value(old) > 0.0)
