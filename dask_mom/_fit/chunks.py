"""Which chunks the median chunk rejects, and the problem without them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from dask_mom._engine.data import Data, add
from dask_mom._families.base import NORMAL_MAD
from dask_mom._fit.problem import Fit, Problem
from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._schema.rows import Rows

T = TypeVar("T")
_FAR = 6.0
_FEWEST = 3


def rejected(scores: np.ndarray, counts: np.ndarray) -> tuple[int, ...]:
    """The chunks that are far from the median chunk, judged by the spread between chunks.

    `scores`, of shape (n_chunks, m), holds each chunk's mean of m statistics that are bounded by
    about 1, and `counts` its rows. Real chunks differ by far more than their standard errors, so
    those serve only as a floor, which spares the small chunks.
    """
    if len(counts) < _FEWEST:
        return ()
    gaps, roots = np.abs(scores - np.median(scores, axis=0)), np.sqrt(counts)[:, None]
    per_row = np.clip(np.median(gaps * roots, axis=0) / NORMAL_MAD, 0.4, 1.0)
    spread = np.maximum(np.median(gaps, axis=0) / NORMAL_MAD, per_row / roots)
    far = (gaps > _FAR * spread).any(axis=1)
    return tuple(np.flatnonzero(far).tolist()) if counts @ far < counts.sum() / 2 else ()


def without_rejected(
    problem: Problem, weighting: Weighting, theta: np.ndarray, refine: Callable[[Problem], Fit]
) -> Fit:
    """`refine` on the chunks that are left once a pass has scored them all under `theta`."""
    data, sample = problem.data, problem.sample
    slopes = np.abs(Terms.of(weighting, theta, sample.rows).gradient)
    unit = 2.5 * float(slopes.sum() / max(np.count_nonzero(slopes), 1)) or 1.0
    scores = data.reduce(partial(_scores, weighting, theta, unit), stage="chunks")
    left_out = rejected(np.array(scores), data.counts)
    n_left_out = int(data.counts[list(left_out)].sum())
    if left_out:
        rest = sample.without(np.isin(sample.chunks, left_out), n_left_out)
        problem = replace(problem, data=_Some(data, left_out), sample=rest)
    fit = refine(problem)
    return replace(fit, rejected_chunks=left_out, n_set_aside=fit.n_set_aside + n_left_out)


def _scores(weighting: Weighting, theta: np.ndarray, unit: float, rows: Rows) -> list[np.ndarray]:
    """The chunk's mean gradient in the intercept, and its misfit: 1 for a row set aside."""
    gradient = Terms.of(weighting, theta, rows).gradient
    bounded = np.clip(gradient.reshape(len(gradient), theta[0].size) / unit, -1.0, 1.0)
    misfit = np.abs(bounded).max(axis=1).sum() + len(rows) - len(bounded)
    return [np.r_[bounded.sum(axis=0), misfit] / len(rows)]


class _Some:
    """Implements `Data`, for passes that skip some chunks."""

    def __init__(self, data: Data, left_out: Collection[int]) -> None:
        self.data, self.chunks = data, set(range(len(data.counts))).difference(left_out)
        self.schema, self.counts, self.sources = data.schema, data.counts, data.sources

    @property
    def n_passes(self) -> float:
        return self.data.n_passes

    def reduce(
        self,
        function: Callable[[Rows], T],
        combine: Callable[[T, T], T] = add,
        *,
        chunks: Collection[int] | None = None,
        stage: str = "pass",
    ) -> T:
        wanted = self.chunks if chunks is None else self.chunks.intersection(chunks)
        return self.data.reduce(function, combine, chunks=wanted, stage=stage)
