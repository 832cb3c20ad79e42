"""Sandwich standard errors that allow for each row's leverage (HC2; MacKinnon and White, 1985).

A coefficient that rests on few rows has a noisy error. So each gets its own degrees of freedom, by
Satterthwaite's rule as in Bell and McCaffrey (2002).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.data import add
from dask_mom._inference.equations import Equations, Scores
from dask_mom._inference.influence import Influence, gram, whole
from dask_mom._schema.rows import Rows

LEAST_RESIDUAL = 0.05  # of its variance, that a row or cluster is taken to keep in its residual
LEAST_DEGREES = 0.6  # two equal rows or clusters give 1, and a single one far less
_PRIOR_DEGREES = 4  # the model's own variance weighs as much as so many rows
_LEAST_BY_SCORES = 4  # degrees: the scores' fourth moments are too noisy to ask for fewer
_HEAPED = 1.25  # how much denser than their surroundings tied targets may be at a quantile


class Meat(NamedTuple):
    """Sums over the kept rows. The arrays after `matrix` are (reported, k)."""

    matrix: Any  # of the scores' outer products, as `gram` gives it
    shares: np.ndarray  # the squares of each row's part in the model's variance, over 1 - leverage
    second: np.ndarray  # moments of each row's effect on the coefficient
    fourth: np.ndarray
    tied: np.ndarray  # the part of tied targets in a quantile's curvature, and its squares
    tied_squares: np.ndarray


class Spread(NamedTuple):
    """Of the `reported` coefficients, the classes varying fastest."""

    root: np.ndarray  # of the covariance
    least: np.ndarray  # the smallest credible variances
    degrees: np.ndarray
    heaped: np.ndarray  # where a quantile sits on tied targets
    widening: np.ndarray | float = 1.0


def meat(
    equations: Equations, found: Influence, rows: Rows, counts: np.ndarray | None = None
) -> Meat:
    total = None
    for tile in equations.tiles(rows, counts, len(found.matrix) + rows.schema.n_numeric):
        own = _meat(found, tile)
        total = own if total is None else add(total, own)
    assert total is not None
    return total


def _meat(found: Influence, tile: Scores) -> Meat:
    rows, counts, moments = tile.rows, tile.counts, []
    curvature, gradient = tile.curvature.clip(0.0), tile.gradient
    left = 1 - np.array(
        [o.leverage(rows, h) for o, h in zip(found.outputs, curvature.T, strict=True)]
    )
    left = np.maximum(left, LEAST_RESIDUAL)
    for c, output in enumerate(found.outputs):
        # Scaled to a total share of 1, so that no fourth power overflows.
        unit = np.sqrt(output.variances + (output.variances == 0))
        squares = rows.dot(output.matrix.T / unit) ** 2
        scores, tied = counts * gradient[:, c] ** 2 / left[c], counts * tile.tied
        scores /= found.variances.max() / max(output.variances.max(), 1e-300) or 1.0
        second = np.array([scores, tied]) @ squares
        squares *= squares
        fourth = np.array([(counts * curvature[:, c]) ** 2 / left[c], scores**2, tied**2]) @ squares
        moments.append([fourth[0], second[0], fourth[1], second[1], fourth[2]])
    scaled = gradient * np.sqrt(counts / left.min(axis=0))[:, None]
    matrix = gram(rows, scaled[:, 0] ** 2) if len(moments) == 1 else rows.outer_gram(scaled)
    return Meat(matrix, *np.transpose(moments, (1, 2, 0)))


@np.errstate(all="ignore")
def spread_of(found: Influence, sums: Meat) -> Spread:
    by_design = pooled(found, 1 / sums.shares)
    degrees = pooled(found, effective_degrees(1 / sums.shares, sums.second, sums.fourth))
    # A few rows may agree by chance, as counts do. Then the rest of the table knows better.
    least = found.variances * _PRIOR_DEGREES / (_PRIOR_DEGREES + by_design)
    heaped = (sums.tied - 2 * np.sqrt(sums.tied_squares) > _HEAPED).ravel()
    if isinstance(sums.matrix, np.ndarray):
        root = np.transpose(np.linalg.qr((found.matrix @ square_root(sums.matrix)).T, mode="r"))
    else:
        root = square_root(found.matrix @ whole(sums.matrix) @ found.matrix.T)
    return Spread(root, np.nan_to_num(least), degrees, heaped)


@np.errstate(all="ignore")
def effective_degrees(by_design: np.ndarray, second: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    """Fewer than the design gives, where a few scores carry the variance, as rare events do."""
    excess = np.nan_to_num(fourth / second**2 - 1 / by_design).clip(0.0)
    return np.fmin(by_design, np.maximum(2 / excess, _LEAST_BY_SCORES))


@np.errstate(all="ignore")
def pooled(found: Influence, degrees: np.ndarray) -> np.ndarray:
    """From the degrees of each output, (reported, k), to those of the classes about their mean.

    The same rows carry every class, so the outputs' errors are taken to rise and fall together.
    """
    if (k := len(found.outputs)) == 1:
        return degrees.ravel()
    parts = np.array([output.variances for output in found.outputs]).T[:, None, :]
    parts = parts * (np.eye(k) - 1 / k) ** 2
    return (parts.sum(axis=2) / (parts / np.sqrt(degrees[:, None, :])).sum(axis=2)).ravel() ** 2


def square_root(matrix: np.ndarray) -> np.ndarray:
    """A factor `L` with ``L @ L.T == matrix``, which may be singular: by pivoted Cholesky."""
    from scipy.linalg import lapack

    sizes = np.sqrt(np.diag(matrix).clip(0.0))
    sizes[sizes == 0] = 1.0
    factor, order, rank, _ = lapack.dpstrf(matrix / sizes / sizes[:, None], lower=True)
    root = np.zeros((len(matrix), max(rank, 1)))
    root[order - 1, :rank] = np.tril(factor)[:, :rank]
    return root * sizes[:, None]
