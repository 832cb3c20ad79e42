"""The classical fit to the rows that the judge keeps: on the sample, then over the table."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_mom._families import Biweight, Squared
from dask_mom._families.regression import BIWEIGHT
from dask_mom._fit.geometry import centred, conditioned
from dask_mom._fit.noise import ALTERNATIVES
from dask_mom._fit.problem import Fit, Problem
from dask_mom._fit.separation import FIRM, separates, wholly_separated, with_finite_estimates
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.coordinates import ByColumn, FoldFits
from dask_mom._optimize.newton import Minimum, minimise
from dask_mom._optimize.objective import Objective, is_affordable

#: The error that may be left, in standard errors: by passes over a table, and by steps in memory.
TOLERANCE, _EXACT = 0.05, 1e-5
_TINY, _ROUNDING = 4096, 1e-8  # with so few numbers, full Newton steps to the last digit are free
_KINKED = 0.02  # for a loss with a kink, whose smoothed Hessian understates that error
MAX_PASSES, _MAX_STEPS = 300, 3000
_NARROW = 32  # up to this width, a pass with the Gram matrix costs less than two without it
_ROUGH = 0.3  # of the sample's own standard errors


class Plan(NamedTuple):
    """Every choice that a fit makes on the sample, and the sample's own fit."""

    weighting: Weighting
    ridge: float
    minimum: Minimum
    separated: bool  # whether the classes are, in every row


def refit(problem: Problem) -> Fit:
    problem = conditioned(problem)
    plan = make_plan(problem)
    sample, found = problem.sample, plan.minimum
    n_set_aside = int(np.sum(plan.weighting(sample.rows)[1] == 0))
    history = [{"stage": "sample", "steps": len(found.history), "n_set_aside": n_set_aside}]
    sharper = [replace(plan.weighting, family=each) for each in plan.weighting.family.sharpened()]
    if sample.complete:
        for weighting in sharper:
            finer = _solve(problem, problem.on_sample(weighting, plan.ridge), found.theta)
            found = finer if finer.converged and found.converged else found
    else:
        objective = problem.on_table([plan.weighting, *sharper][-1], plan.ridge)
        objective = replace(objective, curved=plan.weighting if sharper else None)
        tol = (_KINKED if sharper else TOLERANCE) if problem.tol is None else problem.tol
        early = problem.sifted and problem.sifted.minimise(objective, sample, found.theta, tol)
        quadratic = plan.weighting.family == Squared() and not problem.penalty.l1.any()
        quadratic &= sample.rows.schema.width <= _NARROW
        passes = problem.max_iter or MAX_PASSES
        found = early or minimise(
            objective, _steadied(problem, plan), tol, passes, quadratic=quadratic
        )
        history, n_set_aside = history + found.history, found.n_set_aside
    estimand = "bulk" if plan.weighting.bulk else problem.family.estimand
    fit = Fit(
        centred(problem, found.theta),
        found.converged,
        len(found.history),
        problem.reference.scale,
        history,
        plan.weighting,
        int(n_set_aside),
        estimand,
    )
    if plan.separated:
        return wholly_separated(fit)
    return with_finite_estimates(problem, fit, plan.minimum.theta)


def make_plan(problem: Problem) -> Plan:
    sample, reference, family = problem.sample, problem.reference, problem.family
    bulk, scale = problem.estimand == "bulk", reference.scale
    stages = family.stages(scale, reference.theta.size / sample.n_rows)
    if bulk and family == Squared():
        stages = [Biweight(BIWEIGHT * scale)]
    ridge, theta = family.ridge * problem.vague * reference.schema.weight_scale, None
    for stage in stages:
        weighting = Weighting(stage, reference, bulk)
        objective = problem.on_sample(weighting, ridge)
        start = _first_point(problem, objective) if theta is None else theta
        found = _solve(problem, objective, start, partial(separates, problem, objective.sample))
        theta = found.theta
    rows, is_judged = objective.sample, reference.judge.target is not None
    if separated := separates(problem, rows, found.theta):
        ridge = FIRM * reference.schema.weight_scale * float(sample.expansion.max())
        if problem.tol is None and not _is_tiny(objective):  # the prior decides the next digits
            problem = replace(problem, tol=TOLERANCE)
    elif (
        is_judged and problem.estimand == "auto" and family in ALTERNATIVES and is_affordable(rows)
    ):
        other = None if problem.penalty else ALTERNATIVES[family](objective, found.theta)
        if other is None:
            return Plan(weighting, ridge, found, separated)
        weighting = replace(weighting, family=other)
    else:
        return Plan(weighting, ridge, found, separated)
    found = _solve(problem, problem.on_sample(weighting, ridge), found.theta)
    return Plan(weighting, ridge, found, separated)


def _steadied(problem: Problem, plan: Plan) -> np.ndarray:
    """The sample's fit, with a firm prior on each level that has further rows in the table.

    A few sampled rows that are all 0 would put their level so far out that no step gets back.
    """
    sample, schema = problem.sample, problem.sample.rows.schema
    if not (plan.ridge and schema.levels):
        return plan.minimum.theta
    objective = problem.on_sample(plan.weighting, plan.ridge)
    levels = sample.rows.indicators().T
    unseen = levels @ (sample.expansion - 1) / np.maximum(levels @ np.ones(len(sample.rows)), 1)
    prior = FIRM * np.r_[np.zeros(schema.n_numeric), unseen.clip(0), 0.0]
    objective = replace(objective, ridge=objective.ridge + prior)
    return _solve(problem, objective, _first_point(problem, objective)).theta


def _solve(problem: Problem, objective: Objective, theta: np.ndarray, until: Any = None) -> Minimum:
    if not problem.sample.complete:
        return minimise(objective, theta, _ROUGH, MAX_PASSES, until=until)
    tiny = _is_tiny(objective)
    tol = (_ROUNDING if tiny else _EXACT) if problem.tol is None else problem.tol
    return minimise(objective, theta, tol, problem.max_iter or _MAX_STEPS, tiny, until)


def _is_tiny(objective: Objective) -> bool:
    rows = objective.sample
    return len(rows) * rows.schema.empty().size <= _TINY and is_affordable(rows)


def _first_point(problem: Problem, objective: Objective) -> np.ndarray:
    """The reference where that saves steps. From the empty model, whatever the rows leave
    undetermined stays as small as it can."""
    rows, schema = objective.sample, objective.sample.schema
    family, weights = objective.weighting(rows)[0], rows.weigh(np.ones(len(rows)))
    wide = len(rows) < 2 * schema.width
    if wide and problem.penalty.l1.any() and family.convex:  # the fastest way to a support
        fits = FoldFits(ByColumn.of(rows), family, np.full(len(rows), -1), weights)
        return fits.path(weights, [problem.penalty])[0, 0]
    if family.convex and (wide or family.log_link or isinstance(family, Squared)):
        return rows.empty(family.null(rows.target, weights, schema.n_outputs))
    return (problem.reference.theta.T * (rows.squares(weights) > 0)).T
