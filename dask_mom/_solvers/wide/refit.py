"""The user's loss and penalty, minimised on the rows that pass."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dask_mom._engine.data import OneChunk
from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.wide.chunks import rejected_in_sample, rejected_in_table
from dask_mom._solvers.wide.descent import Minimum
from dask_mom._solvers.wide.folds import FoldFits
from dask_mom._solvers.wide.passes import Weighted, count_set_aside, own_weights
from dask_mom._solvers.wide.pilot import Pilot, start
from dask_mom._solvers.wide.rule import WideRule
from dask_mom._solvers.wide.smooth import smooth
from dask_mom._solvers.wide.stages import Judge

# Steps in memory are cheap, and passes over a table are not. Precisions are in standard errors.
_PRECISION_IN_MEMORY, _MAX_STEPS = 1e-4, 5_000
_PRECISION, _MAX_PASSES = 0.02, 300
_ROUGH, _ROUGH_PASSES = 0.5, 30
_MAX_STAGES = 8


def refine(problem: Problem, begin: Pilot | np.ndarray, by_chunk: bool = False) -> Fit:
    """`begin` is what `start` returned, or any model that is worth comparing with it."""
    pilot = begin if isinstance(begin, Pilot) else start(problem, begin)
    refit = _refit_sample if problem.sample.complete else _refit_table
    fit = refit(problem, pilot, by_chunk)
    return replace(fit, doubts=_doubts(problem, fit))


def _refit_sample(problem: Problem, pilot: Pilot, by_chunk: bool) -> Fit:
    """The rows were judged by models that never saw them, so one convex fit is all that is left."""
    sample, loss = problem.sample, smooth(problem.loss, pilot.rule.scale)
    rejected = rejected_in_sample(problem, pilot) if by_chunk else ()
    inside = ~np.isin(sample.chunks, rejected)
    weights = pilot.weights * inside
    weighted = Weighted(OneChunk(replace(sample.rows, weights=weights)), own_weights, loss)
    found = weighted.minimise(
        _warm_start(problem, pilot, weights),
        problem.penalty,
        problem.tol or _PRECISION_IN_MEMORY,
        problem.max_iter or _MAX_STEPS,
    )
    n_set_aside = int(np.sum(~(pilot.kept & inside)))
    return _fit(problem, pilot, pilot.rule, [found], n_set_aside, rejected)


def _warm_start(problem: Problem, pilot: Pilot, weights: np.ndarray) -> np.ndarray:
    """The end of a path down to the penalty, as coordinate descent finds a support the fastest."""
    penalty, loss = problem.penalty, smooth(problem.loss, pilot.rule.scale)
    if not penalty.l1.any():
        return _first_point(problem, pilot)
    fits = FoldFits(pilot.design, np.full(len(weights), -1), weights)
    return fits.path(loss, weights, [penalty])[0, 0]


def _first_point(problem: Problem, pilot: Pilot) -> np.ndarray:
    """Where many models fit exactly, descent from the empty one finds the shortest."""
    if problem.penalty or problem.data.schema.width <= problem.sample.n_rows:
        return pilot.theta
    return FoldFits(pilot.design, np.full(len(pilot.weights), -1), pilot.weights).thetas[0]


def _refit_table(problem: Problem, pilot: Pilot, by_chunk: bool) -> Fit:
    """Alternate rough fits and choices of rows until they agree, then finish the fit."""
    judge, theta = Judge(pilot.rule, pilot.theta).surveyed(problem), _first_point(problem, pilot)
    budget = problem.max_iter or _MAX_PASSES
    stages: list[Any] = []
    while len(stages) < _MAX_STAGES and budget > 2 * _ROUGH_PASSES:
        stages.append(
            judge.objective(problem).minimise(theta, problem.penalty, _ROUGH, _ROUGH_PASSES)
        )
        theta, budget = stages[-1].theta, budget - stages[-1].n_evaluations
        before, judge = judge, judge.updated(problem, theta)
        if judge.agrees_with(before):
            break
    judge = judge.relaxed(problem)
    rejected = rejected_in_table(problem, judge.rule, judge.anchor) if by_chunk else ()
    chunks = np.delete(np.arange(len(problem.data.counts)), rejected).tolist()
    weighted = judge.objective(problem, chunks)
    stages.append(weighted.minimise(theta, problem.penalty, problem.tol or _PRECISION, budget))
    task = partial(count_set_aside, judge.rule, judge.anchor)
    n_set_aside = problem.data.reduce(task, chunks=chunks, stage="refine")
    n_set_aside += int(problem.data.counts[list(rejected)].sum())
    return _fit(
        problem, replace(pilot, theta=judge.anchor), judge.rule, stages, n_set_aside, rejected
    )


def _fit(
    problem: Problem,
    pilot: Pilot,
    rule: WideRule,
    stages: list[Minimum],
    n_set_aside: int,
    rejected: tuple[int, ...],
) -> Fit:
    theta, rows = stages[-1].theta, problem.sample.uniform()
    own = rule.following(rows, rows.dot(pilot.theta), rows.dot(theta))
    rule = replace(own, scale=max(own.scale, rule.scale))
    history: list[dict[str, Any]] = [{"stage": "start", "alpha": pilot.step.alpha}]
    history += [
        {"stage": "refine", "steps": stage.n_evaluations, "loss": stage.value} for stage in stages
    ]
    return Fit(
        theta,
        converged=stages[-1].converged,
        n_iter=sum(stage.n_evaluations for stage in stages),
        scale=rule.scale,
        history=history,
        rule=rule,
        n_set_aside=n_set_aside,
        estimand=None if rule.priors is not None else "mean" if rule.tail else "bulk",
        rejected_chunks=rejected,
    )


def _doubts(problem: Problem, fit: Fit) -> tuple[str, ...]:
    n_kept, width = problem.sample.n_rows - fit.n_set_aside, problem.data.schema.width
    if problem.penalty or width <= n_kept:
        return ()
    return (
        f"{n_kept:,} rows cannot determine {width:,} coefficients, so this is one of many exact "
        'fits; set alpha, or alpha="auto".',
    )
