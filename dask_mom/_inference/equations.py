"""The estimating equations that a fit solves, row by row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_mom._families import Quantile
from dask_mom._fit.problem import Fit
from dask_mom._inference.quantiles import Density
from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._schema.conditioning import Rotation, conditioning
from dask_mom._schema.rows import Rows

_TILE_VALUES, _MIN_TILE_ROWS = 2**20, 512  # a small worker has no room for a copy of its chunk


class Scores(NamedTuple):
    """Some kept rows. Arrays are (n, k), with one column for each linear prediction."""

    rows: Rows
    gradient: np.ndarray  # times the row's weight, as are the next three
    curvature: np.ndarray
    coupling: np.ndarray | None  # among classes, the `u` whose cross terms are ``-u[a] * u[b]``
    tied: np.ndarray  # (n,) the curvature of a quantile's loss at tied targets
    counts: np.ndarray  # (n,) how many of the table's rows each stands for


@dataclass(frozen=True)
class Equations:
    weighting: Weighting
    theta: np.ndarray
    rotation: Rotation | None = None
    density: Density | None = None  # for a quantile

    @classmethod
    def of(cls, fit: Fit, sampled: Rows, counts: np.ndarray) -> Equations:
        """Separated rows are taken at the classical limit, where they carry no information."""
        assert fit.weighting is not None
        theta = fit.theta if fit.escape is None else fit.theta + fit.escape
        terms, density = Terms.of(fit.weighting, theta, sampled), None
        if isinstance(terms.family, Quantile) and len(terms.rows):
            density = Density.of(
                terms.family, terms.rows.target, terms.eta, counts[terms.kept], len(theta)
            )
        return cls(fit.weighting, theta, conditioning(terms.rows).rotation, density)

    def tiles(self, rows: Rows, counts: np.ndarray | None, per_row: int) -> Iterator[Scores]:
        """In pieces that may each grow to `per_row` numbers for a row."""
        counts = np.ones(len(rows)) if counts is None else counts
        step = max(_MIN_TILE_ROWS, _TILE_VALUES // per_row)
        for span in (slice(start, start + step) for start in range(0, max(len(rows), 1), step)):
            yield self._scores(rows.take(span), counts[span])

    @np.errstate(all="ignore")  # a row that was set aside may overflow
    def _scores(self, rows: Rows, counts: np.ndarray) -> Scores:
        terms = Terms.of(self.weighting, self.theta, rows)
        rows, y, eta, weights = terms.rows, terms.rows.target, terms.eta, terms.weights
        family, tied = terms.family, np.zeros(len(rows))
        if self.density is None:
            gradient, curvature = family.gradient(y, eta), family.hessian(y, eta)
        else:
            gradient, curvature, tied = self.density.terms(y, eta)
        coupling = family.coupling(eta) if eta.ndim > 1 else None
        shape, column = (len(rows), rows.schema.n_outputs), weights[:, None]
        return Scores(
            replace(rows, origin=None) if self.rotation is None else self.rotation.rows(rows),
            gradient.reshape(shape) * column,
            curvature.reshape(shape) * column,
            None if coupling is None else coupling * np.sqrt(column),
            tied * weights,
            counts[terms.kept],
        )
