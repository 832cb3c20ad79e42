"""The default classification fit: a MOM start on the sample, then Newton passes over all rows."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dask_mom._solvers.chunks import without_rejected
from dask_mom._solvers.classification import guard
from dask_mom._solvers.classification.descent import best_start
from dask_mom._solvers.classification.plan import Plan, make_plan
from dask_mom._solvers.classification.rules import BoundedRule, JudgedRule
from dask_mom._solvers.classification.sampled import Voters
from dask_mom._solvers.classification.sums import refine_on_table
from dask_mom._solvers.passes import Outcome
from dask_mom._solvers.problem import Fit, Problem

__all__ = ["BoundedRule", "JudgedRule", "refine", "start"]

_FEWEST_HONEST = 0.5


def start(problem: Problem, candidate: np.ndarray | None = None) -> np.ndarray:
    """A robust logistic theta from the sample alone, with no weights and no penalty."""
    voters = Voters.of(problem.sample)
    return best_start(voters, guard.typical_of_some_class(voters.rows), problem.seed, candidate)


def refine(problem: Problem, theta: np.ndarray, by_chunk: bool = False) -> Fit:
    """The fit to all plausible rows, from any rough `theta`."""
    plan = make_plan(problem, Voters.of(problem.sample), theta)
    if by_chunk:
        x = plan.minimum.x
        again = partial(refine, theta=theta)
        return without_rejected(problem, plan.rule_at(x), plan.objective.theta(x), again)
    outcome = _on_sample(plan) if problem.sample.complete else refine_on_table(problem, plan)
    return Fit(
        plan.objective.theta(outcome.x),
        outcome.converged,
        len(outcome.history) or plan.minimum.n_steps,
        history=[_record(plan, outcome.x), *outcome.history],
        rule=plan.rule_at(outcome.x),
        n_set_aside=int(outcome.n_set_aside),
        doubts=_doubts(plan, outcome.x),
    )


def _on_sample(plan: Plan) -> Outcome:
    x = plan.minimum.x
    kept = plan.rule_at(x).terms(plan.voters.rows, plan.objective.theta(x)).kept
    return Outcome(x, plan.minimum.converged, int((~kept).sum()), [])


def _record(plan: Plan, x: np.ndarray) -> dict[str, Any]:
    flips = plan.rule_at(x).loss.flips
    return {"stage": "sample", "flips": float(flips.sum()), "separable": plan.separable}


def _doubts(plan: Plan, x: np.ndarray) -> tuple[str, ...]:
    honest = plan.rule_at(x).loss.honest
    if honest > _FEWEST_HONEST:
        return ()
    return (
        f"About {1 - honest:.0%} of the labels look drawn at random, or follow a pattern that no "
        "linear model has. The probabilities are those of the other labels.",
    )
