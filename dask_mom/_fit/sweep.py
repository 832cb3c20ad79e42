"""A pass at the speed of memory. Most rows are plainly good, and one compiled loop sums those."""

from __future__ import annotations

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.reference import Reference
from dask_mom._judge.cells import Cells
from dask_mom._kernels.compile import strided
from dask_mom._kernels.refit import sum_sure_rows
from dask_mom._optimize.objective import Sums
from dask_mom._schema.rows import Rows

_INSIDE = 0.999  # of a limit, so that rounding decides nothing


@np.errstate(all="ignore")
def sweep(
    family: Family, reference: Reference, theta: np.ndarray, rows: Rows
) -> tuple[Sums, np.ndarray]:
    """The sums of the rows that a plain judge surely keeps, and the places of the others."""
    schema, judge, p = rows.schema, reference.judge, rows.schema.n_numeric
    cells = Cells.of(rows, judge.schema)
    line = judge.schema.empty() if judge.target is None else judge.target.line
    assert line is not None
    slopes = line[:p] / judge.schema.spread, theta[:p] / schema.spread
    centre = judge.schema.centre
    box = centre - schema.shift + _INSIDE * (judge.sure_box[:, :p] - centre)
    gradient = cells.rows.completed(np.full(len(rows), (schema.shift - centre) @ slopes[0]), line)
    eta, (low, high) = rows.completed(np.zeros(len(rows)), theta), judge.sure(rows)
    low[~reference.family.is_valid(rows.target)] = np.nan
    y, weights = np.require(rows.target, float, ["C", "W", "A"]), rows.weigh(np.ones(len(rows)))
    x, columns = strided(rows.numeric), np.array([schema.shift, *slopes, *box])
    unsure, products = sum_sure_rows(
        x, columns, gradient, eta, (low, high), family.compiled, y, weights
    )
    values, rest = family.value(y, eta), np.flatnonzero(unsure)
    values[rest], weights[rest] = 0.0, 0.0
    found = Sums(float(weights @ values), rows.tdot(gradient, products), weights.sum(), 0)
    return found, rest
