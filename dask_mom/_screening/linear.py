"""A linear model's verdicts: the judge's, with a reason and a column to blame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.weighting import Weighting
from dask_mom._judge.cells import FAR
from dask_mom._judge.judge import Judge
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._screening import judge as codes
from dask_mom._screening.judge import Verdicts
from dask_mom._screening.profile import Profile


@dataclass(frozen=True)
class LinearJudge:
    judge: Judge
    family: Family
    theta: np.ndarray  # the fit, whose residuals are shown
    weighting: Weighting | None  # None where the fit did not weigh rows
    profile: Profile

    @property
    def schema(self) -> Schema:
        return self.judge.schema.raw

    @property
    def threshold(self) -> float:
        return self.judge.threshold

    @np.errstate(all="ignore")  # a value near 1e308 overflows, and scores infinity
    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        rows, cells = encode(chunk, self.judge.schema), self.judge.cells
        found, leverage = self.judge.scores(rows), cells.reach(rows.raw.numeric, cells.spread)
        reason = np.where(leverage > FAR, np.int8(codes.GOOD_LEVERAGE), np.int8(codes.OK))
        column = np.full(len(rows), codes.NO_COLUMN, dtype=np.int32)
        residual, weight = np.full(len(rows), np.nan), 1.0 * (found.score <= self.threshold)
        flagged = np.flatnonzero(found.score > threshold)
        far = rows.take(flagged)
        if chunk.target is None:
            reason[flagged], column[flagged] = (
                codes.FEATURE,
                cells.worst(far.raw.numeric, cells.limit)[1],
            )
            _blame_undefined(rows, reason, column)
            return Verdicts(found.score, reason, column, residual, leverage, weight)
        reason[self.judge.target.is_unusual(found.target)] = codes.HEAVY_TAIL
        if len(flagged):
            column[flagged] = self._blame(far, found.eta[flagged], leverage[flagged])
            on_feature = np.where(
                found.target[flagged] > threshold, codes.BAD_LEVERAGE, codes.FEATURE
            )
            on_target = column[flagged] == len(self.schema.layout.features)
            reason[flagged] = np.where(on_target, codes.TARGET, on_feature)
            self._blame_new_levels(chunk, reason, column)
            _blame_undefined(rows, reason, column)
        eta = found.eta if self.theta is self.judge.theta else rows.predict(self.theta)
        if self.weighting is not None and self.weighting.bulk:
            weight = self.weighting.weights(rows, self.theta)
        elif self.weighting is not None:
            weight *= np.fmax(self.weighting.family.weight(rows.target, eta), np.finfo(float).tiny)
        residual = self.family.residual(rows.target, eta)
        return Verdicts(found.score, reason, column, residual, leverage, weight)

    def _blame(self, rows: Rows, eta: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """A feature if it is suspect, or is far and explains the misfit; else the target."""
        judge, cells = self.judge, self.judge.cells
        column = np.full(len(rows), len(self.schema.layout.features))
        if not self.schema.n_numeric:
            return column
        farthest = cells.worst(rows.raw.numeric, cells.spread)[1]
        reach, oddest = cells.worst(rows.raw.numeric, cells.edge)
        for candidate in (farthest, oddest):
            explained = judge.target.explains(rows, eta, judge.effects(rows, candidate))
            column = np.where(explained & (leverage > FAR), candidate, column)
        return np.where(reach > 1, oddest, column)

    def _blame_new_levels(self, chunk: Chunk, reason: np.ndarray, column: np.ndarray) -> None:
        """A level that the fit never saw is a likelier cause of a misfit than the target."""
        for feature, new in enumerate(codes.new_levels(chunk, self.schema)):
            if new.any():
                blamed = np.append(new, False)[chunk.coded[feature].codes] & (
                    reason == codes.TARGET
                )
                reason[blamed], column[blamed] = codes.FEATURE, self.schema.n_numeric + feature


def _blame_undefined(rows: Rows, reason: np.ndarray, column: np.ndarray) -> None:
    if rows.schema.design is not None and rows.undefined is not None:
        for factor in np.unique(rows.undefined[rows.undefined >= 0]):
            own = (rows.undefined == factor) & (reason >= codes.TARGET)
            reason[own], column[own] = codes.FEATURE, rows.schema.design.culprit(factor)[1]
