"""What a fit is asked, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dask_mom._engine.data import Data, OneChunk
from dask_mom._families import Family
from dask_mom._fit.reference import Reference
from dask_mom._fit.sieve import Sifted
from dask_mom._fit.weighting import Weighting
from dask_mom._optimize.objective import Objective
from dask_mom._penalties import ElasticNet
from dask_mom._schema.conditioning import Rotation
from dask_mom._schema.sample import Sample


@dataclass(frozen=True)
class Problem:
    """Minimise the mean of weight times loss over the good rows, plus the penalty."""

    data: Data
    sample: Sample
    family: Family
    penalty: ElasticNet  # false if there is none
    reference: Reference
    seed: int = 0
    estimand: str = "auto"
    max_iter: int | None = None  # None lets the solver choose
    tol: float | None = None
    sifted: Sifted | None = None  # what the scan has summed already
    drawn: tuple[Data, Any] | None = None  # the rows that it has drawn for rounds, and whence
    spreads: np.ndarray | float = 1.0  # (width,) the columns' under the weights, over the schema's
    vague: float = 1.0  # the share of the family's vague prior that these columns can bear
    rotation: Rotation | None = None  # for nearly collinear columns

    def on_sample(self, weighting: Weighting, ridge: float) -> Objective:
        """The sample's estimate of the objective. Every sampled row is judged once."""
        rows = self.sample.rows
        family, weights = weighting(rows)
        weights = rows.weigh(weights * self.sample.expansion)
        objective = Objective.in_memory(rows, family, weights, self.penalty)
        return replace(objective, ridge=ridge * self.spreads**2, rotation=self.rotation)

    def on_table(self, weighting: Weighting, ridge: float) -> Objective:
        rows = self.sample.rows
        rows = replace(rows, weights=rows.weigh(self.sample.expansion))
        data = OneChunk(rows) if self.sample.complete else self.data
        prior = ridge * self.spreads**2
        return Objective(data, rows, weighting, self.penalty, prior, rotation=self.rotation)


@dataclass(frozen=True)
class Fit:
    theta: np.ndarray
    converged: bool
    n_iter: int
    scale: float = 1.0  # of the residuals, in the target's units; 1 for classes
    #: One record of plain numbers and strings per round or pass. Each has a "stage".
    history: list[dict[str, Any]] = field(default_factory=list)
    weighting: Weighting | None = None  # None where MOM rounds had the last word
    n_set_aside: int = 0
    estimand: str | None = None
    rejected_chunks: tuple[int, ...] = ()
    #: Why the fit should not be trusted, as sentences for users; one says why it did not converge.
    warnings: tuple[str, ...] = ()
    n_blocks: int | None = None  # of the MOM rounds over all the data, where they ran
    rounds_seed: int | None = None  # lets them be replayed
    #: Where rows are separated, the step from `theta` towards the infinite classical estimates.
    escape: np.ndarray | None = None
