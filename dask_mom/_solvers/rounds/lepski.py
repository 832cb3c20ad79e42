"""Lepski's method: the fewest blocks whose fit agrees with every fit that has more.

More blocks resist more outliers, and have a wider confidence ball. Going down a ladder, the balls
shrink and keep meeting one another, until outliers reach the median block and the fit leaves.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.rounds.descent import descend, local_problem
from dask_mom._solvers.rounds.metric import design_metric
from dask_mom._solvers.rounds.schedule import FINAL_RATE
from dask_mom._solvers.rounds.settings import RoundSettings, most_blocks

_RATIO = 2  # between the numbers of blocks on neighbouring rungs
_COLUMNS_PER_ROW = 50  # a block with fewer rows than this allows would need too many rounds
#: A rung is fitted on the sample if that holds this many blocks of its size. The error of such a
#: fit comes from the size of its blocks, hardly from their number.
_SAMPLED_BLOCKS = 100


class _Rung(NamedTuple):
    n_blocks: int
    fit: Fit
    radius: float  # of its confidence ball, in residual deviations
    sampled: bool


def fit_by_lepski(problem: Problem, settings: RoundSettings) -> Fit:
    distance = design_metric(problem.sample, robust=True)
    accepted: list[_Rung] = []
    for n_blocks in _ladder(problem, settings):
        rung = _climb(problem, settings, n_blocks)
        if accepted and not accepted[-1].fit.converged:
            accepted.pop()  # its ball promises nothing
        scale = min((above.fit.scale for above in accepted), default=0.0)
        if any(
            distance.square(rung.fit.theta - above.fit.theta)
            > (scale * (rung.radius + above.radius)) ** 2
            for above in accepted
        ):
            break
        accepted.append(rung)
    if not accepted[-1].sampled:
        return accepted[-1].fit
    # The last rung may be at the edge of breaking down, and the table is not quite the sample.
    return descend(problem, replace(settings, n_blocks=accepted[-2:][0].n_blocks))


def _ladder(problem: Problem, settings: RoundSettings) -> Iterator[int]:
    counts = problem.data.counts
    smallest = max(2, problem.data.schema.width // _COLUMNS_PER_ROW)
    n_blocks = max(1, min(most_blocks(settings, counts), int(counts.sum()) // smallest))
    while n_blocks:
        yield n_blocks
        n_blocks //= _RATIO


def _climb(problem: Problem, settings: RoundSettings, n_blocks: int) -> _Rung:
    sample, width = problem.sample, problem.data.schema.width
    size, n_rows, own_blocks = sample.n_rows / n_blocks, sample.n_rows, n_blocks
    sampled = sample.n_uniform < n_rows and sample.n_uniform >= _SAMPLED_BLOCKS * size
    if sampled:
        n_rows, own_blocks = sample.n_uniform, round(sample.n_uniform / size)
        options = {"seed": problem.seed, "max_iter": problem.max_iter, "tol": problem.tol}
        problem = local_problem(sample.uniform(), problem.loss, problem.penalty, **options)
    fit = descend(problem, replace(settings, n_blocks=own_blocks))
    # The theorem's K / N, the wander that the last rounds leave, and least squares' own error.
    variance = 1 / size + FINAL_RATE * width / (2 * size) + min(width / n_rows, 1.0)
    return _Rung(n_blocks, fit, float(np.sqrt(variance)), sampled)
