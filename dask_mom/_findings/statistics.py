"""The summary of a file's columns, taken from its counts and a sample of its rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._findings.dates import date_in_numbers, date_in_text
from dask_mom._findings.flags import Flags
from dask_mom._schema.chunk import Coded, Label, Swallowed

#: Numeric features past this many get no statistics, so that a model file stays small.
MAX_NUMERIC = 512
#: With fewer values than this, a file says nothing of a column's mode, centre or spread.
MIN_VALUES = 5
#: A column of whole numbers with no more different values than this holds flags or codes.
MAX_CODES = 10
_TAIL = 0.05  # of a file's values lie below its `low`, and as many above its `high`
_ERRORS = 2.5  # of a quantile's rank, to each of its confidence limits
#: The quantiles that are taken: the tails, then the median and the two deciles with their limits.
_SHARES = np.r_[_TAIL, 1 - _TAIL, np.repeat([0.5, 0.9, 0.1], 3)][:, None]
_SIDES = _ERRORS * np.array([0, 0, 0, -1, 1, 0, -1, 1, 0, 1, -1])[:, None]


class ColumnStatistics(NamedTuple):
    """An entry per column, NaN where it does not apply; or, for many files, a row per file."""

    count: np.ndarray  # type: ignore[assignment]  # the values behind the fields that follow
    mode: np.ndarray
    mode_share: np.ndarray
    centre: np.ndarray  # the median
    spread: np.ndarray  # the interdecile range
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray  # winsorised at `low` and `high`
    #: Distribution-free confidence limits, from the order statistics. They are wide where a few
    #: rows more or less would move the statistic far, as between two modes.
    least_centre: np.ndarray
    most_centre: np.ndarray
    least_spread: np.ndarray
    most_spread: np.ndarray


@dataclass(frozen=True)
class FileStatistics:
    source: str
    rank: int  # a pseudo-random number that decides which older files a long history keeps
    n_rows: int
    duplicates: float  # NaN where the rows were not hashed
    n_copies: int
    checksum: int
    nulls: np.ndarray  # each column's share
    columns: ColumnStatistics
    residual: ColumnStatistics  # of one column
    path_date: float
    dates: dict[str, tuple[float, float]]  # per column of dates, its centre and spread in seconds
    repeats: dict[str, float]  # per column that may be a key, the share that repeats a value
    levels: dict[str, Counter[Label]]  # per column of text or codes, the sampled rows by level
    strange: dict[str, Counter[Label]]  # per text column, the commonest unfamiliar levels
    unfamiliar: Counter[str]  # per text column, the rows whose level is not familiar
    #: One, or one for each chunk of a table that counts as one file. A history, which is read
    #: before there is a judge, has none.
    flags: list[Flags]
    swallowed: tuple[Swallowed, ...]  # the first few


def describe(lines: np.ndarray) -> ColumnStatistics:
    """The statistics of each line's finite values."""
    ordered = np.sort(np.where(np.isfinite(lines), lines, np.nan).astype(np.float64), axis=1)
    count, every = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(lines))
    places = np.arange(ordered.shape[1])
    starts = np.where(ordered != np.roll(ordered, 1, axis=1), places, 0)
    runs = places + 1 - np.maximum.accumulate(starts, axis=1)

    shares = _SHARES + _SIDES * np.sqrt(_SHARES * (1 - _SHARES) / np.maximum(count, 1))
    ranks = np.rint(shares.clip(0, 1) * np.maximum(count - 1, 0)).astype(np.intp)
    (low, high), centres, upper, lower = np.split(ordered[every, ranks], [2, 5, 8])
    with np.errstate(all="ignore"):
        mean = np.nansum(np.clip(ordered, low[:, None], high[:, None]), axis=1) / count
        mode = ordered[every, runs.argmax(axis=1)], runs.max(axis=1) / count
        spreads = upper - lower
        found = np.array(
            [*mode, centres[0], spreads[0], low, high, mean, *centres[1:], *spreads[1:]]
        )
    return ColumnStatistics(count, *np.where(count >= MIN_VALUES, found, np.nan))


def stack(statistics: list[ColumnStatistics]) -> ColumnStatistics:
    return ColumnStatistics(*map(np.array, zip(*statistics, strict=True)))


def count_labels(column: Coded) -> Counter[Label]:
    counts = np.bincount(column.codes + 1)[1:].tolist()
    return Counter({label: n for label, n in zip(column.labels, counts, strict=False) if n})


def count_codes(values: np.ndarray) -> Counter[Label]:
    """Empty unless the values are a few whole numbers."""
    codes, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(codes) > MAX_CODES or (codes != np.rint(codes)).any():
        return Counter()
    return Counter(dict(zip(map(int, codes), counts.tolist(), strict=True)))


def describe_dates(
    name: str, column: np.ndarray | Coded, is_time: bool
) -> tuple[float, float] | None:
    """The median and the interdecile range in seconds; None unless most values are dates."""
    if isinstance(column, Coded):
        if np.isnan([date_in_text(label) for label in column.labels[:MIN_VALUES]]).all():
            return None
        seconds = np.array([*map(date_in_text, column.labels)])[column.codes[column.codes >= 0]]
    else:
        seconds = column[np.isfinite(column)].astype(np.float64)
        seconds = seconds if is_time else date_in_numbers(name, seconds)
    known = np.sort(seconds[~np.isnan(seconds)])
    if len(known) <= len(seconds) / 2:
        return None
    lower, centre, upper = known[np.rint(np.array([0.1, 0.5, 0.9]) * (len(known) - 1)).astype(int)]
    return float(centre), float(upper - lower)
