"""A pass at the speed of memory. Most rows are plainly good, and one compiled loop sums those."""

from __future__ import annotations

import numpy as np

from dask_mom._engine.data import add
from dask_mom._fit.weighting import Weighting
from dask_mom._kernels.compile import strided
from dask_mom._kernels.refit import sum_sure_rows
from dask_mom._optimize.objective import Sums, sums
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

_INSIDE = 0.999  # of a limit, so that rounding decides nothing


@np.errstate(all="ignore")
def swept_sums(weighting: Weighting, theta: np.ndarray, hessian: bool, rows: Rows) -> Sums:
    """The same as `sums`, which takes the rows that need a closer look."""
    family, judge, schema = weighting.family, weighting.judge, rows.schema
    plain = theta.ndim == 1 and is_dense(rows.numeric) and not (rows.has_terms or weighting.bulk)
    if hessian or not plain or family.compiled is None:
        return sums(weighting, theta, hessian, rows)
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
    if not len(rest):
        return found
    return add(found, sums(weighting, theta, False, rows.take(rest)))
