"""What a refining pass sums."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dask_mom._kernels.bounded import bounded_gradient
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._solvers.classification.losses import convex_loss
from dask_mom._solvers.classification.newton import Objective
from dask_mom._solvers.classification.plan import Plan
from dask_mom._solvers.classification.rules import (
    BoundedRule,
    JudgedRule,
    guarded,
    plausible,
    predict,
)
from dask_mom._solvers.fused import fused_gradient, sum_spans
from dask_mom._solvers.passes import Curvature, Outcome, Reading, run_passes
from dask_mom._solvers.problem import Problem

#: Predictions computed at a time, so that their temporaries stay in the processor's cache.
_SPAN_VALUES = 2**15


class Sums(NamedTuple):
    gradient: np.ndarray  # in theta
    flip_gradient: np.ndarray  # (k,)
    weight: float  # of the rows that take part
    n_set_aside: int


def refine_on_table(problem: Problem, plan: Plan) -> Outcome:
    """Step from the sample's minimum to the table's. Sums are kept on the sample's scale."""
    unit, x = plan.voters.unit, plan.minimum.x
    curvature, objective = Curvature(plan.objective.hessian(x), 1.0 / unit), plan.objective
    if not plan.separable:  # a ridge worth a share of a row in the table, not in the sample
        objective = replace(objective, ridge=np.minimum(objective.ridge, objective.ridge.min()))
    strengths = (
        np.r_[np.repeat(side, objective.size // len(side)), np.zeros(len(objective.patterns))]
        for side in (problem.penalty.l1, problem.penalty.l2)
    )
    penalty = ElasticNet(*strengths)
    # Compiles here, not on the workers.
    chunk_sums(problem.sample.rows.take(slice(2)), plan.rule_at(x), objective.theta(x))

    def read(x: np.ndarray) -> Reading:
        function = partial(chunk_sums, rule=plan.rule_at(x), theta=objective.theta(x))
        sums = problem.data.reduce(function, stage="refine")
        gradient = _gradient(objective, x, sums, unit)
        return Reading(gradient, penalty * (sums.weight / unit), sums.n_set_aside)

    return run_passes(problem, read, x, curvature, lambda x: objective.moves(x).sum() < 1.0)


def _gradient(objective: Objective, x: np.ndarray, sums: Sums, unit: float) -> np.ndarray:
    along = objective.moves(x) @ sums.flip_gradient if len(objective.patterns) else []
    gap, stiffness = objective.prior(x)
    return np.r_[sums.gradient.ravel(), along] / unit + stiffness * gap


def chunk_sums(rows: Rows, rule: BoundedRule | JudgedRule, theta: np.ndarray) -> Sums:
    fused = theta.ndim == 1 and is_dense(rows.numeric) and not rule.loss.flips.any()
    if fused and isinstance(rule, BoundedRule):
        floors = tuple(rule.loss.floors.tolist())
        gradient, weight, aside = fused_gradient(bounded_gradient, rows, theta, rule.fences, floors)
        return Sums(gradient, np.zeros(2), weight, aside)
    span = max(1024, _SPAN_VALUES // len(rule.loss.floors))
    return sum_spans(partial(plain_sums, rule=rule, theta=theta), rows, span)


def plain_sums(rows: Rows, rule: BoundedRule | JudgedRule, theta: np.ndarray) -> Sums:
    y, flip_gradient = rows.target, np.zeros_like(rule.loss.flips)
    if isinstance(rule, JudgedRule):
        trust, kept = rule.trust(rows)
        eta, weights = predict(rows, theta, trust > 0), rows.weigh(trust)
        slope = convex_loss(rule.name, rule.rounding).evaluate(y, eta)[1]
    else:
        eta, inside = guarded(rows, theta, rule.fences)
        weights, kept = rows.weigh(inside), (inside > 0) & plausible(rule.loss, y, eta)
        slope = rule.loss.evaluate(y, eta)[1]
        if rule.loss.flips.any():
            flip_gradient = rule.loss.flip_gradient(y, eta, weights)
    gradient = rows.tdot((slope.T * weights).T)
    return Sums(gradient, flip_gradient, float(weights.sum()), int(len(y) - kept.sum()))
