"""Quasi-Newton passes over all rows. A pass sums a gradient; the Hessian comes from the sample."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_mom._kernels.bounded import bounded_gradient
from dask_mom._kernels.compile import strided
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._solvers.classification.losses import convex_loss
from dask_mom._solvers.classification.newton import Objective, secant_update
from dask_mom._solvers.classification.plan import Plan
from dask_mom._solvers.classification.rules import (
    BoundedRule,
    JudgedRule,
    guarded,
    plausible,
    predict,
)
from dask_mom._solvers.problem import Problem

#: Passes stop when the error that is left is this many standard errors, as a root mean square.
TOLERANCE = 0.2
MAX_PASSES = 30
#: Predictions computed at a time, so that their temporaries stay in the processor's cache.
_SPAN_VALUES = 2**15
_NO_WEIGHTS = np.empty(0)


class Sums(NamedTuple):
    gradient: np.ndarray  # in theta
    flip_gradient: np.ndarray  # (k,)
    weight: float  # of the rows that take part
    n_set_aside: int


class Outcome(NamedTuple):
    x: np.ndarray
    converged: bool
    n_set_aside: int
    history: list[dict[str, Any]]


def run_passes(problem: Problem, plan: Plan, chunks: Collection[int] | None) -> Outcome:
    """Step from the sample's minimum to the table's. Sums are kept on the sample's scale."""
    unit, x = plan.voters.unit, plan.minimum.x
    hessian, objective = plan.objective.hessian(x), plan.objective
    if not plan.separable:  # a ridge worth a share of a row in the table, not in the sample
        objective = replace(objective, ridge=np.minimum(objective.ridge, objective.ridge.min()))
    tolerance = TOLERANCE if problem.tol is None else problem.tol
    history: list[dict[str, Any]] = []
    last: tuple[np.ndarray, np.ndarray, float] | None = None
    for _ in range(problem.max_iter or MAX_PASSES):
        function = partial(chunk_sums, rule=plan.rule_at(x), theta=objective.theta(x))
        sums = problem.data.reduce(function, chunks=chunks, stage="refine")
        objective = replace(objective, penalty=_scaled(problem.penalty, sums.weight / unit))
        gradient = _gradient(objective, x, sums, unit)
        if last is not None:
            hessian = secant_update(hessian, x - last[0], gradient - last[1])
            if _went_uphill(objective, last[0], last[1], x, gradient):
                x, gradient = last[:2]
        target = objective.step(x, gradient, hessian)
        size = float(np.sqrt(max((target - x) @ hessian @ (target - x), 0.0) * unit / len(x)))
        history.append({"stage": "refine", "step": size, "n_set_aside": int(sums.n_set_aside)})
        # Steps shrink geometrically, so the last two tell how much is left after this one.
        rate = 0.5 if last is None else np.clip(size / last[2], 0.1, 0.9)
        if size * rate / (1.0 - rate) <= tolerance:
            return Outcome(target, True, sums.n_set_aside, history)
        last = x, gradient, size
        while objective.moves(target).sum() >= 1.0:
            target = (x + target) / 2
        x = target
    return Outcome(x, False, sums.n_set_aside, history)


def _scaled(penalty: ElasticNet, total: float) -> ElasticNet:
    return ElasticNet(total * penalty.l1, total * penalty.l2)


def _gradient(objective: Objective, x: np.ndarray, sums: Sums, unit: float) -> np.ndarray:
    along = objective.moves(x) @ sums.flip_gradient if len(objective.patterns) else []
    gap, stiffness = objective.prior(x)
    return np.r_[sums.gradient.ravel(), along] / unit + stiffness * gap


def _went_uphill(
    objective: Objective, old: np.ndarray, before: np.ndarray, new: np.ndarray, after: np.ndarray
) -> bool:
    """By the trapezoid rule, which spares the passes a logarithm for every row."""
    smooth = 0.5 * (before + after) @ (new - old)
    return bool(smooth + objective.penalty_at(new) - objective.penalty_at(old) > 0.0)


def chunk_sums(rows: Rows, rule: BoundedRule | JudgedRule, theta: np.ndarray) -> Sums:
    fused = theta.ndim == 1 and is_dense(rows.numeric) and not rule.loss.flips.any()
    if fused and isinstance(rule, BoundedRule):
        return _fused_sums(rows, rule, theta)
    step = max(1024, _SPAN_VALUES // len(rule.loss.floors))
    spans = (slice(start, start + step) for start in range(0, len(rows), step))
    parts = [_plain_sums(rows.take(span), rule, theta) for span in spans]
    return Sums(*map(sum, zip(*parts, strict=True)))


def _plain_sums(rows: Rows, rule: BoundedRule | JudgedRule, theta: np.ndarray) -> Sums:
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


def _fused_sums(rows: Rows, rule: BoundedRule, theta: np.ndarray) -> Sums:
    schema, p = rows.schema, rows.schema.n_numeric
    effects = np.r_[theta[:-1], 0.0]
    gradient = np.zeros(schema.width)
    total, weight, n_kept = bounded_gradient(
        strided(rows.numeric),
        np.require(rows.slots, np.int32, "CW"),
        np.require(rows.target, np.float64, "CW"),
        _NO_WEIGHTS if rows.weights is None else np.require(rows.weights, np.float64, "CW"),
        rule.fences.boxes[0],
        np.array(schema.shift, dtype=np.float64),
        np.r_[theta[:p] / schema.spread, effects[p:]],
        float(schema.one * theta[-1]),
        (float(rule.loss.floors[0]), float(rule.loss.floors[1])),
        gradient,
    )
    gradient[:p] /= schema.spread
    gradient[-1] = schema.one * total
    return Sums(gradient, np.zeros(2), weight, len(rows) - n_kept)
