"""Models of the Hessian: a matrix where that is affordable, and products with one where not."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dask_mom._engine.data import OneChunk
from dask_mom._optimize.objective import Objective, Terms, is_affordable
from dask_mom._optimize.quadratic import newton_step, secant_update
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows

_MEMORY, _MEMORY_VALUES = 20, 2**23  # past steps that L-BFGS keeps, and the most numbers in them
_STALE = 0.4  # the log of the factor by which a level's curvature may be off
_SKETCH_ROWS, _SKETCH_ROWS_PER_COEFFICIENT = 2000, 4
_PASS_COST = 15  # a pass takes about as long as so many products with each row and coefficient
_UNSEEN = 1e-3
_FLAT = 1e-10  # of a diagonal entry: keeps collinear columns solvable


def needs_raking(objective: Objective) -> bool:
    """Whether passes are dear, and many levels alone stand in the way of a matrix."""
    rows = objective.sample
    if isinstance(objective.data, OneChunk) or objective.penalty.l1.any():
        return False
    return is_tall(rows) and rows.schema.n_outputs == 1 and not is_affordable(rows)


def is_tall(rows: Rows) -> bool:
    """Whether the Gram matrix is small but for the levels, whose blocks are sparse."""
    return is_dense(rows.numeric) and rows.schema.n_numeric < min(MAX_HESSIAN, len(rows) / 2)


def model_hessian(terms: Terms, theta: np.ndarray, penalty: ElasticNet, diagonal: Any) -> Hessian:
    """`diagonal` is the table's, where a pass has measured it for raking, and else a scalar."""
    rows = terms.rows
    selects = penalty.l1.any() and len(rows) < rows.schema.width
    if is_affordable(rows) and not selects:
        return Matrix(terms.step_hessian())
    if theta.ndim > 1 and theta.size <= MAX_HESSIAN and not penalty.l1.any():
        return Sketched(terms, theta, penalty)
    if np.ndim(diagonal):
        return Raked(terms, penalty, diagonal)
    return LimitedMemory(_preconditioner(terms, penalty), rows.schema.width * rows.schema.n_outputs)


class Hessian:
    """The curvature of the summed loss, without the penalty."""

    measurable: bool  # whether a pass may sum it
    least_rate: float  # the least share of a step that is taken to remain after it

    def step(self, theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet) -> np.ndarray:
        raise NotImplementedError

    def move(
        self, theta: np.ndarray, step: np.ndarray, length: float, penalty: ElasticNet
    ) -> np.ndarray:
        return theta + length * step

    def promise(
        self, theta: np.ndarray, step: np.ndarray, gradient: np.ndarray, penalty: ElasticNet
    ) -> float:
        """How fast the objective falls along `step`."""
        raise NotImplementedError

    def update(self, step: np.ndarray, change: np.ndarray, measured: np.ndarray | None) -> None:
        """Learn from the `change` of the gradient over a `step`."""
        raise NotImplementedError


class Matrix(Hessian):
    """A dense matrix with BFGS updates."""

    measurable, least_rate = True, 0.02

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix = matrix

    def step(self, theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet) -> np.ndarray:
        return newton_step(self.matrix, gradient, theta, penalty) - theta

    def promise(
        self, theta: np.ndarray, step: np.ndarray, gradient: np.ndarray, penalty: ElasticNet
    ) -> float:
        return float(step.ravel() @ self.matrix @ step.ravel() + np.sum(penalty.l2 * step.T**2))

    def update(self, step: np.ndarray, change: np.ndarray, measured: np.ndarray | None) -> None:
        if measured is None:
            measured = secant_update(self.matrix, step.ravel(), change.ravel())
        self.matrix = measured


