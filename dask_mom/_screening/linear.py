"""A linear model's verdicts: the judge's, with the model's residuals and weights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_mom._families import Family
from dask_mom._fit.reference import Reference, is_possible
from dask_mom._fit.weighting import Weighting
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.tails import LEVERAGE
from dask_mom._judge.verdicts import score_rows
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._schema.rows import Rows, encode
from dask_mom._schema.schema import Schema
from dask_mom._screening import judge as codes
from dask_mom._screening.judge import Verdicts, explained


@dataclass(frozen=True)
class LinearJudge:
    reference: Reference
    family: Family
    theta: np.ndarray  # the fit, whose residuals are shown
    weighting: Weighting | None  # None where the fit did not weigh rows

    @property
    def judge(self) -> Judge:
        return self.reference.judge

    @property
    def schema(self) -> Schema:
        return self.reference.schema.raw

    @property
    def threshold(self) -> float:
        return self.judge.threshold

    @np.errstate(all="ignore")  # a value near 1e308 overflows, and scores infinity
    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        schema, judge = self.reference.schema, self.judge
        is_linear = schema.design is None and self.theta.ndim == 1 and is_dense(chunk.numeric)
        is_linear &= schema.fit_intercept and not (self.weighting and self.weighting.bulk)
        # Mending copies the chunk, so a plain line mends only its rows that need it.
        rows = encode(chunk, self._as_read if is_linear else schema)
        cells = Cells.of(rows, judge.schema, chunk.coded)
        swept = judge.sweep(cells, (rows, self.theta), judge.schema.spread)
        scores, possible = score_rows(judge, cells, swept), is_possible(self.family, rows)
        column, cause, expected = explained(judge, cells, scores, threshold)
        score, misfit = scores.score, scores.examined.misfit
        eta, leverage = swept.eta, swept.reach
        if is_linear and schema.stand_ins is not None:
            for _, own in schema.stand_ins.places(rows.numeric):
                eta[own] = rows.take(own).mended(schema).predict(self.theta)
        reason = np.where(leverage > LEVERAGE, np.int8(codes.GOOD_LEVERAGE), np.int8(codes.OK))
        residual, weight = np.full(len(rows), np.nan), 1.0 * (score <= self.threshold)
        if chunk.target is not None:
            reason[judge.is_unusual(misfit)] = codes.HEAVY_TAIL
            weight = 1.0 * judge.keeps(scores.examined)
            residual = self.family.residual(rows.target, eta)
            if self.weighting is not None and self.weighting.bulk:
                weight = self.weighting.weights(rows, self.theta)
            elif self.weighting is not None:
                own = self.weighting.family.weight(rows.target, eta)
                weight *= np.fmax(own, np.finfo(float).tiny)
        if not possible.all():
            unnamed = ~possible & np.isin(cause, (codes.NO_CAUSE, codes.FAR))
            score[~possible], weight[~possible] = np.inf, 0.0
            unnamed &= threshold < np.inf
            column[unnamed], expected[unnamed] = _impossible(rows)[unnamed], np.nan
            cause[unnamed] = codes.FAR
        flagged = np.flatnonzero(score > threshold)
        on_target = column[flagged] == len(self.schema.layout.features)
        misfits = (misfit[flagged] > threshold) & (column[flagged] < self.schema.n_numeric)
        reason[flagged] = np.select(
            [on_target, misfits], [codes.TARGET, codes.BAD_LEVERAGE], codes.FEATURE
        )
        if chunk.target is not None and self.schema.classes is None:
            undone = np.isin(cause[flagged], (codes.FACTOR, codes.SIGN, codes.SWAP))
            own = flagged[on_target & ~undone]
            expected[own] = self.family.mean(eta[own])
        return Verdicts(score, reason, column, residual, leverage, weight, expected, cause)

    @cached_property
    def _as_read(self) -> Schema:
        return replace(self.reference.schema, stand_ins=None)


def _impossible(rows: Rows) -> np.ndarray:
    """The column to blame in a row that the model cannot take."""
    column = np.full(len(rows), len(rows.schema.raw.layout.features), dtype=np.int32)
    if rows.schema.design is not None and rows.undefined is not None:
        for factor in np.unique(rows.undefined[rows.undefined >= 0]):
            column[rows.undefined == factor] = rows.schema.design.culprit(factor)[1]
    return column
