"""The default classification fit: a MOM start on the sample, then Newton passes over all rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from dask_mom._solvers.classification import guard
from dask_mom._solvers.classification.descent import best_start
from dask_mom._solvers.classification.passes import Outcome, run_passes
from dask_mom._solvers.classification.plan import Plan, make_plan
from dask_mom._solvers.classification.rules import BoundedRule, JudgedRule
from dask_mom._solvers.classification.sampled import Voters
from dask_mom._solvers.problem import Fit, Problem

__all__ = ["BoundedRule", "JudgedRule", "refine", "start"]


def start(problem: Problem, candidate: np.ndarray | None = None) -> np.ndarray:
    """A robust logistic theta from the sample alone, with no weights and no penalty."""
    voters = Voters.of(problem.sample)
    return best_start(voters, guard.typical_of_some_class(voters.rows), problem.seed, candidate)


def refine(problem: Problem, theta: np.ndarray, by_chunk: bool = False) -> Fit:
    """The fit to all plausible rows, from any rough `theta`."""
    plan = make_plan(problem, Voters.of(problem.sample), theta)
    outcome = _on_sample(plan) if problem.sample.complete else run_passes(problem, plan, None)
    return Fit(
        plan.objective.theta(outcome.x),
        outcome.converged,
        len(outcome.history) or plan.minimum.n_steps,
        history=[_record(plan, outcome.x), *outcome.history],
        rule=plan.rule_at(outcome.x),
        n_set_aside=outcome.n_set_aside,
    )


def _on_sample(plan: Plan) -> Outcome:
    x = plan.minimum.x
    kept = plan.rule_at(x).terms(plan.voters.rows, plan.objective.theta(x)).kept
    return Outcome(x, plan.minimum.converged, int((~kept).sum()), [])


def _record(plan: Plan, x: np.ndarray) -> dict[str, Any]:
    flips = plan.rule_at(x).loss.flips
    return {"stage": "sample", "flips": float(flips.sum()), "separable": plan.separable}
