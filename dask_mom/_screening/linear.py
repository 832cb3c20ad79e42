"""A linear model's verdicts: the judge's, with a reason and a column to blame."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._covariance.gaps import fill_far, fill_with_deviations
from dask_mom._covariance.model import dense
from dask_mom._covariance.shape import Shape
from dask_mom._families import Family
from dask_mom._fit.weighting import Weighting
from dask_mom._judge.cells import FAR
from dask_mom._judge.judge import Judge
from dask_mom._judge.tails import GAP
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema
from dask_mom._screening import judge as codes
from dask_mom._screening.judge import Verdicts
from dask_mom._screening.profile import Profile

#: Deviations from what the rest of its row suggests. One good cell in 80 lies beyond.
_ODD = 2.5
#: They keep the scatter of the features to milliseconds of a fit, and small in a model file.
_SHAPE_ROWS, _SHAPE_COLUMNS = 2048, 64


@dataclass(frozen=True)
class LinearJudge:
    judge: Judge
    family: Family
    theta: np.ndarray  # the fit, whose residuals are shown
    weighting: Weighting | None  # None where the fit did not weigh rows
    profile: Profile
    shape: Shape | None = None  # of the standardised numeric features; it only serves the blame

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
        residual, expected = np.full((2, len(rows)), np.nan)
        weight = 1.0 * (found.score <= self.threshold)
        if chunk.target is not None:
            reason[self.judge.target.is_unusual(found.target)] = codes.HEAVY_TAIL
            eta = found.eta if self.theta is self.judge.theta else rows.predict(self.theta)
            residual = self.family.residual(rows.target, eta)
            if self.weighting is not None and self.weighting.bulk:
                weight = self.weighting.weights(rows, self.theta)
            elif self.weighting is not None:
                own = self.weighting.family.weight(rows.target, eta)
                weight *= np.fmax(own, np.finfo(float).tiny)
        if len(flagged := np.flatnonzero(found.score > threshold)):
            far = chunk.take(flagged)
            column[flagged], expected[flagged] = self._blame(far, found.eta[flagged])
            on_target = column[flagged] == len(self.schema.layout.features)
            misfits = (found.target[flagged] > threshold) & (
                column[flagged] < self.schema.n_numeric
            )
            reason[flagged] = np.select(
                [on_target, misfits], [codes.TARGET, codes.BAD_LEVERAGE], codes.FEATURE
            )
        _blame_undefined(rows, reason, column, expected)
        return Verdicts(found.score, reason, column, residual, leverage, weight, expected)

    def _blame(self, chunk: Chunk, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's column to blame, and its expected value.

        That is a number that is suspect by itself, or is odd for its row and explains the misfit.
        Failing that, it is a level that the fit never saw, or else the target.
        """
        schema, cells, rows = self.schema, self.judge.cells, encode(chunk, self.judge.schema)
        column, expected = (
            np.full(len(rows), len(schema.layout.features)),
            np.full(len(rows), np.nan),
        )
        if schema.classes is None:
            expected = self.family.mean(rows.predict(self.theta))
        for feature, levels in enumerate(schema.levels):
            blamed = chunk.coded[feature].is_new(levels)
            column[blamed], expected[blamed] = schema.n_numeric + feature, np.nan
        if not schema.n_numeric:
            return column, expected
        box = cells.limit if chunk.target is None else cells.edge
        reach, oddest = cells.worst(rows.raw.numeric, box)
        blamed = (reach > 1) | (chunk.target is None)
        candidate = oddest
        if len(rest := np.flatnonzero(~blamed)):
            candidate[rest] = self._most_telling(chunk.take(rest), rows.take(rest))
        usual, deviation, mended, slopes = self._mended(chunk, rows, eta, candidate)
        if chunk.target is not None:
            target, gap = self.judge.target, cells.gaps(rows.raw.numeric, candidate) - usual
            blamed |= (np.abs(gap) > _ODD * deviation) & target.explains(rows, eta, eta - mended)
            step = target.expected(rows, mended, slopes)
            usual += deviation * np.where(np.abs(step) < FAR, step, 0.0)  # else it is wrong too
        usual += cells.centre[candidate]
        return np.where(blamed, candidate, column), np.where(blamed, usual, expected)

    def _most_telling(self, chunk: Chunk, rows: Rows) -> np.ndarray:
        """The number whose distance from what the others suggest moves the prediction most."""
        if self.shape is None:
            return self.judge.cells.worst(rows.raw.numeric, self.schema.spread)[1]
        centred = _standardised(chunk, self.schema) - self.shape.centre
        deviation = fill_with_deviations(self.shape, centred)
        p = len(self.shape.centre)
        slopes = np.ones((p, 1)) if rows.has_terms else np.abs(self.judge.theta[:p]).reshape(p, -1)
        return np.abs(self.shape.solve(centred) * deviation**2 * slopes.max(axis=1)).argmax(axis=1)

    def _mended(
        self, chunk: Chunk, rows: Rows, eta: np.ndarray, columns: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """For each row's cell in `columns`, given its other numbers: the usual distance from the
        centre, its deviation, the reference's prediction with that value in its place, and what
        one deviation more would add to that."""
        schema, shape, (below, above) = self.schema, self.shape, self.judge.cells.edge
        spread = schema.spread[columns]
        if shape is None:
            effects = self.judge.effects(rows, columns)
            steps = self.judge.cells.gaps(rows.raw.numeric, columns) / spread
            return np.zeros(len(rows)), spread, eta - effects, (effects.T / steps).T
        z, cells = _standardised(chunk, schema), (np.arange(len(rows)), columns)
        suspect = (z < -below / schema.spread) | (z > above / schema.spread)
        suspect[cells] = True
        z[suspect] = np.nan
        # No straight line holds far out in a long tail, so such a value says nothing of the others.
        centred = z - shape.centre
        fill_far(shape, centred, suspect | (np.abs(z) > GAP * FAR))
        gaps = np.where(np.isnan(z), centred + shape.centre, z) * schema.spread
        deviation, step = shape.conditional_deviation[columns] * spread, np.zeros_like(gaps)
        step[cells] = deviation
        mended, beside = (
            encode(replace(chunk, numeric=schema.centre + x), rows.schema).predict(self.judge.theta)
            for x in (gaps, gaps + step)
        )
        return gaps[cells], deviation, mended, beside - mended


def _blame_undefined(
    rows: Rows, reason: np.ndarray, column: np.ndarray, expected: np.ndarray
) -> None:
    if rows.schema.design is not None and rows.undefined is not None:
        for factor in np.unique(rows.undefined[rows.undefined >= 0]):
            own = (rows.undefined == factor) & (reason >= codes.TARGET)
            reason[own], column[own] = codes.FEATURE, rows.schema.design.culprit(factor)[1]
            expected[own] = np.nan


def feature_shape(sample: Sample, trusted: np.ndarray) -> Shape | None:
    """How the numeric features go together in the `trusted` rows; None if they are too many."""
    schema, raw = sample.rows.schema.raw, sample.raw
    rows = np.flatnonzero(trusted[: sample.n_uniform])[:_SHAPE_ROWS]
    if raw is None or not 0 < schema.n_numeric <= min(_SHAPE_COLUMNS, len(rows) / 4):
        return None
    z = np.nan_to_num(_standardised(raw.take(rows), schema)).clip(-1e6, 1e6)
    return Shape.fit(z, np.full(schema.n_numeric, 0.01))


def _standardised(chunk: Chunk, schema: Schema) -> np.ndarray:
    return (dense(chunk.numeric) - schema.centre) / schema.spread
