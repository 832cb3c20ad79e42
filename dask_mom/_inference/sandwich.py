"""Sandwich standard errors of a refined fit (Huber, 1967; White, 1980)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._fit.problem import Fit
from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

_MIN_ROWS, _ROWS_PER_COEFFICIENT = 6000, 20
_SINGULAR = 1e-11  # an eigenvalue this small beside the largest is taken as 0
_UNDETERMINED = 1e-4  # a coefficient with more of its direction in the null space has no error


@dataclass(frozen=True)
class Errors:
    """In the user's units and order, the intercept last: (width,), or (classes, width)."""

    values: np.ndarray | None  # NaN for a coefficient that the data does not determine
    degrees: float = np.inf  # of freedom
    why_none: str = ""
    final: bool = False  # True where the fit's own weights are lost, so no pass can improve on them


class Sandwich(NamedTuple):
    """Sums over rows; over ``theta.ravel()`` where there are several classes."""

    bread: np.ndarray
    meat: np.ndarray
    n_kept: float
    n_rows: float


def errors_from_sample(sample: Sample, fit: Fit, penalised: bool) -> Errors:
    why_none = _obstacle(sample, fit, penalised)
    if why_none or fit.weighting is None:
        return Errors(None, why_none=why_none)
    chosen, expansion = sample.thinned(max(_MIN_ROWS, _ROWS_PER_COEFFICIENT * fit.theta.size))
    expansion = expansion * ~np.isin(sample.chunks[chosen], fit.rejected_chunks)
    sums = sandwich(sample.rows.take(chosen), fit.weighting, fit.theta, expansion)
    return errors_from(sums, sample.rows.schema)


def _obstacle(sample: Sample, fit: Fit, penalised: bool) -> str:
    if penalised:
        return "a penalty shrinks the coefficients, so intervals around them would not cover"
    if fit.weighting is None:
        return "the fit was not refined, and MOM rounds alone solve no estimating equation"
    if fit.theta.size > MAX_HESSIAN:
        return f"there are more than {MAX_HESSIAN:,} coefficients"
    if len(sample.rows) < 2 * len(fit.theta):
        return "there are fewer than two rows for each coefficient"
    return ""


def sandwich(
    rows: Rows, weighting: Weighting, theta: np.ndarray, expansion: np.ndarray | None = None
) -> Sandwich:
    terms = Terms.of(weighting, theta, rows)
    counts = np.ones(len(rows)) if expansion is None else expansion
    times, scores = counts[terms.kept], terms.gradient
    products = scores**2 if theta.ndim == 1 else scores[:, :, None] * scores[:, None, :]
    meat = terms.rows.gram((products.T * times).T)
    return Sandwich(terms.hessian(times), meat, float(times.sum()), float(counts.sum()))


def errors_from(sums: Sandwich, schema: Schema) -> Errors:
    if not (np.isfinite(sums.bread).all() and np.isfinite(sums.meat).all() and sums.bread.any()):
        return Errors(None, why_none="the loss has no curvature at the fit")
    k = len(sums.bread) // schema.width
    sizes = np.sqrt(np.abs(np.diag(sums.bread)))
    sizes[sizes == 0] = 1.0
    values, vectors = np.linalg.eigh(sums.bread / np.outer(sizes, sizes))
    solid = np.abs(values) > _SINGULAR * np.abs(values).max()
    degrees = sums.n_kept - solid.sum() / max(k - 1, 1)
    if degrees < 1:
        return Errors(None, why_none="the fit kept no more rows than it has coefficients")
    contrasts = _contrasts(schema, k) / sizes
    parts = contrasts @ vectors
    influence = (parts[:, solid] / values[solid]) @ vectors[:, solid].T / sizes
    variances = np.einsum("ij,ij->i", influence @ sums.meat, influence) * sums.n_kept / degrees
    loose = np.linalg.norm(parts[:, ~solid], axis=1) > _UNDETERMINED * np.linalg.norm(parts, axis=1)
    errors = np.where(loose, np.nan, np.sqrt(np.maximum(variances, 0.0)))
    return Errors(errors if k == 1 else errors.reshape(schema.width, k).T, float(degrees))


def _contrasts(schema: Schema, k: int) -> np.ndarray:
    """The linear map from ``theta.ravel()`` to the user's coefficients.

    Adding one vector to every class changes no probability, so classes are taken about their mean.
    """
    slopes, intercept = schema.to_user(np.eye(schema.width))
    to_user = np.column_stack([slopes, intercept]).T
    return to_user if k == 1 else np.kron(to_user, np.eye(k) - 1 / k)
