"""What a fit's rows add up to: the deviance of those it kept, and the target of the others."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.problem import Fit
from dask_mom._inference.errors import Errors
from dask_mom._schema.rows import Rows


class Totals(NamedTuple):
    deviance: float
    pearson: float
    n_kept: float
    target_kept: float  # the weighted sum of the targets' sizes
    target_set_aside: float


@np.errstate(all="ignore")  # a row that is set aside may overflow
def totals(
    family: Family,
    fit: Fit,
    rows: Rows,
    counts: np.ndarray | None = None,
    chunks: np.ndarray | None = None,
) -> Totals:
    """A sample's rows each stand for `counts`, and come from various `chunks`."""
    counts = np.ones(len(rows)) if counts is None else counts
    kept = np.ones(len(rows), bool) if fit.weighting is None else fit.weighting(rows)[1] > 0
    kept &= ~np.isin(rows.chunk if chunks is None else chunks, fit.rejected_chunks)
    y, eta = rows.target, rows.predict(fit.theta)
    weights = rows.weigh(counts) / (1.0 if rows.weights is None else rows.schema.weight_scale)
    pearson, sizes = family.residual(y, eta) ** 2 / family.variance(eta), weights * np.abs(y)
    return Totals(
        weights[kept] @ family.deviance(y, eta)[kept],
        weights[kept] @ pearson[kept],
        counts[kept].sum(),
        sizes[kept].sum(),
        sizes[~kept].sum(),
    )


@np.errstate(all="ignore")
def with_totals(errors: Errors, sums: Totals, fit: Fit, regression: bool) -> Errors:
    """The dispersion is Pearson's estimate (McCullagh and Nelder, 1989)."""
    degrees = sums.n_kept - np.count_nonzero(fit.theta)
    share = sums.target_set_aside and 1 / (1 + sums.target_kept / sums.target_set_aside)
    return replace(
        errors,
        deviance=float(sums.deviance),
        dispersion=float(sums.pearson / degrees) if degrees > 0 else np.nan,
        target_set_aside=float(share) if regression else np.nan,
    )
