"""Every fold's model under every penalty, for little more than the price of one fit.

One robust fit decides which rows are bad. On the others the problem is convex, and folds and
penalties differ only in sums that the same pass can gather.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from dask_mom._losses import probabilities
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._solvers import wide
from dask_mom._solvers.methods import method_for
from dask_mom._solvers.problem import Fit, Problem, Rule
from dask_mom._solvers.quadratic import newton_step
from dask_mom._solvers.validation.folding import Folding, predict_each
from dask_mom._solvers.wide.folds import Design, FoldFits
from dask_mom._solvers.wide.smooth import Logistic, smooth

_MAX_NEWTON_PASSES = 8
_CLOSE = 1.0  # standard errors: from within this, one Newton step reaches each fold's model


def fit_penalties(
    problem: Problem, penalties: Sequence[ElasticNet], folding: Folding
) -> np.ndarray | None:
    """Models of shape (folds, penalties, *theta.shape), or None if there is no short cut.

    `problem` has the weakest of the penalties.
    """
    sample, is_wide = problem.sample, wide.is_wide(problem)
    folds = folding.at(sample.positions)
    if is_wide:
        if not sample.complete or not all(penalty.l1.any() for penalty in penalties):
            return None
        pilot = wide.start(problem)
        fits = FoldFits(pilot.design, folds, pilot.weights)
        return fits.path(smooth(problem.loss, pilot.rule.scale), pilot.weights, penalties)
    if problem.loss not in ("squared", "logistic"):
        return None
    method = method_for(problem)
    fit = method.refine(problem, method.start(problem))
    if problem.loss == "squared":
        return _least_squares(problem, fit, penalties, folding)
    weights = _kept(fit.rule, fit.theta, sample.rows) * sample.expansion
    if sample.complete:
        return FoldFits(Design.of(sample.rows), folds, weights).path(Logistic(), weights, penalties)
    fits = FoldFits(Design.of(sample.rows), np.full(len(folds), -1), weights)
    starts = fits.path(Logistic(), weights, penalties)[0]
    return _logistic(problem, fit, penalties, folding, starts, weights)


def _kept(rule: Rule | None, theta: np.ndarray, rows: Rows) -> np.ndarray:
    assert rule is not None
    return rows.weigh(rule.terms(rows, theta).kept.astype(np.float64))


def _others(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For each fold, the mean over the other folds, from the folds' `sums` and total weights."""
    return ((sums.sum(axis=0) - sums).T / np.maximum(totals.sum() - totals, 1e-300)).T


def _least_squares(
    problem: Problem, fit: Fit, penalties: Sequence[ElasticNet], folding: Folding
) -> np.ndarray:
    """Exact, from a Gram matrix per fold."""
    task = partial(_fold_moments, folding, fit.rule, fit.theta)
    totals, gradients, grams = problem.data.reduce(task, stage="search")
    return np.array(
        [
            [newton_step(hessian, gradient, fit.theta, penalty) for penalty in penalties]
            for hessian, gradient in zip(
                _others(grams, totals), _others(gradients, totals), strict=True
            )
        ]
    )


def _fold_moments(folding: Folding, rule: Rule | None, theta: np.ndarray, rows: Rows) -> tuple:
    weights, width = _kept(rule, theta, rows), len(theta)
    gradients, grams = np.zeros((folding.n_folds, width)), np.zeros((folding.n_folds, width, width))
    for fold, places, tile in folding.tiles(rows, 1):
        design, root = tile.dense(), np.sqrt(weights[places])
        design *= root[:, None]
        gradients[fold] += (design @ theta - root * tile.target) @ design
        grams[fold] += design.T @ design
    return np.bincount(folding.of(rows), weights, folding.n_folds), gradients, grams


def _logistic(
    problem: Problem,
    fit: Fit,
    penalties: Sequence[ElasticNet],
    folding: Folding,
    thetas: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray | None:
    """Newton passes for all penalties at once, with Hessians from the sample under `weights`."""
    rows, shares = problem.sample.rows, weights / weights.sum()
    hessians = [rows.gram((_curvature(rows, theta).T * shares).T) for theta in thetas]

    def step(gradients: np.ndarray) -> np.ndarray:
        return np.array(list(map(newton_step, hessians, gradients, thetas, penalties)))

    for _ in range(_MAX_NEWTON_PASSES):
        task = partial(_fold_gradients, folding, fit.rule, fit.theta, thetas)
        totals, gradients = problem.data.reduce(task, stage="search")
        new = step(gradients.sum(axis=0) / totals.sum())
        moves = (new - thetas).reshape(len(thetas), -1)
        length = max(move @ hessian @ move for move, hessian in zip(moves, hessians, strict=True))
        if length * totals.sum() <= _CLOSE**2 * fit.theta.size:
            return np.array([step(others) for others in _others(gradients, totals)])
        thetas = new
    return None


def _curvature(rows: Rows, theta: np.ndarray) -> np.ndarray:
    p = probabilities(rows.dot(theta))
    return p * (1 - p) if p.ndim == 1 else p[:, :, None] * (np.eye(p.shape[1]) - p[:, None])


def _fold_gradients(
    folding: Folding, rule: Rule | None, anchor: np.ndarray, thetas: np.ndarray, rows: Rows
) -> tuple:
    weights = _kept(rule, anchor, rows)
    gradients = np.zeros((folding.n_folds, *thetas.shape))
    for fold, places, tile in folding.tiles(rows, thetas[:, 0].size):
        slopes = [Logistic().slope(tile.target, eta).T for eta in predict_each(tile, thetas)]
        stacked = np.vstack(slopes) * weights[places]
        sums = tile.tdot(stacked.T).reshape(thetas.shape[1], len(thetas), *thetas.shape[2:])
        gradients[fold] += sums.swapaxes(0, 1)
    return np.bincount(folding.of(rows), weights, folding.n_folds), gradients
