"""Rows as the judge sees them: the input's own cells, whatever formula a model builds of them.

Columns are numbered as follows: the p numeric features, then the target at p, the offset at p + 1,
and the coded features from p + 2 on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dask_mom._judge.marginal import Scale
from dask_mom._kernels.compile import SMALL, strided
from dask_mom._kernels.sweep import outside, sweep_rows
from dask_mom._schema.chunk import Coded, Matrix, is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_TILE_VALUES = 2**17  # a tile and its temporaries stay in the processor's cache
#: The rows under a model's own schema, and its `theta`.
Model = tuple[Rows, np.ndarray]


@dataclass(frozen=True)
class Cells:
    rows: Rows  # of the input's columns; a gap holds its column's centre
    #: By column, a mask of the cells that say nothing: gaps, new levels, and cells found wrong.
    blank: Mapping[int, np.ndarray] = field(default_factory=dict)
    labels: tuple[Coded, ...] = ()  # the coded features as they were read, where those are at hand
    _scores: list[tuple[np.ndarray, ...]] = field(default_factory=list, init=False, repr=False)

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
        blank = {j: own for j, mask in self.blank.items() if np.count_nonzero(own := mask[rows])}
        return Cells(self.rows.take(rows), blank, tuple(column[rows] for column in self.labels))

    def tiles(self, width: int) -> Iterator[tuple[slice, Cells]]:
        """Runs of rows that are small when each row has `width` values."""
        step = max(256, _TILE_VALUES // max(width, 1))
        for start in range(0, len(self), step):
            span = slice(start, start + step)
            yield span, self if step >= len(self) else self.take(span)

    def without(self, column: int, mask: np.ndarray) -> Cells:
        """With these cells of the column blank too."""
        return self.without_all({column: mask}) if mask.any() else self

    def without_all(self, masks: Mapping[int, np.ndarray]) -> Cells:
        both = {j: masks[j] | self.blank[j] for j in masks.keys() & self.blank.keys()}
        return replace(self, blank={**self.blank, **masks, **both})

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
        for line, column in enumerate(columns.tolist()) if self.blank else ():
            if column in self.blank:
                out[line, self.blank[column]] = np.nan
        return out

    def scores(self, columns: np.ndarray, scale: Scale) -> np.ndarray:
        """The `numbers` of ascending columns, on their scale. Laws mostly ask for some of the same
        ones, so the last are kept, and must not be changed."""
        key = np.array([columns, scale.origin, scale.unit, scale.centre, scale.spread])
        for known, z in self._scores:
            lines = np.searchsorted(known[0, :-1], columns)
            if 0 < len(columns) <= len(z) and np.array_equal(known[:, lines], key):
                return z if len(lines) == len(z) else z[lines]
        z = scale.scores(self.numbers(columns), in_place=True)
        self._scores[:] = [(key, z)]
        return z

    def sweep(
        self, models: Sequence[Model | None], box: np.ndarray | float, distances: np.ndarray | float
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """Of dense rows, in one pass over memory: the predictions of up to two models, a mask of
        the rows that have a cell outside the `box`, and their `reach`."""
        x, p, columns = self.rows.numeric, self.target, np.zeros((7, self.target))
        columns[0], columns[3:5] = self.rows.schema.centre, box
        columns[5:] = 1.0 / np.maximum(distances, 1e-300)
        fused = {i: m for i, m in enumerate(models) if m and m[0].numeric is x and m[1].ndim == 1}
        for i, (rows, theta) in fused.items():
            columns[1 + i] = theta[:p] / rows.schema.spread
        *products, n_outside, reach = sweep_rows(strided(x), columns)
        for i, model in enumerate(models):
            if model is not None and i in fused:
                products[i] += (columns[0] - model[0].schema.shift) @ columns[1 + i]
                products[i] = model[0].completed(products[i], model[1])
            elif model is not None:
                products[i] = model[0].predict(model[1])
        return products, n_outside > 0, reach

    @property
    def is_worth_a_sweep(self) -> bool:
        return is_dense(self.rows.numeric) and self.rows.numeric.size > SMALL

    def reach(self, distances: np.ndarray) -> np.ndarray:
        """Each row's largest distance from a numeric feature's centre, over its `distances`:
        one for each column, or one below and one above."""
        x, centre = self.rows.numeric, np.array(self.rows.schema.centre, dtype=np.float64)
        if self.is_worth_a_sweep:
            return self.sweep((), 0.0, distances)[2]
        rates = 1.0 / np.maximum(np.broadcast_to(distances, (2, len(centre))), 1e-300)
        if is_dense(x):
            gaps = x - centre
            return np.maximum(gaps * rates[1], gaps * -rates[0]).max(axis=1, initial=0.0)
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
    rows, columns, values = outside_box(x, centre, np.array([centre] * 2) if box is None else box)
    return rows, columns, values - centre[columns]


def outside_box(x: Matrix, centre: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, ...]:
    """The row, the column and the value of each cell outside a `box` around the `centre`."""
    low, high = np.array(box, dtype=np.float64)
    if is_dense(x):
        return outside(strided(x), low, high)
    from scipy import sparse

    ones = sparse.csr_array(np.ones((x.shape[0], 1)))
    gaps = sparse.coo_array(x - ones @ sparse.csr_array(centre[None]))
    far = (gaps.data < (low - centre)[gaps.col]) | (gaps.data > (high - centre)[gaps.col])
    rows, columns = (own[far].astype(np.intp) for own in (gaps.row, gaps.col))
    return rows, columns, np.asarray(x[rows, columns], float).ravel() if far.any() else np.zeros(0)
