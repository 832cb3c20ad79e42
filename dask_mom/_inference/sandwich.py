"""Sandwich standard errors of a refined fit (Huber, 1967; White, 1980)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dask_mom._fit.problem import Fit
from dask_mom._optimize.hessians import factorise
from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

_MIN_ROWS, _ROWS_PER_COEFFICIENT = 6000, 20
_ROWS_PER_LEVEL = 10  # with m sampled rows to a level, variances come out m / (m - 1) too large
_SINGULAR = 1e-11  # an eigenvalue this small beside the largest is taken as 0
_UNDETERMINED = 1e-4  # a coefficient with more of its direction in the null space has no error


@dataclass(frozen=True)
class Errors:
    """In the user's units and order, the intercept last: (width,), or (classes, width)."""

    values: np.ndarray | None  # NaN for a coefficient that is not `reported`, or not determined
    degrees: float = np.inf  # of freedom
    why_none: str = ""
    final: bool = False  # True where the fit's own weights are lost, so no pass can improve on them
    weighted: bool = False  # whether the rows had weights
    deviance: float = np.nan
    dispersion: float = np.nan


class Sandwich(NamedTuple):
    """Sums over rows; over ``theta.ravel()`` where there are several classes.

    Where the matrices would be too large, they are sparse, and hold only the lower triangle.
    """

    bread: Any
    meat: Any
    n_kept: float
    n_rows: float


class Influence(NamedTuple):
    """How the summed score moves the `reported` coefficients, in the user's units."""

    matrix: np.ndarray  # (reported * k, width * k)
    loose: np.ndarray  # those that the data does not determine
    n_fitted: float  # coefficients for each free linear prediction

    def errors(self, variances: np.ndarray, degrees: float, schema: Schema) -> Errors:
        values = np.full((schema.width, schema.n_outputs), np.nan)
        own = np.where(self.loose, np.nan, np.sqrt(np.maximum(variances, 0.0)))
        values[reported(schema)] = own.reshape(-1, schema.n_outputs)
        return Errors(values[:, 0] if schema.n_outputs == 1 else values.T, float(degrees))


def reported(schema: Schema) -> np.ndarray:
    """The mask of the coefficients that get errors, in the user's order with the intercept last.

    The terms with the most levels are fitted but left out, until the rest is few enough.
    """
    mask, starts = np.ones(schema.width, dtype=bool), schema.level_starts
    for feature in np.argsort(-np.diff(starts), kind="stable"):
        if mask.sum() > MAX_HESSIAN:
            mask[starts[feature] : starts[feature + 1]] = False
    return np.append(mask[schema.user_order], True)


def obstacle(schema: Schema, fit: Fit, penalised: bool, n_rows: int) -> str:
    """Why a fit has no valid errors; empty if it has."""
    if penalised:
        return "a penalty shrinks the coefficients, so intervals around them would not cover"
    if fit.weighting is None:
        return "the fit was not refined, and MOM rounds alone solve no estimating equation"
    if (fit.theta.size if fit.theta.ndim > 1 else schema.n_numeric + 1) > MAX_HESSIAN:
        return f"there are more than {MAX_HESSIAN:,} coefficients"
    if n_rows < 2 * len(fit.theta):
        return "there are fewer than two rows for each coefficient"
    return ""


def errors_from_sample(sample: Sample, fit: Fit, penalised: bool) -> Errors:
    schema, size = sample.rows.schema, fit.theta.size
    why_none = obstacle(schema, fit, penalised, sample.n_rows)
    needed = _ROWS_PER_LEVEL * size if size > MAX_HESSIAN else 2 * schema.width
    if not (why_none or sample.complete) and len(sample.rows) < needed:
        why_none = (
            "the fit's sample is too small for so many coefficients; pass the data to summary"
        )
    if why_none or fit.weighting is None:
        return Errors(None, why_none=why_none)
    chosen, expansion = sample.thinned(max(_MIN_ROWS, _ROWS_PER_COEFFICIENT * size))
    expansion = expansion * ~np.isin(sample.chunks[chosen], fit.rejected_chunks)
    sums = sandwich(sample.rows.take(chosen), fit.weighting, fit.theta, expansion)
    return replace(errors_from(sums, schema), weighted=sample.rows.weights is not None)


