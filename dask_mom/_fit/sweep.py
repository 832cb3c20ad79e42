"""A pass at the speed of memory. Most rows are plainly good, and one compiled loop sums those."""

from __future__ import annotations

import numpy as np

from dask_mom._families import Family
from dask_mom._judge.judge import Judge
from dask_mom._kernels.compile import strided
from dask_mom._kernels.refit import sum_sure_rows
from dask_mom._optimize.objective import Sums
from dask_mom._schema.rows import Rows

_INSIDE = 0.999  # of a limit, so that rounding decides nothing


@np.errstate(all="ignore")
def sweep(family: Family, judge: Judge, theta: np.ndarray, rows: Rows) -> tuple[Sums, np.ndarray]:
    """The sums of the rows that the judge surely keeps, and the places of the others."""
    schema = rows.schema
    models, cells = (judge.theta, theta), judge.cells
    slopes = [model[: schema.n_numeric] / schema.spread for model in models]
    box = cells.centre - schema.shift + cells.limit * [[-_INSIDE], [_INSIDE]]
    gradient, eta = (rows.completed(np.zeros(len(rows)), model) for model in models)
    y, weights = np.require(rows.target, float, ["C", "W", "A"]), rows.weigh(np.ones(len(rows)))
    x, columns = strided(rows.numeric), np.array([schema.shift, *slopes, *box])
    unsure, products = sum_sure_rows(
        x, columns, gradient, eta, judge.sure(rows), family.compiled, y, weights
    )
    values, rest = family.value(y, eta), np.flatnonzero(unsure)
    values[rest], weights[rest] = 0.0, 0.0
    found = Sums(float(weights @ values), rows.tdot(gradient, products), weights.sum(), 0)
    return found, rest
