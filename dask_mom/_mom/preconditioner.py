"""The metric in which steps are taken, so that neither units nor correlation slow them down."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_mom._judge.cells import off_centre
from dask_mom._judge.tails import LEVERAGE
from dask_mom._optimize.quadratic import newton_step
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_MAX_FULL_WIDTH = 500  # beyond, a matrix costs more in each round than it saves
_ROWS_PER_COLUMN = 2  # with fewer, the sample's Gram matrix is nearly singular
_RIDGE = 1e-9  # keeps duplicate columns solvable


@dataclass(frozen=True)
class Preconditioner:
    """A positive definite matrix M over the entries of theta, or only its diagonal."""

    matrix: np.ndarray  # (width, width), or (width,)

    @property
    def full(self) -> bool:
        return self.matrix.ndim == 2

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.matrix)

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.matrix @ v if self.full else (v.T * self.matrix).T

    def solve(self, v: np.ndarray) -> np.ndarray:
        return self._inverse @ v if self.full else (v.T / self.matrix).T

    def square(self, v: np.ndarray) -> float:
        return float(np.vdot(v, self.times(v)))

    def prox(self, penalty: ElasticNet, v: np.ndarray, step: float) -> np.ndarray:
        """The theta that minimises ``step * penalty(theta) + square(theta - v) / 2``."""
        if not self.full:
            return penalty.prox(v, step / self.matrix)
        if not penalty:
            return v
        columns = v.reshape(len(v), -1).T
        hessian, flat = self.matrix / step, np.zeros(len(v))
        found = [newton_step(hessian, flat, column, penalty) for column in columns]
        return np.column_stack(found).reshape(v.shape)

    def scaled(self, factor: float, diagonal: np.ndarray) -> Preconditioner:
        """``factor * M + diag(diagonal)``."""
        return Preconditioner(factor * self.matrix + (np.diag(diagonal) if self.full else diagonal))


def design_preconditioner(sample: Sample, robust: bool) -> Preconditioner:
    """The sample's mean of ``a @ a.T``; if `robust`, far rows count for little."""
    rows, width = sample.rows, sample.rows.schema.width
    weights = rows.weigh(sample.expansion / sample.expansion.sum())
    if robust:
        norms = _squared_lengths(rows)
        cut = 2.0 * np.median(norms) + LEVERAGE**2
        weights = weights * (cut / np.maximum(norms, cut)) ** 2
    rows, weights = rows.take(weights > 0), weights[weights > 0]
    diagonal = rows.squares(weights)
    unseen = (diagonal == 0) / len(rows)  # as if the next row had held a value
    if width > _MAX_FULL_WIDTH or len(rows) < _ROWS_PER_COLUMN * width:
        return Preconditioner(diagonal + unseen)
    return Preconditioner(rows.gram(weights) + np.diag(_RIDGE * diagonal + unseen))


@np.errstate(over="ignore")
def _squared_lengths(rows: Rows) -> np.ndarray:
    schema = rows.schema
    owners, columns, gaps = off_centre(rows.numeric, schema.shift)
    numeric = np.bincount(owners, (gaps / schema.spread[columns]) ** 2, len(rows))
    return numeric + (rows.slots >= 0).sum(axis=0) + schema.one
