"""The default regression fit: a MOM start on the sample, then Newton passes over all rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_mom._engine.data import OneChunk
from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._solvers.chunks import rejected
from dask_mom._solvers.problem import Fit, Problem, Terms
from dask_mom._solvers.quadratic import newton_step
from dask_mom._stored import stored


@stored("regression-rule")
@dataclass(frozen=True)
class RegressionRule:
    fences: Fences
    cut: float

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms:
        gap = np.clip(rows.dot(theta) - rows.target, -self.cut, self.cut)
        q = (gap / self.cut) ** 2
        weights = rows.weigh(np.maximum(self.fences.reach(rows.numeric), 1.0) ** -2)
        return Terms(weights * gap * (1 - q) ** 2, weights * (1 - q) * (1 - 5 * q), q < 1)


def start(problem: Problem, candidate: np.ndarray | None = None) -> np.ndarray:
    rows = problem.sample.uniform(4000)
    inside = Fences.around(rows.schema).reach(rows.numeric) <= 1
    rows = rows.take(inside) if inside.mean() > 0.5 else rows
    a, y = rows.dense(), rows.target
    found = [] if candidate is None else [candidate]
    for distance in (np.abs(y - np.median(y)), np.square(a).sum(axis=1)):
        for _ in range(10):
            half = distance <= np.quantile(distance, 0.6)
            theta = np.linalg.lstsq(a[half].T @ a[half], a[half].T @ y[half])[0]
            distance = np.abs(y - a @ theta)
        found.append(theta)
    return min(found, key=lambda theta: np.median(np.abs(y - a @ theta)))


def refine(problem: Problem, theta: np.ndarray, by_chunk: bool = False) -> Fit:
    sample, theta = problem.sample, start(problem, theta)
    rows, fences = sample.rows, Fences.around(sample.rows.schema)
    leverage = rows.weigh(np.maximum(fences.reach(rows.numeric), 1.0) ** -2) * sample.expansion
    for _ in range(15):
        gap = np.abs(rows.dot(theta) - rows.target)
        scale = max(np.median(gap) / 0.6745, 1e-9 * np.median(np.abs(rows.target)), 1e-100)
        rule = RegressionRule(fences, float(4.685 * scale))
        hessian = (
            rows.gram(leverage * (1 - np.minimum(gap / rule.cut, 1) ** 2) ** 2) / sample.n_rows
        )
        gradient = rows.tdot(rule.terms(rows, theta).slope * sample.expansion) / sample.n_rows
        theta = newton_step(hessian, gradient, theta, problem.penalty)
    data = OneChunk(rows) if sample.complete and not by_chunk else problem.data
    chunks, left_out, history = None, [], []
    for _ in range(3):
        gradient, aside, scores = data.reduce(
            partial(chunk_sums, rule, theta), chunks=chunks, stage="refine"
        )
        if by_chunk and chunks is None:
            left_out = rejected(np.array(scores), data.counts)
            chunks = [c for c in range(len(scores)) if c not in left_out]
        theta = newton_step(0.85 * hessian, gradient / sample.n_rows, theta, problem.penalty)
        history.append({"stage": "refine", "set_aside": aside})
    return Fit(theta, True, 3, float(scale), history, rule, aside, "bulk", tuple(left_out))


def chunk_sums(
    rule: RegressionRule, theta: np.ndarray, rows: Rows
) -> tuple[np.ndarray, int, list[list[float]]]:
    slope, _, kept = rule.terms(rows, theta)
    return rows.tdot(slope), int((~kept).sum()), [[slope.mean() / rule.cut, kept.mean()]]
