"""The causes that need no other cell, compiled to a few bounds for each column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._judge.causes import Cause
from dask_mom._judge.cells import Cells, outside_box
from dask_mom._kernels.sweep import name_cells

BEYOND_LIMITS = -1  # in place of a cause's number
_NONE = -2  # for a cell that is outside the box, and yet right


class Wrong(NamedTuple):
    """Wrong cells, one to an entry."""

    rows: np.ndarray
    columns: np.ndarray
    causes: np.ndarray  # places among the judge's causes, or BEYOND_LIMITS
    reach: np.ndarray  # how far the cell lies, over how far it might: above 1

    @classmethod
    def of(cls, rows: np.ndarray, column: int, cause: int, reach: float) -> Wrong:
        return cls(rows, *(np.full(len(rows), each) for each in (column, cause, reach)))

    @classmethod
    def joined(cls, parts: Sequence[Wrong]) -> Wrong:
        some = [part for part in parts if len(part.rows)] or parts[:1]
        return some[0] if len(some) == 1 else cls(*map(np.concatenate, zip(*some, strict=True)))

    def where(self, mask: np.ndarray) -> Wrong:
        if mask.all():
            return self
        entries = np.flatnonzero(mask)
        return Wrong(*(part[entries] for part in self))

    def groups(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Each pair of a column and a cause, in order, with its rows."""
        order = np.lexsort((self.causes, self.columns))
        new = (np.diff(self.columns[order]) != 0) | (np.diff(self.causes[order]) != 0)
        for own in np.split(order, np.flatnonzero(new) + 1) if len(order) else ():
            yield int(self.columns[own[0]]), int(self.causes[own[0]]), self.rows[own]

    def not_blank(self, cells: Cells) -> Wrong:
        if not cells.blank:
            return self
        there = np.ones(len(self.rows), dtype=bool)
        for column in np.intersect1d(_distinct(self.columns), list(cells.blank)).tolist():
            own = self.columns == column
            there[own] = ~cells.blank[column][self.rows[own]]
        return self.where(there)

    def blanked(self, cells: Cells) -> Cells:
        """`cells` without these."""
        if not len(self.rows):
            return cells
        columns = _distinct(self.columns)
        lines = np.zeros(columns[-1] + 1, np.intp)
        lines[columns] = np.arange(len(columns)) * len(cells)
        masks = np.zeros((len(columns), len(cells)), dtype=bool)
        masks.reshape(-1)[lines[self.columns] + self.rows] = True
        return cells.without_all(dict(zip(columns.tolist(), masks, strict=True)))


@dataclass(frozen=True)
class Bounds:
    sides: np.ndarray  # (3, columns) a central value, and the box within which no cell is wrong
    spans: np.ndarray  # (columns, most, 3) a low end, a high end and a cause's number; else NaN

    @classmethod
    def of(
        cls, causes: Sequence[Cause], centre: np.ndarray, box: np.ndarray, limits: np.ndarray
    ) -> Bounds:
        """A column's causes come first, in their order, and then the two sides of its limits."""
        counts = np.zeros(len(centre), np.intp)
        found = [(c.column, *span, n) for n, c in enumerate(causes) for span in c.spans]
        most = np.bincount([entry[0] for entry in found], minlength=1).max()
        spans = np.full((len(centre), most + 2, 3), np.nan)
        for column, *entry in found:
            spans[column, counts[column]] = entry
            counts[column] += 1
        spans[:, -2:] = [[-np.inf, 0.0, BEYOND_LIMITS], [0.0, np.inf, BEYOND_LIMITS]]
        spans[:, -2, 1] = np.nextafter(limits[0], -np.inf)
        spans[:, -1, 0] = np.nextafter(limits[1], np.inf)
        return cls(np.vstack([centre, box]), spans)

    def find(self, cells: Cells) -> Wrong:
        p, (centre, box) = cells.target, np.split(self.sides, [1])
        found = [outside_box(cells.rows.numeric, centre[0, :p], box[:, :p])]
        for column, values in enumerate((cells.rows.target, cells.rows.offset), p):
            if values is not None:
                rows = np.flatnonzero((values < box[0, column]) | (values > box[1, column]))
                found.append((rows, np.full(len(rows), column), values[rows]))
        wrong = Wrong.joined(
            [
                Wrong(rows, columns, *name_cells(columns, values, self.sides, self.spans, _NONE))
                for rows, columns, values in found
            ]
        )
        return wrong.where(wrong.causes != _NONE).not_blank(cells)


def _distinct(columns: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.bincount(columns))
