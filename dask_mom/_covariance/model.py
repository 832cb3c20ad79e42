"""The detector's model, and the score that it gives a chunk's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._covariance.measures import Gauge
from dask_mom._covariance.tails import Tails
from dask_mom._schema.chunk import Chunk, Matrix, is_dense
from dask_mom._schema.schema import Schema
from dask_mom._stored import stored

#: A tile and its temporaries stay in the processor's cache.
_TILE_VALUES = 2**16


class Scores(NamedTuple):
    score: np.ndarray  # in robust standard deviations
    column: np.ndarray  # most to blame; counts the numeric features, then the coded ones
    distance: np.ndarray  # Mahalanobis, on the normal scale


@stored("scatter")
@dataclass(frozen=True)
class Scatter:
    schema: Schema
    tails: Tails  # from each numeric column to a normal scale
    gauge: Gauge | None  # None without a numeric column
    #: Per coded feature, the score of each of the schema's levels, then that of a new one.
    rarity: tuple[np.ndarray, ...]

    def score(self, chunk: Chunk, blame_above: float = np.inf) -> Scores:
        """Score a chunk that has no missing value. Only rows above `blame_above` get a column."""
        n, p = chunk.numeric.shape
        found = Scores(np.full(n, -np.inf), np.zeros(n, dtype=np.int32), np.zeros(n))
        if self.gauge is not None:
            step = max(16, _TILE_VALUES // p)
            for span in (slice(start, start + step) for start in range(0, n, step)):
                z = self.tails.normal(dense(chunk.numeric[span]))
                measures = self.gauge.measure(z)
                found.score[span], found.distance[span] = (
                    self.gauge.score(measures),
                    measures.distance,
                )
                if len(far := np.flatnonzero(found.score[span] > blame_above)):
                    found.column[span][far] = self.gauge.blame(z[far])
        for number, column in enumerate(chunk.coded):
            places = {level: i for i, level in enumerate(self.schema.levels[number])}
            rarity = self.rarity[number][column.recode(places, -1)]
            found.column[rarity > found.score] = p + number
            np.maximum(found.score, rarity, out=found.score)
        return found


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if is_dense(matrix) else matrix.toarray()
