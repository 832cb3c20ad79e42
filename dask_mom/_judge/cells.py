"""Rows as the judge sees them: the input's own cells, whatever formula a model builds of them.

Columns are numbered as follows: the p numeric features, then the target at p, the offset at p + 1,
and the coded features from p + 2 on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dask_mom._kernels import reach as kernels
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import Coded, Matrix, is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_TILE_VALUES = 2**17  # a tile and its temporaries stay in the processor's cache


@dataclass(frozen=True)
class Cells:
    rows: Rows  # of the input's columns; a gap holds its column's centre
    #: By column, a mask of the cells that say nothing: gaps, new levels, and cells found wrong.
    blank: Mapping[int, np.ndarray] = field(default_factory=dict)
    labels: tuple[Coded, ...] = ()  # the coded features as they were read, where those are at hand

    @classmethod
    def of(cls, rows: Rows, schema: Schema, labels: tuple[Coded, ...] = ()) -> Cells:
        """The cells behind a model's `rows`, under the judge's `schema`."""
        raw, p, blank = rows.raw, schema.n_numeric, {}
        if rows.origin is not None and rows.origin.gaps is not None:
            gaps = rows.origin.gaps.tocsc()
            for j in np.flatnonzero(np.diff(gaps.indptr[: p + 1])).tolist():
                blank[j] = np.zeros(len(rows), dtype=bool)
                blank[j][gaps.indices[gaps.indptr[j] : gaps.indptr[j + 1]]] = True
        for j, (column, levels) in enumerate(zip(labels, schema.levels, strict=False), p + 2):
            if (unknown := column.is_new(levels) | (column.codes < 0)).any():
                blank[j] = unknown
        numeric = raw.numeric if rows.as_read is None else rows.as_read
        weights = None if raw.weights is None else raw.weights / raw.schema.weight_scale
        own = replace(raw, schema=schema, numeric=numeric, weights=weights, as_read=None)
        return cls(own, blank, labels)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def target(self) -> int:
        """The target's column number."""
        return self.rows.schema.n_numeric

    def take(self, rows: np.ndarray | slice) -> Cells:
        blank = {column: mask[rows] for column, mask in self.blank.items()}
        return Cells(self.rows.take(rows), blank, tuple(column[rows] for column in self.labels))

    def tiles(self, width: int) -> Iterator[tuple[slice, Cells]]:
        """Runs of rows that are small when each row has `width` values."""
        step = max(256, _TILE_VALUES // max(width, 1))
        for start in range(0, len(self), step):
            span = slice(start, start + step)
            yield span, self.take(span)

    def without(self, column: int, mask: np.ndarray) -> Cells:
        """With these cells of the column blank too."""
        if not mask.any():
            return self
        return replace(self, blank={**self.blank, column: mask | self.blank.get(column, False)})

    def filled(self) -> Cells:
        """With each blank feature at its column's centre, where a straight line takes it to be."""
        blank = [(j, mask) for j, mask in self.blank.items() if j < self.target]
        if not blank:
            return self
        x, centre = self.rows.numeric, self.rows.schema.centre
        out = x.copy(order="K") if is_dense(x) else x.tolil()
        for column, mask in blank:
            out[np.flatnonzero(mask), column] = centre[column]
        return replace(self, rows=replace(self.rows, numeric=out if is_dense(x) else out.tocsr()))

    def at(self, columns: np.ndarray) -> np.ndarray:
        """Each row's number in its entry of `columns`, blank or not; NaN for any other column."""
        rows, out = self.rows, np.full(len(self), np.nan)
        if len(own := np.flatnonzero((columns >= 0) & (columns < self.target))):
            out[own] = np.asarray(rows.numeric[own, columns[own]]).ravel()
        for column, values in enumerate((rows.target, rows.offset), self.target):
            if values is not None and len(values):
                out[columns == column] = values[columns == column]
        return out

    def column(self, column: int) -> np.ndarray:
        return self.numbers([column])[0]

    def numbers(self, columns: Sequence[int] | np.ndarray) -> np.ndarray:
        """These columns, one to a line, with NaN in each blank cell."""
        rows, p, columns = self.rows, self.target, np.asarray(columns, dtype=np.intp)
        out, features = np.empty((len(columns), len(rows))), columns < p
        if is_dense(rows.numeric):
            whole = len(columns) >= p and np.array_equal(columns[:p], np.arange(p))
            out[slice(p) if whole else features] = rows.numeric.T[
                slice(p) if whole else columns[features]
            ]
        else:
            out[features] = rows.numeric[:, columns[features]].toarray().T
        if not features.all():
            out[columns == p] = rows.target if len(rows.target) else np.nan
            out[columns == p + 1] = np.nan if rows.offset is None else rows.offset
        for column, mask in self.blank.items():
            for line in np.flatnonzero(columns == column):
                out[line, mask] = np.nan
        return out

    def sweep(self, line: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A line's predictions and the `reach` of dense rows, from one pass over memory."""
        rows, schema = self.rows, self.rows.schema
        centre, slopes = np.array(schema.centre, float), line[: self.target] / schema.spread
        down, up = 1.0 / np.maximum(np.broadcast_to(distances, (2, len(centre))), 1e-300)
        box = centre, down.copy(), up.copy()
        products, reach = kernels.product_and_reach(strided(rows.numeric), centre, slopes, box)
        return rows.completed(products, line), reach

    def reach(self, distances: np.ndarray) -> np.ndarray:
        """Each row's largest distance from a numeric feature's centre, over its `distances`:
        one for each column, or one below and one above."""
        x, centre = self.rows.numeric, np.array(self.rows.schema.centre, dtype=np.float64)
        rates = 1.0 / np.maximum(np.broadcast_to(distances, (2, len(centre))), 1e-300)
        if is_dense(x):
            return self.sweep(np.zeros(self.rows.schema.width), distances)[1]
        rows, columns, gaps = off_centre(x, centre)
        most = np.zeros(len(self))
        np.maximum.at(most, rows, np.abs(gaps) * rates[1 * (gaps > 0), columns])
        return most

    def levels(self, feature: int) -> np.ndarray:
        """Each row's place among a coded feature's levels, and -1 where the cell is blank."""
        numbers, blank = self.rows.level_numbers(feature), self.blank.get(self.target + 2 + feature)
        return numbers if blank is None else np.where(blank, -1, numbers)


def off_centre(
    x: Matrix, centre: np.ndarray, box: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the column and the signed distance of each value that is not at its column's centre;
    with a `box` of shape (2, p) around the centre, of each value outside that."""
    low, high = np.array((centre, centre) if box is None else box, dtype=np.float64)
    if is_dense(x):
        rows, columns = kernels.outside(strided(x), low, high)
        return rows, columns, x[rows, columns] - centre[columns]
    from scipy import sparse

    ones = sparse.csr_array(np.ones((x.shape[0], 1)))
    gaps = sparse.coo_array(x - ones @ sparse.csr_array(centre[None]))
    far = (gaps.data < (low - centre)[gaps.col]) | (gaps.data > (high - centre)[gaps.col])
    return gaps.row[far], gaps.col[far], gaps.data[far]
