"""Cross-validation of a tall table in one pass.

With many rows per coefficient, every alpha worth having keeps the model within a few standard
errors of the unpenalised fit. The loss is quadratic there, so each fold's gradient at that fit and
the sample's Hessian give both the fold's model and its held-out loss.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Problem, Rule
from dask_mom._solvers.quadratic import newton_step
from dask_mom._solvers.validation.folding import Folding
from dask_mom._solvers.wide.crossfit import largest_alpha

_N_FOLDS = 10  # they cost no pass, and more of them make the choice steadier
_SHORTEST = 1e-10  # of the alpha that empties the model
_LOG_PRECISION = 0.1


def choose_near(
    problem: Problem, rule: Rule, theta: np.ndarray, l1_ratio: float, units: np.ndarray
) -> float:
    """The best alpha, given the unpenalised fit `theta` and its `rule`."""
    from scipy.optimize import minimize_scalar

    sample = problem.sample
    curvature = (rule.terms(sample.rows, theta).curvature.T * sample.expansion).T / sample.n_rows
    hessian = sample.rows.gram(curvature)
    task = partial(_fold_gradients, Folding(_N_FOLDS, problem.seed), rule, theta)
    gradients = problem.data.reduce(task, stage="alpha") * _N_FOLDS / sample.n_rows
    others = (gradients.sum(axis=0) - gradients) / (_N_FOLDS - 1)

    def held_out_loss(log_alpha: float) -> float:
        penalty = ElasticNet.of(np.exp(log_alpha), l1_ratio, units)
        steps = np.array(
            [(newton_step(hessian, g, theta, penalty) - theta).ravel() for g in others]
        )
        return float(np.vdot(steps, gradients) + np.vdot(steps @ hessian, steps) / 2)

    slopes = (theta.T * (units > 0)).T
    at_empty = np.abs(hessian @ slopes.ravel()).reshape(len(theta), -1).max(axis=1)
    top = largest_alpha(at_empty, l1_ratio, units)
    bounds = np.log([_SHORTEST * top, top])
    found = minimize_scalar(held_out_loss, bounds=bounds, options={"xatol": _LOG_PRECISION})
    return float(np.exp(found.x))


def _fold_gradients(folding: Folding, rule: Rule, theta: np.ndarray, rows: Rows) -> np.ndarray:
    slope = rule.terms(rows, theta).slope.reshape(len(rows), -1)
    by_fold = np.zeros((len(rows), folding.n_folds, slope.shape[1]))
    by_fold[np.arange(len(rows)), folding.of(rows)] = slope
    sums = rows.tdot(by_fold.reshape(len(rows), -1)).reshape(len(theta), folding.n_folds, -1)
    return sums.swapaxes(0, 1).reshape(folding.n_folds, *theta.shape)
