"""The judge of a model that has no target."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._covariance.model import Scatter
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.schema import Schema
from dask_mom._screening.judge import FEATURE, MISSING, NO_COLUMN, OK, Verdicts
from dask_mom._screening.profile import Profile
from dask_mom._screening.screener import Screener


@dataclass(frozen=True)
class ScatterJudge:
    scatter: Scatter
    profile: Profile
    threshold: float

    @property
    def schema(self) -> Schema:
        return self.scatter.schema

    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        score, column, distance, expected = self.scatter.score(chunk, threshold)
        flagged, unjudged = score > threshold, np.isnan(score)
        return Verdicts(
            score,
            np.select([flagged, unjudged], [FEATURE, MISSING], OK).astype(np.int8),
            np.where(flagged, column, NO_COLUMN).astype(np.int32),
            np.full(len(score), np.nan),
            np.where(unjudged, np.nan, distance),
            1.0 * (score <= self.threshold),
            expected,
        )


def normality(screener: Screener, offset: float, chunk: Chunk) -> np.ndarray:
    """Minus the score, less `offset`; NaN for a row that is not judged."""
    return -screener.verdicts(chunk).score - offset


def labels(screener: Screener, offset: float, chunk: Chunk) -> np.ndarray:
    """-1 for an outlier, 1 for any other row, and NaN for one that is not judged."""
    margin = normality(screener, offset, chunk)
    return np.where(margin == 0, 1.0, np.sign(margin))
