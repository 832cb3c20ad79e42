"""Whether far values are a real group, such as a city or a firm, or errors.

The rest of a real group's rows is unusual too, in the way that goes with such values. The rest of
a row with a wrong cell is ordinary, and predicts an ordinary value for that cell.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dask_mom._judge.tails import GAP
from dask_mom._optimize.quadratic import pseudo_inverse
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

_ROWS, _MAX_WIDTH = 4096, 300  # of the regressions of each column on the others
_EXTREME = 0.1  # the share of ordinary rows that may be predicted beyond a real group's median
_SIGNIFICANCE = 0.003  # a table has many columns, and a wrong "real" lets an error in
_FEWEST_FOR_MEAN = 20  # rows whose mean is about Gaussian
_FEWEST = 3  # rows that make a level's usual value known


class RealGroups:
    """Evidence from sampled `rows`, of which the cells at (`owners`, `columns`) are suspect.

    `predictors`, of shape (n, m), are further columns on a robust scale. `groupings` each number
    the rows' groups, as the levels of a column do.
    """

    def __init__(
        self,
        rows: Rows,
        owners: np.ndarray,
        columns: np.ndarray,
        predictors: np.ndarray,
        groupings: list[np.ndarray],
    ) -> None:
        self.rows, self.suspects, self.predictors = rows, (owners, columns), predictors
        self.groupings = [*map(rows.level_numbers, range(len(rows.slots))), *groupings]

    def fills_levels(self, column: int, group: np.ndarray, remote: bool) -> bool:
        """Whether some of the rows at `group` lie in a level that is mostly as far out as they.

        A level explains no `remote` values if it has ordinary ones too: the gap runs through it.
        """
        x, schema = self.rows.numeric, self.rows.schema
        gaps = self._gaps(column)
        alike, groupings = gaps / np.median(gaps[group]) > 0.5, self.groupings
        ordinary = np.abs(gaps) < remote * np.abs(gaps[group]).min() / GAP
        if is_dense(x) and len(marks := np.flatnonzero(schema.indicator)):
            marks = marks[(x[group][:, marks] != schema.centre[marks]).sum(axis=0) >= _FEWEST]
            groupings = [
                *groupings,
                *((x[:, j] != schema.centre[j]).astype(np.intp) for j in marks),
            ]
        for levels in groupings:
            counts = np.bincount(levels)
            filled = (2 * np.bincount(levels, alike) > counts) & (counts >= _FEWEST)
            filled &= np.bincount(levels, ordinary) < _FEWEST
            if filled[levels[group]].mean() > _EXTREME:
                return True
        return False

    def _gaps(self, column: int) -> np.ndarray:
        x = self.rows.numeric
        values = x[:, column] if is_dense(x) else x[:, [column]].toarray()[:, 0]
        return values - self.rows.schema.centre[column]

    def is_predicted(self, column: int, group: np.ndarray) -> bool:
        """Whether the rest of these rows predicts extreme values, by Fisher's combined test.

        They come nearest first. The nearer half must not vouch for the farther, which may be
        another kind of row.
        """
        from scipy.special import gammaincc

        if self._regression is None:
            return False
        design, ordinary, precision = self._regression
        centre = self.rows.schema.centre[column]
        slopes = -np.sign(self.rows.numeric[group[0], column] - centre) * precision[column]
        slopes[column] = 0.0
        slopes = slopes.astype(np.float32)
        usual, group = np.sort(ordinary @ slopes), group[:: -(-len(group) // 100)]
        beyond = 1 - np.searchsorted(usual, design[group] @ slopes) / (len(usual) + 1)
        surprise = gammaincc(len(group), -np.log(beyond).sum())
        middles = np.median(beyond), np.median(beyond[len(beyond) // 2 :])
        return bool(max(middles) < _EXTREME and surprise < _SIGNIFICANCE)

    def differs(self, column: int, group: np.ndarray) -> bool:
        """Whether the rest of these rows is unlike that of rows hit at random, by Hotelling's test.

        A code may hit any row, and a factor leaves a value on its side of the centre.
        """
        from scipy.special import gammaincc

        if self._regression is None or len(group) < _FEWEST_FOR_MEAN:
            return False
        design, ordinary, precision = self._regression
        same_side = ordinary[:, column] * self._gaps(column)[group[0]] > 0
        for others in (ordinary, ordinary[same_side]):
            gap = design[group].mean(axis=0, dtype=np.float64) - others.sum(axis=0) / max(
                len(others), 1
            )
            pulls = precision @ gap
            distance = gap @ pulls - pulls[column] ** 2 / (precision[column, column] or 1.0)
            statistic = distance * len(ordinary) / (1 / len(group) + 1 / max(len(others), 1))
            if (
                len(others) >= _FEWEST_FOR_MEAN
                and gammaincc((len(gap) - 1) / 2, statistic / 2) > _SIGNIFICANCE**2
            ):
                return False
        return True

    @cached_property
    def _regression(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """All rows on a logarithmic scale, the ordinary ones, and those rows' precision matrix.

        A suspect cell predicts nothing, or a row that is wrong throughout would vouch for itself.
        """
        rows, schema = self.rows, self.rows.schema
        ordinary = np.flatnonzero(np.bincount(self.suspects[0], None, len(rows)) == 0)[:_ROWS]
        if schema.n_numeric > min(_MAX_WIDTH, len(ordinary) / 2):
            return None
        design = np.empty((len(rows), schema.n_numeric + self.predictors.shape[1]), np.float32)
        for span in rows.spans():
            values = (rows.take(span).densified().numeric - schema.centre) / schema.spread
            design[span] = np.hstack([values, self.predictors[span]]).clip(-1e30, 1e30)
        design[self.suspects] = 0.0
        np.arcsinh(design, out=design)
        centred = design[ordinary] - design[ordinary].mean(axis=0, dtype=np.float64)
        gram, ridge = centred.T @ centred, max(1e-3, (design.shape[1] / len(ordinary)) ** 2)
        return design, design[ordinary], pseudo_inverse(gram + ridge * np.diag(np.diag(gram)))
