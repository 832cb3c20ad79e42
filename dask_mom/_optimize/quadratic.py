"""The penalised Newton step: the minimum of a quadratic model plus the elastic net."""

from __future__ import annotations

import numpy as np

from dask_mom._kernels.coordinates import sweep_hessian
from dask_mom._penalties import ElasticNet

_FLAT = 1e-12  # on a unit diagonal, curvature below this is rounding error
_SAFE_PIVOT = 1e-4  # a smaller Cholesky pivot may hide a flat direction
_SWEEPS = 10  # of coordinate descent, to guess the support between exact solves
_MAX_ROUNDS = 200
_TOLERANCE = 1e-10  # on the optimality conditions, relative to the size of their terms


def newton_step(
    hessian: np.ndarray, gradient: np.ndarray, theta: np.ndarray, penalty: ElasticNet
) -> np.ndarray:
    """The ``theta + d`` that minimises ``gradient @ d + d @ hessian @ d / 2 + penalty(theta + d)``.

    `theta` and `gradient` have shape (width,) or (width, k), and `hessian` is over
    ``theta.ravel()``. Zeros are exact. Along a direction without curvature only the penalty moves
    `theta`.
    """
    per_row = theta.size // len(theta)
    l1, l2 = np.repeat(penalty.l1, per_row), np.repeat(penalty.l2, per_row)
    new = theta.astype(np.float64).ravel()
    slope = gradient.ravel() + l2 * new
    diagonal = np.diag(hessian) + l2
    curved = diagonal > 0
    new[~curved & (l1 > np.abs(slope))] = 0.0

    root = np.sqrt(diagonal[curved])
    unit = hessian[np.ix_(curved, curved)] / root / root[:, None]
    np.fill_diagonal(unit, 1.0)
    if l1[curved].any():
        found = _lasso(unit, slope[curved] / root, new[curved] * root, l1[curved] / root)
        new[curved] = found / root
    elif curved.any():
        solve = _solve_centred if theta.ndim == 1 and curved[-1] and not l2.any() else _solve
        new[curved] -= solve(unit, slope[curved] / root) / root
    return new.reshape(theta.shape)


def secant_update(hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS with Powell's damping, which keeps the matrix positive where the loss is not convex."""
    expected = hessian @ step
    modelled, seen = step @ expected, step @ change
    if modelled <= 0.0:
        return hessian
    if seen < 0.2 * modelled:
        share = 0.8 * modelled / (modelled - seen)
        change = share * change + (1.0 - share) * expected
    gained = np.outer(change, change / (step @ change))
    return hessian + gained - np.outer(expected, expected / modelled)


def pseudo_inverse(hessian: np.ndarray) -> np.ndarray:
    """The inverse along the directions that have curvature, whatever the columns' units."""
    root = np.sqrt(np.diag(hessian))
    root[root == 0] = 1.0
    outer = np.outer(root, root)
    return np.linalg.pinv(hessian / outer, rtol=_FLAT, hermitian=True) / outer


def _solve(unit: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The shortest solution, for a symmetric matrix with a unit diagonal."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(unit)
    if not failed and np.diag(factor).min() > _SAFE_PIVOT:
        return lapack.dpotrs(factor, right)[0]
    values, vectors = np.linalg.eigh(unit)
    curved = values > _FLAT * values[-1]
    return vectors[:, curved] @ (right @ vectors[:, curved] / values[curved])


def _solve_centred(unit: np.ndarray, right: np.ndarray) -> np.ndarray:
    """With the last entry, the intercept, eliminated first. The shortest solution is then the same
    whatever the columns' centres, so also for weights and for repeated rows."""
    means = unit[-1, :-1]
    varied, solution = 1 - means**2 > _FLAT, np.zeros(len(right))
    if varied.any():
        means, root = means[varied], np.sqrt(1 - means[varied] ** 2)
        centred = (unit[:-1, :-1][np.ix_(varied, varied)] - np.outer(means, means)) / root
        own = (right[:-1][varied] - means * right[-1]) / root
        solution[:-1][varied] = _solve(centred / root[:, None], own) / root
    solution[-1] = right[-1] - unit[-1, :-1] @ solution[:-1]
    return solution


def _lasso(unit: np.ndarray, gradient: np.ndarray, x: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """Coordinate descent finds the signs; an exact solve spares it the crawl along a valley."""
    tolerance = _TOLERANCE * max(np.abs(gradient).max(), l1.max())
    tolerance += np.finfo(float).eps * np.abs(x).sum()
    for _ in range(_MAX_ROUNDS):
        sweep_hessian(unit, l1, x, gradient, _SWEEPS)
        if _violation(gradient, x, l1) <= tolerance:
            break
        step = _step_on_support(unit, gradient, x, l1)
        x += step
        gradient += unit @ step
    return x


def _violation(gradient: np.ndarray, x: np.ndarray, l1: np.ndarray) -> float:
    return float(np.where(x == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(x))).max())


def _step_on_support(
    unit: np.ndarray, gradient: np.ndarray, x: np.ndarray, l1: np.ndarray
) -> np.ndarray:
    """Towards the minimum for the present signs, stopping the entries that reach zero."""
    free = (x != 0) | (l1 == 0)
    step = np.zeros_like(x)
    if not free.any():
        return step
    step[free] = -_solve(unit[np.ix_(free, free)], (gradient + l1 * np.sign(x))[free])
    crossing = (l1 > 0) & (x * (x + step) < 0)
    if not crossing.any():
        return step

    def cost(d: np.ndarray) -> float:
        return float(gradient @ d + d @ unit @ d / 2 + l1 @ np.abs(x + d))

    reach = np.divide(-x, step, out=np.full_like(x, np.inf), where=crossing)
    lengths = (reach.min(), np.median(reach[crossing]), 1.0)  # the first always descends
    return min((np.where(reach <= length, -x, length * step) for length in lengths), key=cost)
