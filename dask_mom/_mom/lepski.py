"""Lepski's method: the fewest blocks whose fit agrees with every fit that has more.

More blocks resist more outliers, and have a wider confidence ball. Going down a grid, the balls
shrink and keep meeting one another, until outliers reach the median block and the fit leaves.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._fit.problem import Fit, Problem
from dask_mom._mom.preconditioner import design_preconditioner
from dask_mom._mom.rounds import Rounds, local_problem
from dask_mom._mom.schedule import FINAL_RATE
from dask_mom._mom.settings import RoundSettings, most_blocks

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
    distance = design_preconditioner(problem.sample, robust=True)
    accepted: list[_Rung] = []
    for n_blocks in _grid(problem, settings):
        rung = _fit_at(problem, settings, n_blocks)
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
    return Rounds(problem, replace(settings, n_blocks=accepted[-2:][0].n_blocks)).fit()


def _grid(problem: Problem, settings: RoundSettings) -> Iterator[int]:
    counts = problem.data.counts
    smallest = max(2, problem.data.schema.width // _COLUMNS_PER_ROW)
    n_blocks = max(1, min(most_blocks(settings, counts), int(counts.sum()) // smallest))
    while n_blocks:
        yield n_blocks
        n_blocks //= _RATIO


def _fit_at(problem: Problem, settings: RoundSettings, n_blocks: int) -> _Rung:
    sample, width = problem.sample, problem.data.schema.width
    size, n_rows, own_blocks = sample.n_rows / n_blocks, sample.n_rows, n_blocks
    sampled = sample.n_uniform < n_rows and sample.n_uniform >= _SAMPLED_BLOCKS * size
    if sampled:
        n_rows, own_blocks = sample.n_uniform, round(sample.n_uniform / size)
        problem = local_problem(problem, sample.uniform())
    fit = Rounds(problem, replace(settings, n_blocks=own_blocks)).fit()
    # The theorem's K / N, the wander that the last rounds leave, and least squares' own error.
    variance = 1 / size + FINAL_RATE * width / (2 * size) + min(width / n_rows, 1.0)
    return _Rung(n_blocks, fit, float(np.sqrt(variance)), sampled)
