"""The sandwich's bread, and its inverse: how each row's score moves the coefficients."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.data import add
from dask_mom._inference.equations import Equations, Scores
from dask_mom._inference.errors import reported_entries
from dask_mom._optimize.hessians import factorise
from dask_mom._schema.conditioning import Rotation
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_SINGULAR = 1e-11  # an eigenvalue this small beside the largest is taken as 0
_UNDETERMINED = 1e-4  # a coefficient with more of its direction in the null space has no error


class Bread(NamedTuple):
    """Sums over the kept rows."""

    matrix: Any  # the Hessian over ``theta.ravel()``, as `gram` gives it
    squares: float  # of the gradients
    curvature: float
    n_kept: float


class Output(NamedTuple):
    """One linear prediction, as if the others were known. It tells which rows matter."""

    matrix: np.ndarray  # (reported, width) from the summed score to the coefficients
    variances: np.ndarray  # (reported,) the model's own, at a dispersion of 1
    inverse: np.ndarray  # of the bread; of its diagonal alone where the levels are too many

    def leverage(self, rows: Rows, curvature: np.ndarray) -> np.ndarray:
        return np.clip(curvature * quadratic_form(rows, self.inverse), 0.0, 1.0)


class Influence(NamedTuple):
    """How the summed score moves the `reported` coefficients, in the user's units."""

    matrix: np.ndarray  # (reported * k, width * k)
    variances: np.ndarray  # (reported * k,) the model's own, with the estimated dispersion
    loose: np.ndarray  # (reported * k,) those that the data does not determine
    outputs: list[Output]
    n_fitted: float  # coefficients for each free linear prediction
    n_kept: float


def bread(equations: Equations, rows: Rows, counts: np.ndarray | None = None) -> Bread:
    total = None
    for tile in equations.tiles(rows, counts, rows.schema.n_numeric + rows.schema.n_outputs):
        squares, curvature = (tile.counts @ v for v in (tile.gradient**2, tile.curvature))
        own = Bread(_hessian(tile), squares.sum(), curvature.sum(), tile.counts.sum())
        total = own if total is None else add(total, own)
    assert total is not None
    return total


def _hessian(tile: Scores) -> Any:
    rows, counts = tile.rows, tile.counts[:, None]
    if rows.schema.n_outputs == 1:
        return gram(rows, tile.counts * tile.curvature[:, 0])
    if tile.coupling is None:
        return rows.gram(counts * tile.curvature)
    coupling = tile.coupling * np.sqrt(counts)
    return rows.gram(counts * tile.curvature + coupling**2) - rows.outer_gram(coupling)


def gram(rows: Rows, w: np.ndarray) -> Any:
    """Where it would be too large it is sparse, and holds only the lower triangle."""
    if rows.schema.width <= MAX_HESSIAN:
        return rows.gram(w)
    from scipy import sparse

    return sparse.tril(rows.sparse_gram(w), format="csr")


def whole(matrix: Any) -> Any:
    """Both triangles of a `gram`."""
    if isinstance(matrix, np.ndarray):
        return matrix
    from scipy import sparse

    return matrix + sparse.tril(matrix, -1).T


def quadratic_form(rows: Rows, inverse: np.ndarray) -> np.ndarray:
    """``x @ inverse @ x`` for each row. Of a diagonal, only the levels' entries count."""
    if inverse.ndim == 1:
        return np.append(inverse[:-1], 0.0)[rows.slots].sum(axis=0)
    return np.einsum("ij,ij->i", rows.dot(inverse), rows.dense())


def influence(sums: Bread, schema: Schema, rotation: Rotation | None) -> Influence | str:
    """The inverse of the bread where it is needed, or the reason why there is none."""
    matrix, k = whole(sums.matrix), schema.n_outputs
    if not (np.isfinite(matrix.sum() + sums.squares) and matrix.diagonal().any()):
        return "the loss has no curvature at the fit"
    plain = contrasts = _to_user(schema)
    lost = np.zeros(len(plain), dtype=bool)
    if rotation is not None:
        contrasts = plain @ rotation.back(np.eye(matrix.shape[0] // k))
        lost = rotation.undetermined(schema.width)[reported_entries(schema)]
    # Adding one vector to every class changes no probability, so classes are about their mean.
    every = contrasts if k == 1 else np.kron(contrasts, np.eye(k) - 1 / k)
    joint, loose, rank = _inverted(matrix, every)
    n_fitted = rank / max(k - 1, 1)
    if sums.n_kept - n_fitted < 1:
        return "the fit kept no more rows than it has coefficients"
    outputs = [joint] if k == 1 else [_inverted(matrix[c::k, c::k], contrasts)[0] for c in range(k)]
    dispersion = sums.squares / sums.curvature * sums.n_kept / (sums.n_kept - n_fitted)
    variances, loose = dispersion * joint.variances, loose | lost.repeat(k)
    return Influence(joint.matrix, variances, loose, outputs, n_fitted, sums.n_kept)


def _inverted(matrix: Any, contrasts: np.ndarray) -> tuple[Output, np.ndarray, int]:
    """Also the contrasts that reach into the null space, and the rank."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes[sizes == 0] = 1.0
    unit, scaled = matrix * (1 / sizes) * (1 / sizes[:, None]), contrasts / sizes
    if isinstance(matrix, np.ndarray):
        values, vectors = np.linalg.eigh(unit)
        solid = np.abs(values) > _SINGULAR * np.abs(values).max()
        inverse = (vectors[:, solid] / values[solid]) @ vectors[:, solid].T
        solution, lost, rank = scaled @ inverse, scaled @ vectors[:, ~solid], int(solid.sum())
        inverse = inverse / sizes / sizes[:, None]
    else:
        (solution, lost), inverse = _solve_sparse(unit, scaled), 1 / sizes**2
        rank = int(np.count_nonzero(matrix.diagonal()))  # collinear columns count too
    loose = np.linalg.norm(lost, axis=1) > _UNDETERMINED * np.linalg.norm(scaled, axis=1)
    variances = np.abs(np.einsum("ij,ij->i", solution, scaled))
    return Output(solution / sizes, variances, inverse), loose, rank


def _solve_sparse(matrix: Any, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By iterative refinement of a slightly damped solve, which leaves the null part."""
    solve, solution, rest = factorise(matrix), np.zeros_like(contrasts), contrasts
    for _ in range(3):
        solution += solve(rest.T).T
        rest = contrasts - solution @ matrix
    return solution, rest


def _to_user(schema: Schema) -> np.ndarray:
    """The linear map from one column of `theta` to the user's `reported` coefficients."""
    entries = reported_entries(schema)
    to_user = np.zeros((len(entries), schema.width))
    to_user[np.arange(len(entries)), entries] = schema.units[entries]
    to_user[-1, : schema.n_numeric], to_user[-1, -1] = -schema.shift / schema.spread, schema.one
    return to_user
