"""Finds two columns that have changed places in a chunk's outliers."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from dask_mom._findings.quantiles import quantiles
from dask_mom._judge.tails import LEVERAGE
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import GOOD_LEVERAGE, Verdicts
from dask_mom._screening.screener import Screener

_MIN_ROWS, _ROWS = 12, 32
_PARTNERS = 16


def find_swaps(screener: Screener, chunk: Chunk, verdicts: Verdicts) -> Counter[tuple[int, int]]:
    """The pair of numeric features, if any, with the number of outliers that it explains."""
    blamed = verdicts.column[verdicts.is_outlier]
    p = chunk.numeric.shape[1]
    if len(blamed) < _MIN_ROWS or p < 2 or not is_dense(chunk.numeric):
        return Counter()
    column = int(np.bincount(blamed + 1).argmax()) - 1
    rows = np.flatnonzero(verdicts.is_outlier & (verdicts.column == column))
    if len(rows) < _MIN_ROWS:
        return Counter()
    rows = rows[:: -(-len(rows) // _ROWS)]
    scale = screener.judge.judge.scale[np.arange(p)]
    middles = quantiles(chunk.numeric[rows].astype(np.float64), [0.5])[0]
    oddness = np.nan_to_num(np.abs(scale.scores(middles[:, None])[:, 0]))
    if np.count_nonzero(oddness > LEVERAGE) > 2:
        return Counter()
    first = column if 0 <= column < p else int(oddness.argmax())
    # How odd the first column's values would be in each other one, and that one's in the first.
    here = scale.scores(np.full((p, 1), middles[first]))[:, 0]
    mismatch = np.abs(here) + np.abs(scale[[first]].scores(middles[None])[0])
    partners = [int(j) for j in np.argsort(mismatch) if j != first][:_PARTNERS]
    trial = chunk.take(np.tile(rows, len(partners)))
    numeric = np.array(trial.numeric, order="C")
    for block, other in zip(numeric.reshape(len(partners), -1, p), partners, strict=True):
        block[:, [first, other]] = block[:, [other, first]]
    tried = replace(screener, threshold=np.inf).verdicts(replace(trial, numeric=numeric))
    # A swap that makes a far value is no cure, even if the target then fits.
    scores = np.where(tried.reason == GOOD_LEVERAGE, np.inf, tried.score).reshape(len(partners), -1)
    # Some of the rows may be outliers for another reason, and so are those that only just pass.
    cured = np.median(scores, axis=1) <= screener.threshold / 2
    if np.count_nonzero(cured) != 1:
        return Counter()
    other = partners[cured.argmax()]
    outliers = chunk.take(np.flatnonzero(verdicts.is_outlier))
    outliers.numeric[:, [first, other]] = outliers.numeric[:, [other, first]]  # on a copy
    n_rows = np.count_nonzero(~screener.verdicts(outliers).is_outlier)
    return Counter({(min(first, other), max(first, other)): int(n_rows)})
