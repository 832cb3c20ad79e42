"""The chunks that a wide refit leaves out."""

from __future__ import annotations

from functools import partial

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._solvers.chunks import rejected
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.wide.pilot import Pilot
from dask_mom._solvers.wide.rule import WideRule


def rejected_in_sample(problem: Problem, pilot: Pilot) -> tuple[int, ...]:
    sample, counts = problem.sample, problem.data.counts
    scores = _scores(pilot.rule, sample.rows, pilot.step.held_out)
    sums = np.column_stack([np.bincount(sample.chunks, score, len(counts)) for score in scores])
    return rejected(sums / counts[:, None], counts)


def rejected_in_table(problem: Problem, rule: WideRule, theta: np.ndarray) -> tuple[int, ...]:
    sums = problem.data.reduce(partial(_chunk_sums, rule, theta), stage="refine")
    counts = problem.data.counts
    return rejected(np.array(sums) / counts[:, None], counts)


def _chunk_sums(rule: WideRule, theta: np.ndarray, rows: Rows) -> list[np.ndarray]:
    return [_scores(rule, rows, rows.dot(theta)).sum(axis=1)]


def _scores(rule: WideRule, rows: Rows, eta: np.ndarray) -> np.ndarray:
    """Each row's misfit, capped where it is set aside; for a residual, also with its sign."""
    misfit = np.minimum(rule.misfit(rows, eta, np.ones(len(rows))), 1.0)
    if rule.priors is None:
        return np.array([misfit, np.sign(rows.target - eta) * misfit])
    return misfit[None]
