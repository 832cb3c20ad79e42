"""A pass at the speed of memory. Most rows are plainly good, and one compiled loop sums those."""

from __future__ import annotations

import numpy as np

from dask_mom._fit.weighting import Weighting
from dask_mom._kernels.compile import strided
from dask_mom._kernels.refit import sum_sure_rows
from dask_mom._optimize.objective import Sums, sums
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows


@np.errstate(all="ignore")
def swept_sums(weighting: Weighting, theta: np.ndarray, hessian: bool, rows: Rows) -> Sums:
    """The same as `sums`, which takes the rows that need a closer look."""
    family, judge, schema = weighting.family, weighting.judge, rows.schema
    plain = theta.ndim == 1 and is_dense(rows.numeric) and not (rows.has_terms or weighting.bulk)
    if hessian or not plain or family.compiled is None:
        return sums(weighting, theta, hessian, rows)
    slopes = np.array([judge.theta, theta])[:, : schema.n_numeric] / schema.spread
    etas = np.zeros((2, len(rows)))
    for eta, model in zip(etas, (judge.theta, theta), strict=True):
        eta[:] = rows.completed(eta, model)
    y, weights = np.require(rows.target, float, "CWA"), rows.weigh(np.ones(len(rows)))
    limits = judge.cells.box(judge.cells.limit), judge.sure(rows)
    sure, gradient, products = sum_sure_rows(
        strided(rows.numeric), schema.shift, slopes, etas, *limits, family.compiled, y, weights
    )
    values, rest = family.value(y, etas[1]), np.flatnonzero(~sure)
    values[rest], weights[rest] = 0.0, 0.0
    found = Sums(float(weights @ values), rows.tdot(gradient, products), weights.sum(), 0)
    if not len(rest):
        return found
    return Sums(*map(sum, zip(found, sums(weighting, theta, False, rows.take(rest)), strict=True)))
