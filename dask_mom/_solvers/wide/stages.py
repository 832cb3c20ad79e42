"""The refit of a wide table that is larger than its sample."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.wide.passes import Weighted, census
from dask_mom._solvers.wide.rule import WideRule
from dask_mom._solvers.wide.shape import n_outputs
from dask_mom._solvers.wide.smooth import smooth

_MAX_FREEDOM = 0.5  # coefficients per row; past it, a fit's own residuals hide the bad rows
_LOOSER = 1.1  # a model whose scale is this many times the judge's does not replace it
_SAME_SCALE, _SAME_ROWS = 0.05, 1e-3  # changes below these shares mean that the rows have settled


@dataclass(frozen=True)
class Judge:
    """A rule, and the model whose predictions it judges rows by."""

    rule: WideRule
    anchor: np.ndarray
    misfit_share: float = 0.0

    def weights(self, rows: Rows) -> np.ndarray:
        return rows.weigh(self.rule.weights_at(rows, self.anchor))

    def objective(self, problem: Problem, chunks: Collection[int] | None = None) -> Weighted:
        return Weighted(problem.data, self.weights, smooth(problem.loss, self.rule.scale), chunks)

    def surveyed(self, problem: Problem) -> Judge:
        """After a pass that finds the rare columns that the anchor has yet to learn."""
        task = partial(census, self.rule, self.anchor)
        present, misfits, count = problem.data.reduce(task, stage="refine")
        share = count / problem.sample.n_rows
        return Judge(self.rule.adopting(present, misfits, share), self.anchor, share)

    def updated(self, problem: Problem, theta: np.ndarray) -> Judge:
        """With `theta`, a fit to the table, as the anchor, unless it is a worse judge of rows."""
        freedom = np.count_nonzero(theta) / n_outputs(problem.data.schema) / problem.sample.n_rows
        if freedom > _MAX_FREEDOM:
            return self
        rows = problem.sample.uniform()
        rule = self.rule.following(rows, rows.dot(self.anchor), rows.dot(theta), 1 / (1 - freedom))
        if rule.scale > _LOOSER * self.rule.scale:
            return self
        return Judge(rule, theta).surveyed(problem)

    def relaxed(self, problem: Problem) -> Judge:
        rows = problem.sample.uniform()
        return replace(self, rule=self.rule.relaxed(rows, rows.dot(self.anchor)))

    def agrees_with(self, other: Judge) -> bool:
        return (
            abs(self.rule.scale / other.rule.scale - 1) <= _SAME_SCALE
            and abs(self.misfit_share - other.misfit_share) <= _SAME_ROWS
        )
