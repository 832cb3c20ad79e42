"""Choosing the number of blocks, by comparing estimates along a ladder of block sizes.

Small blocks resist more outliers, and large ones are less biased by skew. Lepski's method takes
the largest blocks whose estimate agrees with that of every smaller size.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: Fewer blocks than this do not tell how much block values vary.
MIN_BLOCKS = 16
_MAD_TO_DEVIATION = 1.4826
#: A median is within one deviation of the mean; the robust deviation of skewed values is lower.
_RADIUS = 2.0
#: It is far lower until a block is about this large, so smaller blocks get a wider radius.
_SKEWED_SIZE = 8
#: Where the estimates first agree, nearly half of the blocks may be bad, and the median is an
#: extreme clean block. Blocks a quarter of that size put it back near the centre.
_SAFETY_RUNGS = 2


class Rung(NamedTuple):
    """The median and the robust deviation of the block values at one block size, per column."""

    size: float
    median: np.ndarray
    deviation: np.ndarray  # infinite where the blocks do not tell


def rung(size: float, values: np.ndarray) -> Rung:
    """`values` has shape (blocks, columns), with NaN for a block that has no value."""
    ordered = np.sort(values, axis=0)
    count = (~np.isnan(values)).sum(axis=0)
    median = _quantile(ordered, count, 0.5)
    distances = abs(ordered - median)
    # Ties, as in a column that is mostly zero, would make every other value look like an outlier.
    # Where there are many, each distinct value counts once, and the median itself not at all.
    marks = [_quantile(ordered, count, level) for level in (0.1, 0.3, 0.5, 0.7, 0.9)]
    tied = (np.diff(marks, axis=0) == 0).any(axis=0)
    repeated = np.diff(ordered, axis=0, prepend=np.nan) == 0
    distances[tied & (repeated | (distances == 0))] = np.nan
    middle = np.maximum((~np.isnan(distances)).sum(axis=0) - 1, 0) // 2
    deviation = _MAD_TO_DEVIATION * np.sort(distances, axis=0)[middle, np.arange(len(count))]
    return Rung(size, median, np.where((count >= MIN_BLOCKS) & (deviation > 0), deviation, np.inf))


def lepski(rungs: Sequence[Rung]) -> np.ndarray:
    """Per column, the estimate of Lepski's method. `rungs` go from small blocks to large."""
    medians = np.array([each.median for each in rungs])
    radii = _RADIUS * np.array([r.deviation * max(1, _SKEWED_SIZE / r.size) for r in rungs])
    low = np.fmax.accumulate(medians - radii, axis=0)
    high = np.fmin.accumulate(medians + radii, axis=0)
    refused = (medians < low) | (medians > high)
    last_agreeing = refused.argmax(axis=0) - 1
    chosen = np.where(refused.any(axis=0), np.maximum(last_agreeing - _SAFETY_RUNGS, 0), -1)
    found = medians[chosen, np.arange(medians.shape[1])]
    return np.where(np.isnan(found), medians[-1], found)


def _quantile(ordered: np.ndarray, count: np.ndarray, level: float) -> np.ndarray:
    """Of the first `count` values in each sorted column; `np.nanquantile` loops over columns."""
    place = level * np.maximum(count - 1, 0)
    columns = np.arange(ordered.shape[1])
    below = ordered[np.floor(place).astype(int), columns]
    above = ordered[np.ceil(place).astype(int), columns]
    return below / 2 + above / 2
