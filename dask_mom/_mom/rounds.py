"""The rounds of the MOM minimiser and of the minmax estimator, for a given number of blocks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from dask_mom._blocks import chunk_blocks, derive_key, draw_blocks
from dask_mom._engine.data import OneChunk
from dask_mom._events import emit
from dask_mom._fit.problem import Fit, Problem
from dask_mom._mom import admm, gd, proximal, subgradient
from dask_mom._mom.block import Block, SecondOrder
from dask_mom._mom.choices import Choice
from dask_mom._mom.curvature import CurvatureEstimator
from dask_mom._mom.excerpt import Excerpt, largest_block, read_excerpt
from dask_mom._mom.median import Median, find_median
from dask_mom._mom.n_blocks import most_informative
from dask_mom._mom.schedule import (
    FINAL_RATE,
    FINAL_RATE_OF_EXCERPTS,
    FINAL_RATE_OF_ONE_BLOCK,
    Halving,
    Harmonic,
)
from dask_mom._mom.scores import Poll
from dask_mom._mom.settings import LARGE_TABLE, MAX_GLOBAL_BLOCKS, POLLED, RoundSettings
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
_ROUNDS_PER_EXCERPT = 500  # a usual fit needs one; a long one must not rest on the same rows
_START_ROWS = 64  # in a block of the start, which need only come near
_SECOND_ORDER_WIDTH = 100  # beyond, a Hessian costs more than the pass that it spares


class Rounds:
    """One fit's rounds.

    On a large table they begin on an excerpt. They also end there, unless a step is to use more
    rows than that can give: they then go on over the table, from where the excerpt left them.
    """

    def __init__(
        self,
        problem: Problem,
        settings: RoundSettings,
        excerpt: Excerpt | None = None,
        recording: bool = False,
    ) -> None:
        self.problem, self.settings, self.recording = problem, settings, recording
        self.n_blocks = self._poll_table(0).partition.n_blocks
        self.estimator = CurvatureEstimator(problem, robust=self.n_blocks > 1)
        self.model = self.rival = State(self.estimator.origin)
        self._excerpt, self._shared = excerpt, 0  # and the rounds that have used one
        self._begin(0, self._halving(FINAL_RATE if self.n_blocks > 1 else FINAL_RATE_OF_ONE_BLOCK))

    def fit(self) -> Fit:
        problem, n_rows = self.problem, int(self.problem.data.counts.sum())
        size, largest = n_rows // self.n_blocks, largest_block(problem, self.settings)
        start = min(size, max(_START_ROWS, n_rows // most_informative(problem)))
        if size <= largest and not self.settings.band:
            self._begin(size, self._halving(FINAL_RATE, FINAL_RATE_OF_EXCERPTS))
        elif start <= largest:
            self._start(start)
        elif self.settings.band and self.settings.subsample and self.n_blocks > 1:
            # With no slopes, a far row costs little. It would enter the band, and pin them at 0.
            self.model = self.rival = State(self.estimator.confine(problem.reference.theta))
            self._begin(0, self._halving(FINAL_RATE))
        self._run(max_rounds(problem))
        theta, converged, n_iter = self.model.theta, self.schedule.converged, len(self.history)
        scale = self.estimator.at(theta).scale
        warnings = () if converged else (_unfinished(n_iter, self.schedule.drifting),)
        fit = Fit(theta, converged, n_iter, scale, [*self.history], warnings=warnings)
        return replace(fit, n_blocks=self.n_blocks, rounds_seed=problem.seed)

    def run_on(self, n_rounds: int) -> None:
        """Go on until so many rounds have ranked the table's own blocks, or the most allowed."""
        if self._size:
            self._begin(0, self.schedule)
        while len(self.history) < min(n_rounds, max_rounds(self.problem)):
            self._round(n_rounds)

    def _start(self, size: int) -> None:
        """Rounds on the excerpt, which count towards no limit and are left out of the history."""
        on_table = self.schedule
        self._begin(size, Halving(self.model.theta, self.estimator.design, FINAL_RATE))
        self._run(_ROUNDS_PER_EXCERPT)
        if self.schedule.converged and self.problem.tol is None:
            share = max(self.settings.band, 1 / self.n_blocks)
            on_table = Harmonic(self.model.theta, self.estimator.design, share)
        self._begin(0, on_table)

    def _halving(self, *rates: float) -> Halving:
        return Halving(self.model.theta, self.estimator.design, *rates, tol=self.problem.tol)

    def _begin(self, size: int, schedule: Halving | Harmonic) -> None:
        """Rounds on the excerpt's blocks of `size` rows, or on the table's if that is 0."""
        self._size, self.schedule = size, schedule
        self._local = self.estimator.at(self.model.theta)
        self.history: list[dict[str, Any]] = []
        self.choices: list[Choice] = []  # of every step, if `recording`

    def _run(self, limit: int) -> None:
        while len(self.history) < limit and not self.schedule.finished:
            self._round(limit)

    def _round(self, limit: int) -> None:
        number, before, penalty = len(self.history), self.model.theta, self.problem.penalty
        minmax = self.settings.objective == "minmax"
        gap = penalty.value(before) - (penalty.value(self.rival.theta) if minmax else 0.0)
        self.model, median = self._step(self.model, self.rival.theta if minmax else None, 0)
        if minmax:  # the rival's ascent on the objective is a descent of its own loss
            self.rival, _ = self._step(self.rival, self.model.theta, 1)
        theta, step = self.model.theta, self.model.step
        change = np.sqrt(self.estimator.design.square(theta - before))
        self.history.append(_record(number, self.n_blocks, median, gap, step, change))
        emit("rounds", number + 1, limit)
        if self.schedule.advance(theta, step, self._local.scale):
            self._local = self.estimator.at(theta)

    def _step(self, state: State, other: np.ndarray | None, turn: int) -> tuple[State, Median]:
        settings, local = self.settings, self._local
        key = derive_key(self.problem.seed, len(self.history), turn)
        poll = self._poll_excerpt(key) if self._size else self._poll_table(key)
        median = find_median(poll, local.loss, state.theta, other, settings.band)
        if self.recording:
            self.choices.append(poll.locate(median.choice))
        near = isinstance(self.schedule, Harmonic) and len(state.theta) <= _SECOND_ORDER_WIDTH
        block = (SecondOrder if near and settings.band else Block)(poll, median.choice, local.loss)
        state = _SOLVERS[settings.solver](state, block, local, self.schedule.rate)
        return state._replace(theta=self.estimator.confine(state.theta)), median

    def _poll_excerpt(self, key: int) -> Poll:
        number = len(self.history) // _ROUNDS_PER_EXCERPT
        if self._excerpt is None or number != self._shared:
            self._excerpt, self._shared = read_excerpt(self.problem, self.settings, number), number
        return self._excerpt.poll(self._size, key)

    def _poll_table(self, key: int) -> Poll:
        """A band is of all the blocks. A median needs few, which pays where it skips chunks."""
        data, settings = self.problem.data, self.settings
        if settings.n_blocks == "chunks":
            partition = chunk_blocks(data.counts)
        else:
            partition = draw_blocks(data.counts, int(settings.n_blocks), settings.shuffle, key)
        few = settings.subsample and not settings.band and len(data.counts) > POLLED
        return Poll(data, partition, POLLED if few else MAX_GLOBAL_BLOCKS, key)


def max_rounds(problem: Problem) -> int:
    large = problem.data.counts.sum() >= LARGE_TABLE
    return problem.max_iter or (_MAX_ROUNDS_OF_LARGE_TABLES if large else _MAX_ROUNDS)


def local_problem(problem: Problem, rows: Rows) -> Problem:
    """The same problem on these rows alone, which are in this process."""
    n = len(rows)
    alone = replace(rows, chunk=0, start=0)
    sample = Sample(alone, n, np.ones(n), np.zeros(n, dtype=int), np.arange(n), n)
    return replace(problem, data=OneChunk(alone), sample=sample)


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


def _unfinished(n_rounds: int, drifting: bool) -> str:
    state = "was still moving" if drifting else "still varied from round to round"
    return (
        f"The MOM rounds did not converge: after {n_rounds:,} of them the model {state}. Raise "
        "max_iter or tol, or let a step use more rows, with fewer blocks or a wider band."
    )
