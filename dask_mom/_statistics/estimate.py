"""The median over blocks of a mean, a variance or a covariance, from one pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dask_mom._errors import DataError
from dask_mom._io.source import Source
from dask_mom._statistics import ladder
from dask_mom._statistics.moments import Moments
from dask_mom._statistics.survey import BUDGET, Plan, Survey, in_blocks, sample_size, survey

#: A pass that does not know K yet fills this many blocks, which merge into any lower power of two.
_STORED_BLOCKS = (32, 1024)

#: Maps a tile of shape (rows, blocks, p) to the blocks' values, of shape (blocks, entries).
BlockValues = Callable[[np.ndarray], np.ndarray]


def median_of_moments(
    source: Source, statistic: str, n_blocks: int | str, missing: str, seed: int
) -> np.ndarray:
    """The estimate, flattened; NaN for a column that has too few values."""
    width = len(source.layout.features)
    entries = width**2 if statistic == "covariance" else width
    smallest = 1 if statistic == "mean" else 2
    size = sample_size(source)
    if not isinstance(n_blocks, str):
        check_rows(source.n_rows, n_blocks, smallest)
    stored = _stored_blocks(entries) if isinstance(n_blocks, str) else int(n_blocks)
    fits_sample = source.n_rows is not None and source.n_rows <= size
    if fits_sample and isinstance(n_blocks, str):
        stored = 1  # the sample will hold every row
    found = survey(source, Plan(statistic, stored, size, seed), missing)
    check_rows(found.n_rows, 1 if isinstance(n_blocks, str) else n_blocks, smallest)

    values = partial(_values, statistic)
    if not isinstance(n_blocks, str):
        return _table_rungs(found, statistic, n_blocks, n_blocks)[0].median
    usual = usual_blocks(found.n_rows, smallest)
    large = _table_rungs(found, statistic, usual, 1 if n_blocks == "lepski" else usual)
    small = sample_rungs(found.sample, values, smallest, large[0].size, entries)
    return ladder.lepski(small + large)


def check_rows(n_rows: int | None, n_blocks: int, smallest: int) -> None:
    if n_rows is not None and n_rows < n_blocks * smallest:
        raise DataError(
            f"{n_blocks} block(s) need at least {n_blocks * smallest} rows, and there are {n_rows}"
        )


def usual_blocks(n_rows: int, smallest: int) -> int:
    """About the square root of the rows: skew then biases the median by O(1 / sqrt(rows)), which
    is the order of the mean's own standard error. It is odd, so that one block is the median."""
    return max(1, min(math.isqrt(n_rows) | 1, n_rows // smallest))


def sample_rungs(
    sample: np.ndarray, values: BlockValues, smallest: int, below: float, entries: int
) -> list[ladder.Rung]:
    """Rungs for the block sizes `smallest`, twice that, and so on, short of `below`."""
    rungs, size = [], smallest
    most = max(4 * ladder.MIN_BLOCKS, BUDGET // entries)
    while size < below and len(sample) // size >= ladder.MIN_BLOCKS:
        n_blocks = min(len(sample) // size, most)
        rungs.append(ladder.rung(size, values(in_blocks(sample[: n_blocks * size], n_blocks))))
        size *= 2
    return rungs


def _values(statistic: str, tile: np.ndarray) -> np.ndarray:
    return Moments.of(tile, statistic).values()


def _stored_blocks(entries: int) -> int:
    return 2 ** int(math.log2(np.clip(BUDGET // entries, *_STORED_BLOCKS)))


def _table_rungs(found: Survey, statistic: str, most: int, fewest: int) -> list[ladder.Rung]:
    """Rungs over all the rows, from at most `most` blocks down to about `fewest`, by halves."""
    moments = found.moments
    rungs: list[ladder.Rung] = []
    assert moments is not None
    while not rungs or most >= fewest:
        if found.complete:  # equal blocks, however small the chunks were
            moments = Moments.of(in_blocks(found.sample, most), statistic)
        while len(moments.count) > most:
            moments = moments.halved()
        rungs.append(ladder.rung(found.n_rows / len(moments.count), moments.values()))
        most = len(moments.count) // 2
    return rungs
