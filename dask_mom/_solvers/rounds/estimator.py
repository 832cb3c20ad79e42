"""A fit by MOM rounds: choose the blocks, run the rounds, and judge the result."""

from dataclasses import replace

from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.rounds.descent import descend
from dask_mom._solvers.rounds.settings import RoundSettings


def run(problem: Problem, settings: RoundSettings) -> Fit:
    if settings.n_blocks in ("auto", "lepski"):
        settings = replace(settings, n_blocks=max(1, int(problem.data.counts.sum()) // 16))
    return descend(problem, settings)
