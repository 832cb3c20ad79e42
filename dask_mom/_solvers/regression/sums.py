"""What a refining pass sums, and what the sample says of the curvature that goes with it."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_mom._kernels.windowed import windowed_gradient
from dask_mom._schema.rows import Rows
from dask_mom._solvers.fused import fused_gradient, sum_spans
from dask_mom._solvers.passes import Curvature, Outcome, Reading, run_passes
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.regression.panel import Panel
from dask_mom._solvers.regression.rule import RegressionRule

#: Where a few sampled rows carry a column's curvature, the passes measure the Hessian too.
#: Past this width, that costs more than the passes that it saves.
_SHAKY, _EXACT_WIDTH = 0.3, 300
_SPAN = 2**14  # rows


class Sums(NamedTuple):
    gradient: np.ndarray
    weight: float
    n_set_aside: int


def refine_on_table(
    problem: Problem, panel: Panel, rule: RegressionRule, theta: np.ndarray
) -> Outcome:
    """From `theta`, which is about the rule's fit to the sample."""
    rows, counts = panel.rows, panel.votes * panel.unit
    terms, weights = rule.weighed_terms(rows, theta)
    # The curvature swings from row to row, so its mean stands in: the Hessian is then far steadier.
    bend = max(float(counts @ terms.curvature / (counts @ weights)), 0.05 * min(rule.gain, 1.0))
    squares = counts @ terms.slope**2 / (bend * counts @ weights)
    variance = max(float(squares), panel.rounding**2 * bend * float(counts @ weights) / len(theta))
    crowding = len(theta) / max(int(terms.kept.sum()), 2 * len(theta))
    error = _hessian_error(rows, counts * weights, counts, crowding)
    exact = error > _SHAKY and len(theta) <= _EXACT_WIDTH
    # A sampled Hessian's inverse is too large, by this factor, for the step that errs the least.
    hessian = bend * rows.gram(counts * weights) / (1.0 - crowding) ** 2
    chunk_sums(rows.take(slice(2)), rule, theta)  # compiles here, not on the workers

    def read(theta: np.ndarray) -> Reading:
        task = partial(_with_gram if exact else chunk_sums, rule=rule, theta=theta)
        found: Any = problem.data.reduce(task, stage="refine")
        sums, measured = (found[0], bend * found[1]) if exact else (found, None)
        return Reading(sums.gradient, problem.penalty * sums.weight, sums.n_set_aside, measured)

    first_rate = 0.15 if exact else float(np.clip(error, 0.05, 0.7))
    return run_passes(problem, read, theta, Curvature(hessian, variance, first_rate))


def _hessian_error(rows: Rows, weights: np.ndarray, counts: np.ndarray, crowding: float) -> float:
    """Twice the relative error of the sample's Hessian: overall, or in its worst column."""
    schema = rows.schema
    total, variance = np.zeros(schema.width), np.zeros(schema.width)
    for span in rows.spans():
        squares = np.square(rows.take(span).dense()) * weights[span, None]
        total += squares.sum(axis=0)
        variance += (1.0 - 1.0 / counts[span]).clip(0.0) @ np.square(squares, out=squares)
    worst = np.divide(variance, total**2, out=np.zeros_like(total), where=total > 0).max()
    return 2.0 * float(np.sqrt(crowding + worst))


def chunk_sums(rows: Rows, rule: RegressionRule, theta: np.ndarray) -> Sums:
    if rule.judge is not None:
        return sum_spans(partial(plain_sums, rule=rule, theta=theta), rows, _SPAN)
    stretch = np.empty(0) if rule.groups is None else rule.groups.stretch(rows)
    shape = tuple(map(float, (rule.window.below, rule.window.above, rule.window.flat, rule.clip)))
    gradient, weight, n_set_aside = fused_gradient(
        windowed_gradient, rows, theta, rule.fences, stretch, shape, float(rule.limit)
    )
    return Sums(rule.gain * gradient, weight, n_set_aside)


def plain_sums(rows: Rows, rule: RegressionRule, theta: np.ndarray) -> Sums:
    terms, weights = rule.weighed_terms(rows, theta)
    return Sums(rows.tdot(terms.slope), float(weights.sum()), int(len(rows) - terms.kept.sum()))


def _with_gram(rows: Rows, rule: RegressionRule, theta: np.ndarray) -> tuple[Sums, np.ndarray]:
    return chunk_sums(rows, rule, theta), rows.gram(rule.weighed_terms(rows, theta)[1])
