"""The passes of a wide refit. Each costs a few products with the data, and builds no matrix."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_mom._engine.data import Data
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._solvers.wide.columns import count_present, sums_of_squares
from dask_mom._solvers.wide.descent import Metric, Minimum, minimise
from dask_mom._solvers.wide.rule import WideRule, count_misfits
from dask_mom._solvers.wide.smooth import Smooth

Weigher = Callable[[Rows], np.ndarray]
_CONSTANT = 1e-12  # a variance below this share of the mean square is rounding error


@dataclass(frozen=True)
class Weighted:
    """The mean loss over `data`, with weights that stay fixed: a convex problem."""

    data: Data
    weigher: Weigher
    loss: Smooth
    chunks: Collection[int] | None = None

    def minimise(
        self, theta: np.ndarray, penalty: ElasticNet, precision: float, max_passes: int
    ) -> Minimum:
        """Descend until a step is below `precision` standard errors."""
        total, bend, noise, sums, squares = self._reduce(_moments, theta)
        total, n_rows = total or 1.0, self.data.counts.sum()
        means = self.data.schema.one * sums / (bend or 1.0)
        means[-1] = 0.0
        variances = squares - means * sums
        variances[variances <= _CONSTANT * squares] = 0.0
        metric = Metric(means, variances / total + penalty.l2)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._reduce(_gradient, point)
            return value / total, gradient / total

        def enough(point: np.ndarray) -> float:
            share = min(1.0, (np.count_nonzero(point) + 1) / n_rows)
            return precision**2 * share * noise / (bend or 1.0) / 2

        return minimise(objective, theta, penalty, metric, enough, max_passes)

    def values(self, thetas: list[np.ndarray]) -> np.ndarray:
        """The summed loss of each model."""
        return self._reduce(_values, thetas)

    def _reduce(self, function: Callable, theta: object) -> np.ndarray:
        task = partial(function, self.weigher, self.loss, theta)
        return self.data.reduce(task, chunks=self.chunks, stage="refine")


def own_weights(rows: Rows) -> np.ndarray:
    return rows.weigh(np.ones(len(rows)))


def _moments(weigher: Weigher, loss: Smooth, theta: np.ndarray, rows: Rows) -> tuple:
    weights, eta = weigher(rows), rows.dot(theta)
    bend = weights * loss.bend(rows.target, eta).reshape(len(rows), -1).mean(axis=1)
    noise = weights @ (loss.slope(rows.target, eta).reshape(len(rows), -1) ** 2).mean(axis=1)
    return weights.sum(), bend.sum(), noise, rows.tdot(bend), sums_of_squares(rows, bend)


def _gradient(weigher: Weigher, loss: Smooth, theta: np.ndarray, rows: Rows) -> tuple:
    weights, eta = weigher(rows), rows.dot(theta)
    slope = (loss.slope(rows.target, eta).T * weights).T
    return float(weights @ loss.value(rows.target, eta)), rows.tdot(slope)


def _values(weigher: Weigher, loss: Smooth, thetas: list[np.ndarray], rows: Rows) -> np.ndarray:
    weights = weigher(rows)
    return np.array([weights @ loss.value(rows.target, rows.dot(theta)) for theta in thetas])


def census(rule: WideRule, theta: np.ndarray, rows: Rows) -> tuple:
    """By column, the rows present and those that misfit; then all the misfits."""
    leverage = rule.guard.weights(rows)
    misfit = rule.misfit(rows, rows.dot(theta), leverage)
    present = count_present(rows, (leverage == 1).astype(np.float64))
    return present, count_misfits(rows, misfit, leverage), int(np.sum(misfit > 1))


def count_set_aside(rule: WideRule, theta: np.ndarray, rows: Rows) -> int:
    return int(np.sum(~rule.kept(rows, theta)))
