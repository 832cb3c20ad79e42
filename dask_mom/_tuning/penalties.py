"""Every fold's model under every penalty, for little more than the price of one fit.

On the rows that the judge keeps the problem is convex, and folds and penalties differ only in sums
that the same pass can gather.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._fit.problem import Problem
from dask_mom._fit.refit import MAX_PASSES, make_plan
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.coordinates import ByColumn, FoldFits
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Terms, is_affordable
from dask_mom._optimize.quadratic import newton_step
from dask_mom._penalties import ElasticNet
from dask_mom._tuning.folding import Folding, fold_gradients


def fit_penalties(
    problem: Problem, penalties: Sequence[ElasticNet], folding: Folding
) -> np.ndarray | None:
    """Models of shape (folds, penalties, *theta.shape), or None if there is no short cut.

    `problem` has the weakest of the penalties.
    """
    sample, family = problem.sample, problem.family
    if problem.estimand == "bulk" or not family.smooth:
        return None
    if sample.complete and all(penalty.l1.any() for penalty in penalties):
        family = family.stages(problem.reference.scale, 1.0)[-1]
        weights = sample.rows.weigh(Weighting(family, problem.reference)(sample.rows)[1])
        rows, folds = sample.rows.take(weights > 0), folding.at(sample.positions[weights > 0])
        weights = weights[weights > 0]
        if len(np.unique(folds)) == folding.n_folds:
            return FoldFits(ByColumn.of(rows), family, folds, weights).path(weights, penalties)
    if sample.complete or not is_affordable(sample.rows):
        return None
    plan = make_plan(problem)
    objective, thetas, hessians = problem.on_sample(plan.weighting, plan.ridge), [], []
    for penalty in penalties:
        thetas.append(
            minimise(replace(objective, penalty=penalty), plan.minimum.theta, 0.3, MAX_PASSES).theta
        )
        terms = Terms.of(objective.weighting, thetas[-1], objective.sample)
        hessians.append(terms.hessian() / terms.weights.sum())

    def read(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        task = partial(fold_gradients, folding, plan.weighting, points)
        return problem.data.reduce(task, stage="search")

    def step(points: np.ndarray, gradients: np.ndarray, total: float) -> np.ndarray:
        return np.array(list(map(newton_step, hessians, gradients / total, points, penalties)))

    # One step leads from the sample's models to the table's, and another to each fold's.
    totals, gradients = read(np.array(thetas))
    points = step(np.array(thetas), gradients.sum(axis=0), totals.sum())
    totals, gradients = read(points)
    others = zip(gradients.sum(axis=0) - gradients, totals.sum() - totals, strict=True)
    return np.array([step(points, *sums) for sums in others])
