"""How a fit weighs rows. The fit, `screen`, `summary`, streams and the search all ask here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._engine.data import add
from dask_mom._families import Biweight, Family
from dask_mom._fit.sweep import sweep
from dask_mom._judge.judge import Doubt, Judge
from dask_mom._optimize.objective import Sums, sums
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

_BULK = 4.0  # scales from the reference; the biweight leaves a row out there 7% of its weight


@dataclass(frozen=True)
class Weighting:
    """Weight 1 for each row that the judge keeps, and 0 for the others.

    The `bulk` also leaves out rows far from the typical one, and has Mallows's leverage weights.
    """

    family: Family
    judge: Judge
    bulk: bool = False

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> tuple[Family, np.ndarray]:
        judge, family, kept = self.judge, self.family, self.judge.kept(rows)
        if not self.bulk:
            return family, kept.astype(np.float64)
        eta = rows.predict(judge.theta)
        kept &= judge.target.score(rows, eta, Doubt()) <= _BULK
        # Where errors reach up to a column's limit, some of them lie inside it.
        reach = judge.cells.reach(rows.raw.numeric, judge.cells.limit)
        weights = np.where(kept, np.where(reach > 1, 1.0, np.maximum(2.5 * reach, 1.0) ** -2), 0.0)
        if isinstance(family, Biweight):
            stretch = judge.target.scales(rows, eta) / judge.target.scale
            family = Biweight(family.threshold * np.where(kept, stretch, 1.0))
        return family, weights

    def sums(self, theta: np.ndarray, hessian: bool, rows: Rows) -> Sums:
        """The same as `objective.sums`, which takes only the rows that need a closer look."""
        plain = theta.ndim == 1 and is_dense(rows.numeric) and not (rows.has_terms or self.bulk)
        if hessian or not plain or self.family.compiled is None:
            return sums(self, theta, hessian, rows)
        found, rest = sweep(self.family, self.judge, theta, rows)
        return add(found, sums(self, theta, False, rows.take(rest))) if len(rest) else found

    @np.errstate(all="ignore")
    def weights(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        """Each row's weight in the fit `theta`, from 0 to 1."""
        family, weights = self(rows)
        own = np.fmax(family.weight(rows.target, rows.predict(theta)), np.finfo(float).tiny)
        return weights * own
