"""Ordinary values that take the place of codes, so that no model multiplies a code by a slope."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._schema.chunk import Matrix, is_dense


@dataclass(frozen=True)
class StandIns:
    """In each entry's numeric column, a cell from `low` to `high` counts as its `value`. A
    column past the features is the offset."""

    columns: np.ndarray  # (m,)
    low: np.ndarray
    high: np.ndarray
    values: np.ndarray

    def places(self, x: Matrix) -> Iterator[tuple[int, np.ndarray]]:
        """Each entry that has cells in `x`, and their rows."""
        for entry in np.flatnonzero(self.columns < x.shape[1]):
            column = self.columns[entry]
            cells = x[:, column] if is_dense(x) else x[:, [column]].toarray()[:, 0]
            if len(
                rows := np.flatnonzero((cells >= self.low[entry]) & (cells <= self.high[entry]))
            ):
                yield int(entry), rows

    def applied(self, x: Matrix) -> Matrix:
        """A copy with the stand-ins in place, or `x` itself if it needs none."""
        if not (places := list(self.places(x))):
            return x
        out = x.copy(order="K") if is_dense(x) else x.tolil()
        for entry, rows in places:
            out[rows, self.columns[entry]] = self.values[entry]
        return out if is_dense(x) else out.tocsr()
