"""Per-column fences around the ordinary values of the numeric features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_mom._kernels import reach
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import Matrix, is_dense
from dask_mom._schema.schema import Schema
from dask_mom._stored import stored

#: Robust deviations beyond which a value is leverage: Gaussian columns never get there.
FAR = 6.0


@stored("fences")
@dataclass(frozen=True)
class Fences:
    """One or more boxes, in the user's units. A row is ordinary if it lies inside any of them.

    A value's reach is its distance from the centre over that of the fence on its side, so it is 1
    on the fence. A row's reach is that of its worst column, in the box that suits it best. The
    zeros that a sparse matrix does not store have no reach.
    """

    centre: np.ndarray  # (boxes, p)
    below: np.ndarray  # (boxes, p) positive distances to the lower fence; inf where there is none
    above: np.ndarray  # (boxes, p) the same for the upper fence

    @classmethod
    def around(cls, schema: Schema, deviations: float = FAR) -> Fences:
        """One symmetric box, which is open on the indicator columns."""
        distance = np.where(schema.indicator, np.inf, deviations * schema.spread)[None]
        return cls(schema.centre[None], distance, distance)

    @cached_property
    def boxes(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each box as the arguments `centre`, `down` and `up` of the kernel `tile_reach`."""
        return [
            (np.array(centre, dtype=np.float64), 1.0 / below, 1.0 / above)
            for centre, below, above in zip(self.centre, self.below, self.above, strict=True)
        ]

    def reach(self, numeric: Matrix) -> np.ndarray:
        """Each row's reach, shape (n,)."""
        return self.reach_by_box(numeric).min(axis=0)

    def reach_by_box(self, numeric: Matrix) -> np.ndarray:
        """Each row's reach in each box, shape (boxes, n)."""
        if is_dense(numeric):
            return np.array([reach.reach(strided(numeric), *box) for box in self.boxes])
        return np.array([_sparse_worst(numeric, *box)[0] for box in self.boxes])

    def worst(self, numeric: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """Each row's reach, and the numeric column that sets it (-1 where the reach is 0)."""
        find = _dense_worst if is_dense(numeric) else _sparse_worst
        reaches, columns = zip(*(find(numeric, *box) for box in self.boxes), strict=True)
        best = np.argmin(reaches, axis=0), np.arange(numeric.shape[0])
        least = np.array(reaches)[best]
        return least, np.where(least > 0, np.array(columns)[best], -1)


def _value_reach(gap: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    return np.maximum(gap * up, -gap * down)


def _dense_worst(
    x: np.ndarray, centre: np.ndarray, down: np.ndarray, up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return reach.worst(strided(x), centre, down, up)


def _sparse_worst(
    x: Matrix, centre: np.ndarray, down: np.ndarray, up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    columns = x.indices
    values = _value_reach(x.data - centre[columns], down[columns], up[columns])
    rows = np.repeat(np.arange(x.shape[0]), np.diff(x.indptr))
    most, column = np.zeros(x.shape[0]), np.zeros(x.shape[0], dtype=np.intp)
    np.maximum.at(most, rows, values)
    at_most = values == most[rows]
    column[rows[at_most]] = columns[at_most]
    return most, column
