"""Nearly collinear columns, such as the powers of a year, and a basis in which they are not.

A Gram matrix squares the condition number, so it loses a direction that the columns themselves
still hold to five digits. Such a design is fitted in orthonormal columns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dask_mom._errors import DataError
from dask_mom._schema.chunk import Layout, is_dense
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

#: Singular values of the columns at unit length. Below the first, a Gram matrix keeps few digits;
#: below the second, the columns do.
_WEAK, _LOST = 3e-5, 1e-11
_CLEAR_GAP = 3e-6  # exact collinearity lies at least this far below the last real direction
_TELLING = 5.0  # standard errors, of the target's slope along a direction
_ROWS, _ROWS_PER_COLUMN = 2000, 4  # so many rows clear most tables


@dataclass(frozen=True)
class Rotation:
    """Orthonormal columns ``A @ matrix`` that take the place of the design's columns A."""

    matrix: np.ndarray  # (columns, rank + 1); the intercept is last on both sides
    inverse: np.ndarray
    keeps_levels: bool  # whether the levels, being too many, stay as they are

    def rows(self, rows: Rows) -> Rows:
        """The same rows in the new columns. They no longer hold the cells that a judge reads."""
        old = rows.without_levels() if self.keeps_levels else rows
        schema = self.schema(rows.schema)
        slots = old.slots[:0]
        if self.keeps_levels:
            slots = np.where(rows.slots < 0, -1, rows.slots + schema.width - rows.schema.width)
        with np.errstate(all="ignore"):  # a wrong cell may overflow
            numeric = np.nan_to_num(old.dot(self.matrix[:, :-1]), copy=False)
        return replace(rows, schema=schema, numeric=numeric, slots=slots, origin=None)

    def schema(self, schema: Schema) -> Schema:
        p, coded = self.matrix.shape[1] - 1, schema.layout.coded if self.keeps_levels else ()
        return replace(
            schema,
            layout=Layout((*(f"direction {j}" for j in range(p)), *coded), coded),
            centre=np.zeros(p),
            spread=np.ones(p),
            indicator=np.zeros(p, dtype=bool),
            levels=schema.levels if self.keeps_levels else (),
            design=None,
        )

    def forth(self, theta: np.ndarray) -> np.ndarray:
        """The inverse of `back`, but for directions in which no prediction changes."""
        p = len(self.matrix) - 1
        new = self.inverse @ np.concatenate([theta[:p], theta[-1:]])
        return np.concatenate([new[:-1], theta[p:-1], new[-1:]])

    def undetermined(self, width: int) -> np.ndarray:
        """(width,) the design's coefficients that exactly collinear columns leave open."""
        left = 1 - np.einsum("ij,ji->i", self.matrix, self.inverse)[:-1]
        return np.r_[np.abs(left) > 1e-4, np.zeros(width - len(left), dtype=bool)]

    def back(self, theta: np.ndarray) -> np.ndarray:
        """From coefficients of the new columns, (width,) or (width, k), to the design's."""
        p = self.matrix.shape[1] - 1
        old = self.matrix @ np.concatenate([theta[:p], theta[-1:]])
        return np.concatenate([old[:-1], theta[p:-1], old[-1:]])


class Conditioning(NamedTuple):
    #: The least eigenvalue of the columns' correlations, exact collinearity aside; 1 if rotated.
    weakest: float = 1.0
    rotation: Rotation | None = None


