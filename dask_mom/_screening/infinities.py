"""An infinity is a wrong cell under any model. So is a word among numbers, which is read as one."""

from __future__ import annotations

import numpy as np

from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import FAR, FEATURE, TARGET, Verdicts

_SCORE = 1e9  # past any threshold, and yet a number that JSON and a plot can hold


def with_infinities(chunk: Chunk, verdicts: Verdicts) -> Verdicts:
    """`verdicts`, in which such cells counted as gaps, with their rows as outliers."""
    x, target = chunk.numeric, chunk.target
    if not is_dense(x):
        entries = np.flatnonzero(np.isinf(x.data))
        rows = np.searchsorted(x.indptr, entries, side="right") - 1
        verdicts = _blaming(verdicts, rows, x.indices[entries], FEATURE)
    elif not chunk.is_finite:
        rows, columns = np.nonzero(np.isinf(x))
        verdicts = _blaming(verdicts, rows, columns, FEATURE)
    if isinstance(target, np.ndarray):
        rows = np.flatnonzero(np.isinf(target))
        verdicts = _blaming(verdicts, rows, x.shape[1] + len(chunk.coded), TARGET)
    return verdicts


def _blaming(
    verdicts: Verdicts, rows: np.ndarray, columns: np.ndarray | int, reason: int
) -> Verdicts:
    if len(rows):
        verdicts = Verdicts(*map(np.array, verdicts))
        verdicts.score[rows], verdicts.weight[rows], verdicts.expected[rows] = _SCORE, 0, np.nan
        verdicts.reason[rows], verdicts.column[rows], verdicts.cause[rows] = reason, columns, FAR
    return verdicts
