"""The deviance and the dispersion of a fit, on the rows that it kept."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dask_mom._families import Family
from dask_mom._inference.sandwich import Errors
from dask_mom._schema.rows import Rows


@np.errstate(all="ignore")  # a row that is set aside may overflow
def deviance_sums(family: Family, theta: np.ndarray, rows: Rows, counts: np.ndarray) -> np.ndarray:
    """The deviance, Pearson's statistic, and the rows, of which each stands for `counts`."""
    y, eta, kept = rows.target, rows.predict(theta), counts > 0
    weights = rows.weigh(counts)[kept] / (1.0 if rows.weights is None else rows.schema.weight_scale)
    pearson = family.residual(y, eta) ** 2 / family.variance(eta)
    return np.array(
        [weights @ family.deviance(y, eta)[kept], weights @ pearson[kept], counts.sum()]
    )


def with_deviance(errors: Errors, sums: np.ndarray, theta: np.ndarray) -> Errors:
    """The dispersion is Pearson's estimate (McCullagh and Nelder, 1989)."""
    deviance, pearson, n_kept = sums.tolist()
    degrees = n_kept - np.count_nonzero(theta)
    dispersion = pearson / degrees if degrees > 0 else np.nan
    return replace(errors, deviance=deviance, dispersion=float(dispersion))