class LimitedMemory(Hessian):
    """Orthant-wise L-BFGS (Andrew and Gao, 2007), which has exact zeros and builds no matrix."""

    measurable, least_rate = False, 0.7

    def __init__(self, solve: Callable[[np.ndarray], np.ndarray], size: int) -> None:
        self.solve = solve
        self.memory: deque = deque(maxlen=int(np.clip(_MEMORY_VALUES // (2 * size), 3, _MEMORY)))

    def step(self, theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet) -> np.ndarray:
        """The two-loop recursion on the entries that are free to move."""
        l1, steepest = _per_entry(penalty.l1, theta), _steepest(theta, gradient, penalty)
        free, l2 = (theta != 0) | (steepest != 0) | (l1 == 0), _per_entry(penalty.l2, theta)
        masked = [(s * free, (y + l2 * s) * free) for s, y in self.memory]
        pairs = [(s, y, sy) for s, y in masked if (sy := np.vdot(s, y)) > 0]
        rest, shares = steepest.copy(), []
        for s, y, sy in reversed(pairs):
            shares.append(np.vdot(s, rest) / sy)
            rest -= shares[-1] * y
        step = self.solve(rest) * free
        if pairs:
            _, y, sy = pairs[-1]
            step *= sy / max(np.vdot(y, self.solve(y)), np.finfo(float).tiny)
        for (s, y, sy), share in zip(pairs, reversed(shares), strict=True):
            step += (share - np.vdot(y, step) / sy) * s
        step[(l1 > 0) & (theta == 0) & (step * steepest <= 0)] = 0.0  # a zero goes downhill only
        return -step

    def move(
        self, theta: np.ndarray, step: np.ndarray, length: float, penalty: ElasticNet
    ) -> np.ndarray:
        point = theta + length * step
        return np.where((_per_entry(penalty.l1, theta) > 0) & (point * theta < 0), 0.0, point)

    def promise(
        self, theta: np.ndarray, step: np.ndarray, gradient: np.ndarray, penalty: ElasticNet
    ) -> float:
        return -float(np.vdot(_steepest(theta, gradient, penalty), step))

    def update(self, step: np.ndarray, change: np.ndarray, measured: np.ndarray | None) -> None:
        self.memory.append((step, change))


class Raked(LimitedMemory):
    """A sample has few rows of each of thousands of levels. So its Hessian is raked (Deming and
    Stephan, 1940): its rows are reweighted until each level has the curvature that a pass found."""

    measurable, least_rate = True, 0.3

    def __init__(self, terms: Terms, penalty: ElasticNet, diagonal: np.ndarray) -> None:
        self.rows, self.weights, self.ridge = terms.rows, terms.diagonal, penalty.l2
        self._rake(diagonal)
        super().__init__(self._factorised(), len(diagonal))

    def update(self, step: np.ndarray, change: np.ndarray, measured: np.ndarray | None) -> None:
        if measured is not None and self._rake(measured):
            self.solve = self._factorised()
            self.memory.clear()
        else:
            super().update(step, change, measured)

    def _rake(self, diagonal: np.ndarray) -> bool:
        """Whether any level that matters was off by enough to be worth a new factorisation."""
        schema, weights, off = self.rows.schema, self.weights, False
        for feature, (start, stop) in enumerate(pairwise(schema.level_starts)):
            numbers, own = self.rows.level_numbers(feature), diagonal[start:stop]
            wanted = np.r_[diagonal[-1] - own.sum(), own]
            found = np.bincount(numbers, weights, len(wanted))
            ratio = np.where((wanted > 0) & (found > 0), wanted / found, 1.0)
            weights = weights * ratio[numbers]
            off |= bool(np.any((np.abs(np.log(ratio)) > _STALE) & (wanted > 1)))
        self.weights = weights if off else self.weights
        return off

    def _factorised(self) -> Callable[[np.ndarray], np.ndarray]:
        return factorise(self.rows.sparse_gram(self.weights), self.ridge)


class Sketched(LimitedMemory):
    """For many classes, whose whole Hessian costs more than it saves. That of a few rows, drawn by
    their curvature (Xu et al., 2016), is the preconditioner, and is renewed as the model moves."""

    least_rate = 0.5

    def __init__(self, terms: Terms, theta: np.ndarray, penalty: ElasticNet) -> None:
        self.terms, self.theta, self.ridge = terms, theta, penalty.l2.repeat(theta.shape[1])
        self.size = max(_SKETCH_ROWS, _SKETCH_ROWS_PER_COEFFICIENT * theta.size)
        cost = min(self.size, len(terms.rows)) * theta.size / max(len(terms.rows), 1)
        self.period, self.n_steps = 3 + int(cost / _PASS_COST), 0
        super().__init__(self._factorised(), theta.size)

    def update(self, step: np.ndarray, change: np.ndarray, measured: np.ndarray | None) -> None:
        self.theta, self.n_steps = self.theta + step, self.n_steps + 1
        super().update(step, change, measured)
        if self.n_steps % self.period == 0:
            self.terms = self.terms._replace(eta=self.terms.rows.predict(self.theta))
            self.solve = self._factorised()
            self.memory.clear()

    def _factorised(self) -> Callable[[np.ndarray], np.ndarray]:
        rows, family, weights, eta, _ = self.terms
        curvature = self.terms.diagonal.sum(axis=1)
        chances = np.minimum(self.size * curvature / curvature.sum(), 1.0)
        if len(rows) <= self.size:
            chances[:] = 1.0
        drawn = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0.0) > 0
        few = Terms(rows.take(drawn), family, weights[drawn] / chances[drawn], eta[drawn], drawn)
        hessian = few.hessian(rough=True)
        # A column that the drawn rows hardly hold keeps some of its curvature in the others.
        floor = rows.squares(curvature).repeat(eta.shape[1])
        solve = factorise(hessian, self.ridge + _UNSEEN * floor / eta.shape[1])
        return lambda v: solve(v.ravel()).reshape(v.shape)


def _per_entry(strengths: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return strengths.reshape(-1, *[1] * (theta.ndim - 1))


def _steepest(theta: np.ndarray, gradient: np.ndarray, penalty: ElasticNet) -> np.ndarray:
    """The shortest subgradient of the penalised objective."""
    at_zero = np.sign(gradient) * np.maximum(np.abs(gradient) - _per_entry(penalty.l1, theta), 0.0)
    return np.where(theta == 0, at_zero, gradient + penalty.subgradient(theta))


def _preconditioner(terms: Terms, penalty: ElasticNet) -> Callable[[np.ndarray], np.ndarray]:
    """Solves with one Gram matrix for all classes, or with that of uncorrelated columns."""
    rows, diagonal = terms.rows, terms.diagonal.reshape(len(terms.rows), -1)
    weights, by_class = diagonal.mean(axis=1), diagonal.sum(axis=0)
    by_class = np.maximum(by_class / by_class.mean(), 1e-3) if terms.eta.ndim > 1 else 1.0
    if is_tall(rows) and not penalty.l1.any():
        solve = factorise(rows.sparse_gram(weights), penalty.l2)
        return lambda v: solve(v) / by_class
    totals, squares = rows.tdot(weights), rows.squares(weights)
    means = np.r_[rows.schema.one * totals[:-1] / (weights.sum() or 1.0), 0.0]
    variances = np.where(squares - means * totals > _FLAT * squares, squares - means * totals, 0.0)
    variances += penalty.l2
    inverse = np.divide(1.0, variances, out=np.zeros(len(means)), where=variances > 0)

    def solve_centred(v: np.ndarray) -> np.ndarray:
        step = ((v - np.multiply.outer(means, v[-1])).T * inverse).T
        step[-1] -= means @ step
        return step / by_class

    return solve_centred


def factorise(gram: Any, ridge: np.ndarray | float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
    """A solver for a Gram matrix. In a sparse one, a level term's block stays diagonal."""
    from scipy import linalg, sparse
    from scipy.sparse.linalg import splu

    diagonal = gram.diagonal()
    damping = _FLAT * diagonal + ridge + (diagonal == 0)
    if is_dense(gram):
        return partial(linalg.lu_solve, linalg.lu_factor(gram + np.diag(damping)))
    system = gram + sparse.diags_array(damping)
    return splu(system.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0).solve
