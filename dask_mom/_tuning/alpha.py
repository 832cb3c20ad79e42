"""``alpha="auto"``: the penalty with the least held-out loss on the rows that the judge keeps."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Problem
from dask_mom._fit.refit import make_plan
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.coordinates import N_FOLDS, ByColumn, FoldFits, deal
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Terms, is_affordable
from dask_mom._optimize.path import Step, cross_validate, largest_alpha
from dask_mom._optimize.quadratic import newton_step
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._tuning.folding import Folding, fold_gradients

_RATIO = 0.85  # between neighbouring alphas; the held-out loss is flat on this scale
_ROWS_PER_COEFFICIENT = 50  # from which the loss is quadratic wherever the best alpha can lead


def choose_alpha(problem: Problem, l1_ratio: float, units: np.ndarray) -> float:
    """`problem` has no penalty."""
    sample, judge = problem.sample, problem.judge
    if is_affordable(sample.rows) and sample.n_rows >= _ROWS_PER_COEFFICIENT * judge.theta.size:
        return _near_the_fit(problem, l1_ratio, units)
    family = problem.family.stages(judge.target.scale, 1.0)[-1]
    weighting = Weighting(family, judge, problem.estimand == "bulk")
    rows = problem.on_sample(weighting, 0.0).sample
    weights = rows.weigh(np.ones(len(rows)))
    fits = FoldFits(ByColumn.of(rows), family, deal(rows), weights)
    step = cross_validate(fits, weights, l1_ratio, units, _RATIO)
    return (
        step.alpha if sample.complete else _on_the_table(problem, weighting, step, l1_ratio, units)
    )


def _near_the_fit(problem: Problem, l1_ratio: float, units: np.ndarray) -> float:
    """Cross-validation of a tall table in one pass.

    Every alpha worth having keeps the model within a few standard errors of the unpenalised fit.
    The loss is quadratic there, so each fold's gradient at that fit and the sample's Hessian give
    both the fold's model and its held-out loss.
    """
    from scipy.optimize import minimize_scalar

    plan, folding = make_plan(problem), Folding(2 * N_FOLDS, problem.seed)
    theta, objective = plan.minimum.theta, problem.on_table(plan.weighting, 0.0)
    terms = Terms.of(plan.weighting, theta, objective.sample)
    hessian = terms.hessian() / terms.weights.sum()
    task = partial(fold_gradients, folding, plan.weighting, theta[None])
    totals, gradients = problem.data.reduce(task, stage="alpha")
    gradients = gradients[:, 0] * folding.n_folds / totals.sum()
    others = (gradients.sum(axis=0) - gradients) / (folding.n_folds - 1)

    def held_out_loss(log_alpha: float) -> float:
        penalty = ElasticNet.of(np.exp(log_alpha), l1_ratio, units)
        steps = np.array(
            [(newton_step(hessian, g, theta, penalty) - theta).ravel() for g in others]
        )
        return float(np.vdot(steps, gradients) + np.vdot(steps @ hessian, steps) / 2)

    slopes = (theta.T * (units > 0)).T
    at_empty = np.abs(hessian @ slopes.ravel()).reshape(len(theta), -1).max(axis=1)
    bounds = np.log(largest_alpha(at_empty, l1_ratio, units) * np.array([1e-10, 1.0]))
    return float(np.exp(minimize_scalar(held_out_loss, bounds=bounds, options={"xatol": 0.1}).x))


def _on_the_table(
    problem: Problem, weighting: Weighting, step: Step, l1_ratio: float, units: np.ndarray
) -> float:
    """Lower alpha from the sample's best `step`, until the loss on one row in five stops falling.

    More rows call for a smaller alpha, and bring to light effects that the sample cannot see.
    """
    folding, objective = Folding(N_FOLDS, problem.seed), problem.on_table(weighting, 0.0)
    training, held_out = (
        replace(objective, weighting=partial(_part, weighting, folding, held))
        for held in (False, True)
    )
    alpha = step.alpha * min(1.0, 2 * np.sqrt(len(problem.sample.rows) / problem.sample.n_rows))
    best, theta, least = alpha, step.theta, np.inf
    for _ in range(20):
        penalised = replace(training, penalty=ElasticNet.of(alpha, l1_ratio, units))
        theta = minimise(penalised, theta, 0.5, 30).theta
        if (loss := held_out.evaluate(theta).value) >= least and theta[:-1].any():
            break
        best, least, alpha = alpha, loss, alpha * _RATIO**3
    return float(best)


def _part(
    weighting: Weighting, folding: Folding, held: bool, rows: Rows
) -> tuple[Family, np.ndarray]:
    family, weights = weighting(rows)
    return family, weights * ((folding.of(rows) == 0) == held)
