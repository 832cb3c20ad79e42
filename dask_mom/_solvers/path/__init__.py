"""``alpha="auto"``: the penalty with the least held-out loss on the rows that pass."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dask_mom._solvers import wide
from dask_mom._solvers.methods import method_for
from dask_mom._solvers.path.holdout import descend_on_table
from dask_mom._solvers.path.local import choose_near
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.wide.crossfit import cross_validate
from dask_mom._solvers.wide.folds import Design, FoldFits, deal
from dask_mom._solvers.wide.smooth import smooth

_RATIO = 0.85  # between neighbouring alphas; the held-out loss is flat on this scale
_ROWS_PER_COEFFICIENT = 50  # from which the loss is quadratic wherever the best alpha can lead


def choose_alpha(
    problem: Problem, l1_ratio: float, units: np.ndarray
) -> tuple[float, wide.Pilot | np.ndarray]:
    """The alpha, and a start for the refinement. `problem` has no penalty."""
    if wide.is_wide(problem):
        return _for_wide(problem, l1_ratio, units)
    method = method_for(problem)
    pilot, rows = method.refine(problem, method.start(problem)), problem.sample.rows
    assert pilot.rule is not None
    if not problem.sample.complete or len(rows) >= _ROWS_PER_COEFFICIENT * pilot.theta.size:
        return choose_near(problem, pilot.rule, pilot.theta, l1_ratio, units), pilot.theta
    weights = rows.weigh(pilot.rule.terms(rows, pilot.theta).kept.astype(np.float64))
    fits = FoldFits(Design.of(rows), deal(rows), weights)
    loss = smooth(problem.loss, pilot.scale)
    return cross_validate(fits, loss, weights, l1_ratio, units, _RATIO).alpha, pilot.theta


def _for_wide(problem: Problem, l1_ratio: float, units: np.ndarray) -> tuple[float, wide.Pilot]:
    pilot, loss = wide.start(problem), problem.loss
    fits = FoldFits(pilot.design, deal(pilot.design.rows), pilot.weights)
    step = cross_validate(
        fits, smooth(loss, pilot.rule.scale), pilot.weights, l1_ratio, units, _RATIO
    )
    if problem.sample.complete:
        return step.alpha, pilot
    alpha, judge = descend_on_table(problem, pilot, step, l1_ratio, units)
    return alpha, replace(pilot, rule=judge.rule, theta=judge.anchor)
