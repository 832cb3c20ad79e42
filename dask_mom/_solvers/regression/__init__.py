"""The default regression fit: a MOM start on the sample, then Newton passes over all rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from dask_mom._solvers.chunks import without_rejected
from dask_mom._solvers.passes import Outcome
from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.regression.descent import Trial, best_start
from dask_mom._solvers.regression.plan import Plan, make_plan, ordinary_rows, wants_mean
from dask_mom._solvers.regression.rule import RegressionRule
from dask_mom._solvers.regression.sums import refine_on_table

__all__ = ["RegressionRule", "refine", "start"]

#: Where the sample is the whole table: the last step in standard errors, and the most steps.
_EXACT, _MAX_STEPS = 1e-3, 300


@np.errstate(over="ignore", invalid="ignore")  # a candidate that overflows loses
def start(problem: Problem, candidate: np.ndarray | None = None) -> np.ndarray:
    """A robust theta from the sample alone, with no weights and no penalty."""
    rows, target = ordinary_rows(problem.sample)
    if target.lumpy and wants_mean(problem, target):  # the densest fit would be a constant
        return np.r_[np.zeros(rows.schema.width - 1), rows.schema.one * np.median(rows.target)]
    return best_start(Trial.of(rows, target.floor), problem.seed, candidate)


@np.errstate(over="ignore")  # a residual that overflows is outside every window
def refine(problem: Problem, theta: np.ndarray, by_chunk: bool = False) -> Fit:
    """The fit to all rows in the window, from a robust `theta`."""
    plan = make_plan(problem, theta)
    if by_chunk:
        return without_rejected(problem, plan.rule, plan.theta, partial(refine, theta=plan.theta))
    rule, plain = plan.rule, replace(problem, penalty=problem.penalty * 0.0)
    outcome = _solve(plain, plan, rule, plan.theta)
    history = outcome.history
    if problem.penalty:
        rule = replace(rule, judge=outcome.x)
        outcome = _solve(problem, plan, rule, outcome.x)
        history = history + outcome.history
    return Fit(
        outcome.x,
        outcome.converged,
        sum(record.get("steps", 1) for record in history),
        plan.scale,
        [{"stage": "start", "scale": plan.scale}, *history],
        rule,
        int(outcome.n_set_aside),
        plan.estimand,
        doubts=plan.doubts,
    )


def _solve(problem: Problem, plan: Plan, rule: RegressionRule, theta: np.ndarray) -> Outcome:
    panel, penalty = plan.panel, problem.penalty
    if not problem.sample.complete:
        if rule.judge is None:  # a penalised fit goes on from its judge, which is the table's
            theta = panel.settle(rule, theta, max_steps=30, tolerance=1.0).theta
        return refine_on_table(problem, panel, rule, theta)
    theta, _, n_steps, converged = panel.settle(
        rule,
        theta,
        max_steps=problem.max_iter or _MAX_STEPS,
        tolerance=_EXACT if problem.tol is None else problem.tol,
        penalty=penalty,
    )
    n_set_aside = problem.sample.n_rows - int(rule.terms(panel.rows, theta).kept.sum())
    record = {"stage": "sample", "steps": n_steps, "n_set_aside": n_set_aside}
    return Outcome(theta, converged, n_set_aside, [record])
