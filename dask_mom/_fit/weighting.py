"""How a fit weighs rows. The fit, `screen`, `summary`, streams and the search all ask here."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._families import Biweight, Family
from dask_mom._fit.reference import Reference, is_possible
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import Conditionals
from dask_mom._optimize.objective import Sums, sums, sums_given
from dask_mom._schema.rows import Rows

_BULK = 4.0  # deviations of the target; the biweight leaves a row out there 7% of its weight


@dataclass(frozen=True)
class Weighting:
    """Weight 1 for each row that the judge keeps, and 0 for the others.

    The `bulk` also leaves out rows far from the typical one, and has Mallows's leverage weights.
    """

    family: Family
    reference: Reference
    bulk: bool = False

    @np.errstate(all="ignore")
    def __call__(self, rows: Rows) -> tuple[Family, np.ndarray]:
        judge, family = self.reference.judge, self.family
        if not self.bulk:
            return family, self.reference.kept(rows).astype(np.float64)
        cells = Cells.of(rows, judge.schema)
        examined, law = judge.examine(cells), judge.target
        kept = judge.keeps(examined) & is_possible(self.reference.family, rows)
        kept &= examined.misfit <= _BULK
        # Where errors reach up to a column's limit, some of them lie inside it.
        reach = cells.reach(judge.room)
        weights = np.where(kept, np.where(reach > 1, 1.0, np.maximum(2.5 * reach, 1.0) ** -2), 0.0)
        if isinstance(family, Biweight) and isinstance(law, Conditionals) and law.line is not None:
            stretch = law.expect(examined.cells()).deviation[0] / law.deviation[0]
            family = Biweight(family.threshold * np.where(kept, stretch, 1.0))
        return family, weights

    def sums(self, theta: np.ndarray, hessian: bool, rows: Rows) -> Sums:
        """The same as `objective.sums`, in one sweep less."""
        if self.bulk or theta.ndim > 1:
            return sums(self, theta, hessian, rows)
        kept, eta = self.reference.kept_and_predictions(rows, theta)
        return sums_given(self.family, kept.astype(np.float64), eta, hessian, rows)

    @np.errstate(all="ignore")
    def weights(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        """Each row's weight in the fit `theta`, from 0 to 1."""
        family, weights = self(rows)
        own = np.fmax(family.weight(rows.target, rows.predict(theta)), np.finfo(float).tiny)
        return weights * own
