"""The penalty for a wide table that is larger than its sample.

More rows call for a smaller alpha, and bring to light effects that the sample cannot see. So the
path goes on from the sample's alpha over the table itself, with one row in five held out.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.validation.folding import Folding
from dask_mom._solvers.wide.crossfit import Step
from dask_mom._solvers.wide.folds import N_FOLDS
from dask_mom._solvers.wide.pilot import Pilot
from dask_mom._solvers.wide.stages import Judge

_HEADROOM = 2.0  # the path starts this far above the sample's alpha, scaled to the table's size
_RATIO, _MAX_STEPS = 0.6, 20
_PRECISION, _MAX_PASSES = 0.2, 30  # for each alpha, in standard errors


def descend_on_table(
    problem: Problem, pilot: Pilot, step: Step, l1_ratio: float, units: np.ndarray
) -> tuple[float, Judge]:
    """Lower alpha from the sample's best `step` until the held-out loss stops falling."""
    folding = Folding(N_FOLDS, problem.seed)
    judge = Judge(pilot.rule, pilot.theta).surveyed(problem)
    top = step.alpha * min(1.0, _HEADROOM * np.sqrt(len(pilot.weights) / problem.sample.n_rows))
    best_alpha, theta = None, step.theta
    for alpha in top * _RATIO ** np.arange(_MAX_STEPS):
        training, held_out = (
            replace(judge.objective(problem), weigher=partial(_part, judge, folding, held))
            for held in (False, True)
        )
        penalty = ElasticNet.of(alpha, l1_ratio, units)
        found = training.minimise(theta, penalty, _PRECISION, _MAX_PASSES).theta
        before, after = held_out.values([theta, found])
        if best_alpha is not None and after >= before and found[:-1].any():
            break
        best_alpha, theta = alpha, found
        judge = judge.updated(problem, theta)
    return float(best_alpha or top), judge


def _part(judge: Judge, folding: Folding, held: bool, rows: Rows) -> np.ndarray:
    return judge.weights(rows) * ((folding.of(rows) == 0) == held)