@np.errstate(all="ignore")  # a row that was set aside may overflow
def sandwich(
    rows: Rows, weighting: Weighting, theta: np.ndarray, expansion: np.ndarray | None = None
) -> Sandwich:
    counts = np.ones(len(rows)) if expansion is None else expansion
    if theta.ndim > 1:
        terms = Terms.of(weighting, theta, rows)
        kept, times = terms.kept, counts[terms.kept]
        bread = terms.hessian(times)
        meat = terms.rows.outer_gram(terms.gradient * np.sqrt(times)[:, None])
    else:  # with no copy of the kept rows, which a small worker has no room for
        family, weights = weighting(rows)
        weights, y, eta = rows.weigh(weights), rows.target, rows.predict(theta)
        kept, gram = weights > 0, partial(_gram, rows)
        bread = gram(np.where(kept, counts * weights * family.hessian(y, eta), 0.0))
        meat = gram(np.where(kept, counts * (weights * family.gradient(y, eta)) ** 2, 0.0))
    return Sandwich(bread, meat, float(counts[kept].sum()), float(counts.sum()))


def _gram(rows: Rows, w: np.ndarray) -> Any:
    if rows.schema.width <= MAX_HESSIAN:
        return rows.gram(w)
    from scipy import sparse

    return sparse.tril(rows.sparse_gram(w), format="csr")


def _whole(gram: Any) -> Any:
    if isinstance(gram, np.ndarray):
        return gram
    from scipy import sparse

    return gram + sparse.tril(gram, -1).T


def errors_from(sums: Sandwich, schema: Schema) -> Errors:
    found = influence(sums, schema)
    if isinstance(found, Errors):
        return found
    degrees = sums.n_kept - found.n_fitted
    variances = np.einsum("ij,ij->i", found.matrix @ _whole(sums.meat), found.matrix)
    return found.errors(variances * sums.n_kept / degrees, degrees, schema)


def influence(sums: Sandwich, schema: Schema) -> Influence | Errors:
    """The inverse of the bread where it is needed, or the reason why there is none."""
    sizes = np.sqrt(np.abs(sums.bread.diagonal()))
    if not (np.isfinite(sums.bread.sum() + sums.meat.sum()) and sizes.any()):
        return Errors(None, why_none="the loss has no curvature at the fit")
    sizes[sizes == 0] = 1.0
    contrasts = _contrasts(schema) / sizes
    solve = _solve_dense if isinstance(sums.bread, np.ndarray) else _solve_sparse
    solution, lost, rank = solve(_whole(sums.bread) * (1 / sizes) * (1 / sizes[:, None]), contrasts)
    n_fitted = rank / max(schema.n_outputs - 1, 1)
    if sums.n_kept - n_fitted < 1:
        return Errors(None, why_none="the fit kept no more rows than it has coefficients")
    loose = np.linalg.norm(lost, axis=1) > _UNDETERMINED * np.linalg.norm(contrasts, axis=1)
    return Influence(solution / sizes, loose, n_fitted)


def _solve_dense(bread: np.ndarray, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The contrasts times the pseudo-inverse, their part in the null space, and the rank."""
    values, vectors = np.linalg.eigh(bread)
    solid, parts = np.abs(values) > _SINGULAR * np.abs(values).max(), contrasts @ vectors
    solved = (parts[:, solid] / values[solid]) @ vectors[:, solid].T
    return solved, parts[:, ~solid], int(solid.sum())


def _solve_sparse(bread: Any, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The same by iterative refinement of a slightly damped solve, which leaves the null part.

    The rank counts collinear columns too, so errs towards wider intervals.
    """
    solve, solution, rest = factorise(bread), np.zeros_like(contrasts), contrasts
    for _ in range(3):
        solution += solve(rest.T).T
        rest = contrasts - solution @ bread
    return solution, rest, int(np.count_nonzero(bread.diagonal()))


def _contrasts(schema: Schema) -> np.ndarray:
    """The linear map from ``theta.ravel()`` to the user's `reported` coefficients.

    Adding one vector to every class changes no probability, so classes are taken about their mean.
    """
    entries, k = np.append(schema.user_order, -1)[reported(schema)], schema.n_outputs
    to_user = np.zeros((len(entries), schema.width))
    to_user[np.arange(len(entries)), entries] = schema.units[entries]
    to_user[-1, : schema.n_numeric], to_user[-1, -1] = -schema.shift / schema.spread, schema.one
    return to_user if k == 1 else np.kron(to_user, np.eye(k) - 1 / k)