def conditioning(rows: Rows) -> Conditioning:
    """Of some good rows. Raises DataError where rounding hides which columns are independent."""
    keeps_levels = rows.schema.width > MAX_HESSIAN
    rows = rows.without_levels() if keeps_levels else rows
    width = rows.schema.width
    if not (rows.schema.n_numeric + len(rows.slots) > 1 and width <= min(MAX_HESSIAN, len(rows))):
        return Conditioning()
    for some in (rows.take(slice(max(_ROWS, _ROWS_PER_COLUMN * width))), rows):
        gram = some.gram()
        if not np.isfinite(gram).all():
            return Conditioning()
        means = gram[-1] / len(some)  # 0 without an intercept
        squares = (gram - np.outer(means, gram[-1]))[:-1, :-1]
        sizes = np.sqrt(np.diag(squares).clip(1e-300))
        if (least := np.linalg.eigvalsh(squares / sizes / sizes[:, None])[0]) > _WEAK**2:
            return Conditioning(float(min(least, 1.0)))
    values, vectors = np.linalg.eigh(squares / sizes / sizes[:, None])
    weak = values <= _WEAK**2
    nulls = (
        vectors[:, weak]
        / np.where(sizes > _WEAK * np.sqrt(np.diag(gram))[:-1], sizes, np.inf)[:, None]
    )
    if np.linalg.norm(rows.dot(np.vstack([nulls, -means[:-1] @ nulls])), axis=0).max() < _LOST:
        return Conditioning(float(np.min(values[~weak], initial=1.0)))  # exactly collinear
    return _by_singular_values(rows, means, keeps_levels)


def _by_singular_values(rows: Rows, means: np.ndarray, keeps_levels: bool) -> Conditioning:
    """From the triangular factor of the centred columns, which is built tile by tile."""
    schema, step = rows.schema, max(_ROWS, _ROWS_PER_COLUMN * rows.schema.width)
    factor = np.empty((0, schema.width))
    for start in range(0, len(rows), step):
        tile = np.roll(rows.take(slice(start, start + step)).dense(), 1, axis=1)
        factor = np.asarray(np.linalg.qr(np.vstack([factor, tile]), mode="r"))
    whole = np.linalg.norm(factor[:, 1:], axis=0)
    factor = factor[int(schema.one) :, 1:]  # what the intercept leaves
    sizes = np.linalg.norm(factor, axis=0)
    sizes = np.where(sizes > _LOST * whole, sizes, np.inf)  # a constant column has no direction
    _, values, vectors = np.linalg.svd(factor / sizes, full_matrices=False)
    rounding = _single_precision(rows)
    real = values > max(_LOST, rounding)
    if (doubtful := ~real & (values > _LOST)).any():  # rounding alone tells nothing of the target
        held, y = values > _LOST, rows.target - rows.schema.one * rows.target.mean()
        sums = rows.tdot(y)[:-1]
        effects = np.divide(vectors @ (sums / sizes), values, out=0 * values, where=held)
        noise = np.sqrt(max(y @ y - effects @ effects, 1e-10 * (y @ y)) / len(y))
        real |= doubtful & (np.abs(effects) > _TELLING * noise)
    if not real.any() or (least := values[real].min()) > _WEAK:
        return Conditioning(float(np.min(values[real] ** 2, initial=1.0)))
    if not (rounding or real.all()) and values[~real].max() > _CLEAR_GAP * least:
        tied = np.flatnonzero(np.abs(vectors[np.argmin(real)]) > 0.01)
        raise DataError(
            f"The columns {', '.join(repr(schema.names[j]) for j in tied[:8])} are so nearly "
            "collinear that rounding would decide the fit. Centre a column before taking its "
            "powers, or write poly(x, degree) in a formula."
        )
    slopes = (vectors[real] / sizes).T * (np.sqrt(len(rows)) / values[real])
    matrix = np.block([[slopes, np.zeros((len(slopes), 1))], [-means[:-1] @ slopes, 1.0]])
    along = (vectors[real] * np.nan_to_num(sizes, posinf=0.0)).T * values[real] / np.sqrt(len(rows))
    inverse = np.block([[along.T, np.zeros((real.sum(), 1))], [means[:-1], 1.0]])
    return Conditioning(1.0, Rotation(matrix, inverse, keeps_levels))


def _single_precision(rows: Rows) -> float:
    """The singular value that rounding the cells to float32 may have made; 0 for float64."""
    schema, x = rows.schema, rows.numeric
    if (x if is_dense(x) else x.data).dtype != np.float32:
        return 0.0
    return float(np.finfo(np.float32).eps * (2 + np.abs(schema.centre / schema.spread).max()))
