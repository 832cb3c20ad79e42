"""A fit by MOM rounds: choose the blocks, run the rounds, and judge the result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dask_mom._solvers import wide
from dask_mom._solvers.problem import Fit, Problem
from dask_mom._solvers.rounds.descent import descend
from dask_mom._solvers.rounds.lepski import fit_by_lepski
from dask_mom._solvers.rounds.pilot import Pilot, choose_n_blocks, is_beaten, minority_share
from dask_mom._solvers.rounds.settings import RoundSettings

_ROWS_PER_COLUMN = 10  # with fewer, a robust start can fit half of the rows by chance


def run(problem: Problem, settings: RoundSettings) -> Fit:
    n_rows, pilot = int(problem.data.counts.sum()), None
    if not isinstance(settings.n_blocks, str) and settings.n_blocks > n_rows:
        raise ValueError(
            f"n_blocks={settings.n_blocks} is more than the {n_rows:,} rows (n_samples={n_rows})."
        )
    if settings.n_blocks == "auto":
        pilot = Pilot.of(problem)
        settings = replace(settings, n_blocks=choose_n_blocks(problem, settings, pilot))
    fit = (fit_by_lepski if settings.n_blocks == "lepski" else descend)(problem, settings)
    if settings.n_blocks == 1:  # the classical fit, as asked
        return fit
    return replace(fit, doubts=(*fit.doubts, *_doubts(problem, fit, pilot)))


def _doubts(problem: Problem, fit: Fit, pilot: Pilot | None) -> Iterator[str]:
    """Rounds converge just as well when the median block is of no use."""
    size = problem.data.counts.sum() / (fit.n_blocks or 1)
    if problem.data.schema.classes and (1.0 - minority_share(problem)) ** size > 0.5:
        yield (
            f"Most blocks of about {size:.0f} rows hold the commonest class alone, so the median "
            "block ignores the others. Use fewer blocks, or refine=True."
        )
    elif (
        fit.converged
        and _has_witness(problem)
        and is_beaten(problem, fit.theta, pilot or Pilot.of(problem))
    ):
        yield (
            f"The MOM rounds ended far from a robust fit of a sample, so most of their "
            f"{fit.n_blocks:,} blocks probably hold bad rows, or are not alike. Use more "
            "blocks, shuffle them, or use refine=True."
        )


def _has_witness(problem: Problem) -> bool:
    enough = problem.sample.n_uniform >= _ROWS_PER_COLUMN * problem.data.schema.width
    return enough and not wide.is_wide(problem)
