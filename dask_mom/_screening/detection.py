"""The judge of a model that has no target."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_mom._design.learn import admitting_gaps
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._judge.verdicts import score_rows
from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import encode
from dask_mom._schema.schema import Schema
from dask_mom._screening.judge import FEATURE, MISSING, OK, Verdicts, explained
from dask_mom._screening.screener import Screener


@dataclass(frozen=True)
class Detection:
    judge: Judge
    threshold: float

    @property
    def schema(self) -> Schema:
        return self.judge.schema

    def cells(self, chunk: Chunk) -> Cells:
        return Cells.of(encode(chunk, self._with_gaps), self.schema, chunk.coded)

    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        cells = self.cells(chunk)
        scores = score_rows(self.judge, cells)
        column, cause, expected = explained(self.judge, cells, scores, threshold)
        empty = _has_no_cell(self.judge, cells)
        score, distance = (np.where(empty, np.nan, own) for own in (scores.score, scores.distance))
        reason = np.select([score > threshold, empty], [FEATURE, MISSING], OK).astype(np.int8)
        residual, weight = np.full(len(score), np.nan), 1.0 * (score <= self.threshold)
        return Verdicts(score, reason, column, residual, distance, weight, expected, cause)

    @cached_property
    def _with_gaps(self) -> Schema:
        return admitting_gaps(self.schema)


def _has_no_cell(judge: Judge, cells: Cells) -> np.ndarray:
    """The rows in which every column that is judged has a gap."""
    numbers = np.flatnonzero(np.isfinite(judge.box[:, : cells.target]).any(axis=0)).tolist()
    if not set(numbers) <= set(cells.blank):
        return np.zeros(len(cells), dtype=bool)
    read = zip(cells.labels, judge.schema.levels, strict=True)
    gaps = [column.codes < 0 for column, levels in read if levels != ("",)]
    return np.logical_and.reduce(
        [np.ones(len(cells), bool), *gaps, *(cells.blank[j] for j in numbers)]
    )


def normality(screener: Screener, offset: float, chunk: Chunk) -> np.ndarray:
    """Minus the score, less `offset`; NaN for a row that is not judged."""
    return -screener.verdicts(chunk).score - offset


def labels(screener: Screener, offset: float, chunk: Chunk) -> np.ndarray:
    """-1 for an outlier, 1 for any other row, and NaN for one that is not judged."""
    margin = normality(screener, offset, chunk)
    return np.where(margin == 0, 1.0, np.sign(margin))
