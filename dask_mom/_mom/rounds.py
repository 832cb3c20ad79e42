"""The rounds of the MOM minimiser and of the minmax estimator, for a given number of blocks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dask_mom._blocks import Partition, chunk_blocks, derive_key, draw_blocks
from dask_mom._engine.data import OneChunk
from dask_mom._events import emit
from dask_mom._fit.problem import Fit, Problem
from dask_mom._mom import admm, gd, proximal, subgradient
from dask_mom._mom.block import Block
from dask_mom._mom.choices import Choice
from dask_mom._mom.curvature import CurvatureEstimator
from dask_mom._mom.median import Median, find_median
from dask_mom._mom.schedule import Schedule
from dask_mom._mom.settings import RoundSettings
from dask_mom._mom.steps import Solver, State
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_SOLVERS: dict[str, Solver] = {
    "gd": gd.step,
    "subgradient": subgradient.step,
    "proximal": proximal.step,
    "admm": admm.step,
}
_MAX_ROUNDS = 10_000
_MAX_ROUNDS_OF_LARGE_TABLES = 3_000
_LARGE_TABLE = 100_000  # rows


def descend(
    problem: Problem,
    settings: RoundSettings,
    start: np.ndarray | None = None,
    watch: Callable[[Choice], None] = lambda choice: None,
    min_rounds: int = 0,
) -> Fit:
    """Run rounds until they converge, and `min_rounds` at least. `watch` sees each step's rows."""
    data, n_blocks = problem.data, _partition(problem, settings, 0, 0).n_blocks
    estimator = CurvatureEstimator(problem, robust=n_blocks > 1)
    model = State(estimator.origin if start is None else start)
    rival = model if settings.objective == "minmax" else None
    local = estimator.at(model.theta)
    schedule = Schedule(model.theta, estimator.design, n_blocks, problem.tol)

    def play(state: State, against: State | None, partition: Partition) -> tuple[State, Median]:
        other = None if against is None else against.theta
        median = find_median(data, partition, local.loss, state.theta, other, settings.band)
        watch(median.choice)
        block = Block(data, median.choice, local.loss)
        state = _SOLVERS[settings.solver](state, block, local, schedule.rate)
        return state._replace(theta=estimator.confine(state.theta)), median

    history: list[dict[str, Any]] = []
    max_iter = max_rounds(problem)
    for number in range(max_iter):
        before = model.theta
        gap = problem.penalty.value(before) - (problem.penalty.value(rival.theta) if rival else 0.0)
        model, median = play(model, rival, _partition(problem, settings, number, 0))
        if rival is not None:
            # The rival's ascent on the objective is a descent of its own loss.
            rival, _ = play(rival, model, _partition(problem, settings, number, 1))
        change = np.sqrt(estimator.design.square(model.theta - before))
        history.append(_record(number, n_blocks, median, gap, model.step, change))
        emit("rounds", number + 1, max_iter)
        if schedule.advance(model.theta, model.step, local.scale):
            local = estimator.at(model.theta)
        if schedule.converged and len(history) >= min_rounds:
            break

    scale = estimator.at(model.theta).scale
    warnings = () if schedule.converged else (_unfinished(len(history), schedule),)
    fit = Fit(model.theta, schedule.converged, len(history), scale, history, warnings=warnings)
    return replace(fit, n_blocks=n_blocks, rounds_seed=problem.seed)


def max_rounds(problem: Problem) -> int:
    large = problem.data.counts.sum() >= _LARGE_TABLE
    return problem.max_iter or (_MAX_ROUNDS_OF_LARGE_TABLES if large else _MAX_ROUNDS)


def local_problem(problem: Problem, rows: Rows) -> Problem:
    """The same problem on these rows alone, which are in this process."""
    n = len(rows)
    alone = replace(rows, chunk=0, start=0)
    sample = Sample(alone, n, np.ones(n), np.zeros(n, dtype=int), np.arange(n), n)
    return replace(problem, data=OneChunk(alone), sample=sample)


def _partition(problem: Problem, settings: RoundSettings, number: int, turn: int) -> Partition:
    if settings.n_blocks == "chunks":
        return chunk_blocks(problem.data.counts)
    key = derive_key(problem.seed, number, turn)
    return draw_blocks(problem.data.counts, int(settings.n_blocks), settings.shuffle, key)


def _record(
    number: int, n_blocks: int, median: Median, gap: float, step: float, change: float
) -> dict[str, Any]:
    return {
        "stage": "rounds",
        "round": number + 1,
        "n_blocks": n_blocks,
        "block": median.block,
        "objective": median.score + gap,
        "loss": median.loss,
        "refused": median.refused,
        "step": float(step),
        "change": float(change),
    }


def _unfinished(n_rounds: int, schedule: Schedule) -> str:
    state = "was still moving" if schedule.drifting else "still varied from round to round"
    return (
        f"The MOM rounds did not converge: after {n_rounds:,} of them the model {state}. Raise "
        "max_iter or tol, or let a step use more rows, with fewer blocks or a wider band."
    )
