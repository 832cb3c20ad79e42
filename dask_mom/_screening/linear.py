"""What the judges of the regressor and of the classifier have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._schema.chunk import Chunk
from dask_mom._schema.fences import FAR
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._screening import judge
from dask_mom._screening.errors import Errors
from dask_mom._screening.judge import Verdicts
from dask_mom._screening.limits import Limits, Measures
from dask_mom._screening.profile import Profile


class Misfit(NamedTuple):
    """What the target says about each row."""

    residual: np.ndarray
    score: np.ndarray
    unusual: np.ndarray  # True where a light-tailed rule would have flagged the row
    oddness: np.ndarray  # above 1 where a feature is an error even if the target fits


@dataclass(frozen=True)
class LinearJudge:
    schema: Schema
    theta: np.ndarray
    limits: Limits
    threshold: float
    profile: Profile
    errors: Errors  # for a summary without data

    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        rows = encode(chunk, self.schema)
        with np.errstate(all="ignore"):  # a value near 1e308 overflows, and scores infinity
            measures = self.limits.measure(rows, self.theta)
            if chunk.target is None:
                return self._assess_features(rows, measures, threshold)
            return self._assess_rows(chunk, rows, measures, threshold)

    def misfit(self, rows: Rows, measures: Measures) -> Misfit:
        raise NotImplementedError

    def explains(self, rows: Rows, columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Whether each row's value in its entry of `columns` is what makes its target misfit."""
        raise NotImplementedError

    def gaps(self, rows: Rows, columns: np.ndarray) -> np.ndarray:
        """Each row's distance from the centre, in its entry of `columns`."""
        values = np.asarray(rows.numeric[np.arange(len(rows)), columns]).ravel()
        return values - self.limits.centre[columns]

    def _assess_features(self, rows: Rows, measures: Measures, threshold: float) -> Verdicts:
        score = measures.reach * self.threshold
        reason = np.where(measures.leverage > FAR, np.int8(judge.GOOD_LEVERAGE), np.int8(judge.OK))
        column = np.full(len(rows), judge.NO_COLUMN, dtype=np.int32)
        flagged = np.flatnonzero(score > threshold)
        reason[flagged] = judge.FEATURE
        column[flagged] = self.limits.fences.worst(rows.numeric[flagged])[1]
        return Verdicts(score, reason, column, np.full(len(rows), np.nan), measures.leverage)

    def _assess_rows(
        self, chunk: Chunk, rows: Rows, measures: Measures, threshold: float
    ) -> Verdicts:
        misfit = self.misfit(rows, measures)
        own = np.where(np.isnan(misfit.score), np.inf, misfit.score)
        score = np.maximum(own, np.where(misfit.oddness > 1, misfit.oddness * self.threshold, 0.0))
        reason = np.where(measures.leverage > FAR, np.int8(judge.GOOD_LEVERAGE), np.int8(judge.OK))
        reason[misfit.unusual] = judge.HEAVY_TAIL
        column = np.full(len(rows), judge.NO_COLUMN, dtype=np.int32)
        flagged = np.flatnonzero(score > threshold)
        if len(flagged):
            reason[flagged], column[flagged] = self._blame(
                rows.take(flagged),
                measures.leverage[flagged],
                misfit.residual[flagged],
                own[flagged] > threshold,
            )
            self._blame_new_levels(chunk, reason, column)
        return Verdicts(score, reason, column, misfit.residual, measures.leverage)

    def _blame(
        self, rows: Rows, leverage: np.ndarray, residual: np.ndarray, misfits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A feature if it is past its limit, or is far and explains the misfit; else the target."""
        target = len(self.schema.layout.features)
        column = np.full(len(rows), target)
        far = np.flatnonzero(leverage > FAR)
        if len(far):
            if len(far) < len(rows):
                rows, residual = rows.take(far), residual[far]
            reach, oddest = self.limits.fences.worst(rows.numeric)
            column[far] = oddest
            unclear = np.flatnonzero((reach <= 1) & ~self.explains(rows, oddest, residual))
            if len(unclear):
                rows = rows.take(unclear)
                farthest = self.limits.deviations.worst(rows.numeric)[1]
                explained = self.explains(rows, farthest, residual[unclear])
                column[far[unclear]] = np.where(explained, farthest, target)
        on_feature = np.where(misfits, judge.BAD_LEVERAGE, judge.FEATURE)
        return np.where(column == target, judge.TARGET, on_feature), column

    def _blame_new_levels(self, chunk: Chunk, reason: np.ndarray, column: np.ndarray) -> None:
        """A level that the fit never saw is a likelier cause of a misfit than the target."""
        for feature, new in enumerate(judge.new_levels(chunk, self.schema)):
            if new.any():
                blamed = new[chunk.coded[feature].codes] & (reason == judge.TARGET)
                reason[blamed], column[blamed] = judge.FEATURE, self.schema.n_numeric + feature
