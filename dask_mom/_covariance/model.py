"""The detector's model, and the score that it gives a chunk's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dask_mom._covariance.blame import blame
from dask_mom._covariance.groups import Group
from dask_mom._covariance.measures import THRESHOLD, Gauge
from dask_mom._covariance.tails import Tails
from dask_mom._schema.chunk import Chunk, Matrix, is_dense
from dask_mom._schema.schema import Schema

#: A tile and its temporaries stay in the processor's cache.
_TILE_VALUES = 2**16


class Scores(NamedTuple):
    score: np.ndarray  # in robust standard deviations; NaN for a row with no cell to judge
    column: np.ndarray  # most to blame; counts the numeric features, then the coded ones
    distance: np.ndarray  # Mahalanobis, on the normal scale
    expected: np.ndarray  # for a blamed number, given the rest of its row; else NaN


@dataclass(frozen=True)
class Scatter:
    schema: Schema
    tails: Tails  # from each scored numeric column to a normal scale
    gauge: Gauge | None  # None without such a column
    #: Per coded feature, the score of each of the schema's levels, then that of a new one. It is
    #: empty for a feature that is not scored.
    rarity: tuple[np.ndarray, ...]
    scored: np.ndarray | None = None  # the numeric features that are scored; None for all
    positive: np.ndarray | None = None  # for each of them, whether no value below 0 is expected
    groups: tuple[Group, ...] = ()  # whose rows are far from the bulk, but no outliers

    def score(self, chunk: Chunk, blame_above: float = np.inf) -> Scores:
        """Score rows by the cells that they have. Only those above `blame_above` get a column."""
        n, p = chunk.numeric.shape
        found = Scores(np.full(n, np.nan), np.zeros(n, np.int32), np.zeros(n), np.full(n, np.nan))
        if self.gauge is not None:
            self._score_numbers(self.gauge, chunk.numeric, blame_above, found)
        for number, column in enumerate(chunk.coded):
            if len(self.rarity[number]):
                places = {level: i for i, level in enumerate(self.schema.levels[number])}
                rarity = self.rarity[number][column.recode(places, -1)]
                worse = (column.codes >= 0) & ~(rarity <= found.score)
                found.score[worse], found.column[worse] = rarity[worse], p + number
                found.expected[worse] = np.nan
        return found

    def _score_numbers(self, gauge: Gauge, x: Matrix, blame_above: float, found: Scores) -> None:
        n, p = x.shape
        scored = np.arange(p) if self.scored is None else self.scored
        step = max(16, _TILE_VALUES // p)

        def normal(rows: Any) -> np.ndarray:
            return self.tails.normal(dense(x[rows] if len(scored) == p else x[rows][:, scored]))

        def above(limit: float) -> list[np.ndarray]:
            rows = np.flatnonzero(found.score > limit)
            return [rows[start : start + step] for start in range(0, len(rows), step)]

        if not n:
            return
        sizes = np.hstack([gauge.sizes(normal(slice(at, at + step))) for at in range(0, n, step)])
        measures = gauge.measures(sizes)
        found.score[:] = np.where(sizes[-1] > 0, gauge.score(measures), np.nan)
        found.distance[:] = measures.distance
        for rows in above(THRESHOLD) if self.groups else ():
            z = normal(rows)
            found.score[rows] = np.min([found.score[rows], *(g.score(z) for g in self.groups)], 0)
        for rows in above(blame_above):
            columns, centres = blame(gauge, normal(rows))
            expected = self.tails.original(centres, columns)
            if self.positive is not None:
                expected[self.positive[columns] & (expected < 0)] = 0.0
            found.column[rows], found.expected[rows] = scored[columns], expected


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if is_dense(matrix) else matrix.toarray()
