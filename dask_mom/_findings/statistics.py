"""A few numbers for each file, gathered as a reduction over a table's chunks."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_mom._findings.duplicates import Repeats, hash_chunk
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, Coded, Label, Layout, is_dense
from dask_mom._schema.draw import concatenate

#: Numeric features past this many get no statistics, so that a model file stays small.
MAX_NUMERIC = 512
#: With fewer values than this, a file says nothing of a column's mode, centre or spread.
MIN_VALUES = 5
#: Rows sampled from a file. They give a share to 2 points, and a centre to 6% of a deviation.
_ROWS = 512
_NAMED_LEVELS = 8
_TAIL = 0.05  # of a file's values lie below its `low`, and as many above its `high`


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


@dataclass(frozen=True)
class FileStatistics:
    source: str
    rank: int  # a pseudo-random number that decides which files a long history keeps
    n_rows: int
    duplicates: float  # NaN where the rows were not hashed
    n_copies: int
    checksum: int
    nulls: np.ndarray  # each column's share
    columns: ColumnStatistics
    residual: ColumnStatistics  # of one column
    modes: dict[str, Label]  # each text column's commonest label
    #: Per text column: in a history its sampled labels; else its commonest unfamiliar ones.
    labels: dict[str, Counter[Label]]
    unfamiliar: Counter[str]  # per text column, the rows whose label is not familiar


@dataclass(frozen=True)
class OpenFile:
    """What is known of a file that may go on in the next chunk."""

    source: str
    rank: int
    n_rows: int
    gaps: np.ndarray
    repeats: Repeats | None
    rows: Chunk  # those with the smallest random keys
    keys: np.ndarray
    residuals: np.ndarray
    labels: dict[str, Counter[Label]]
    unfamiliar: Counter[str]

    def merge(self, other: OpenFile) -> OpenFile:
        keys = np.r_[self.keys, other.keys]
        kept = _smallest(keys)
        labels = {name: counts + other.labels[name] for name, counts in self.labels.items()}
        return OpenFile(
            self.source,
            self.rank,
            self.n_rows + other.n_rows,
            self.gaps + other.gaps,
            self.repeats and other.repeats and self.repeats.merge(other.repeats),
            concatenate([self.rows, other.rows]).take(kept),
            keys[kept],
            np.r_[self.residuals, other.residuals][kept],
            {name: _commonest(counts) for name, counts in labels.items()},
            self.unfamiliar + other.unfamiliar,
        )


Files = list[OpenFile | FileStatistics]


@dataclass(frozen=True)
class FileObserver:
    """The reduction. Only the first and the last file of a run of chunks hold any rows."""

    layout: Layout
    whole: str | None = None  # the name of an input whose chunks are all one file
    max_files: int | None = None
    exact: bool = True  # False takes the nulls from the sample, and does without duplicates
    familiar: Mapping[str, frozenset[Label]] | None = None  # None while they are being learned
    residuals: Callable[[Chunk], np.ndarray] | None = field(default=None, compare=False)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The numeric features, the coded ones, then the target, whether or not there is one."""
        target = self.layout.target or "y"
        while target in self.layout.features:
            target += "_"
        return (*self.layout.numeric[:MAX_NUMERIC], *self.layout.coded, target)

    def visit(self, chunk: Chunk, place: tuple[int, int]) -> Files:
        if not len(chunk):
            return []
        kept, keys = _draw(len(chunk), np.random.default_rng(place))
        rows = replace(chunk, weights=None, index=None, ids=None).take(kept)
        residuals = np.full(len(rows), np.nan) if self.residuals is None else self.residuals(rows)
        width = min(chunk.numeric.shape[1], MAX_NUMERIC)
        if is_dense(chunk.numeric) and not self.exact:
            repeats, numeric = None, rows.numeric[:, :width]
            gaps = len(chunk) * np.mean(~np.isfinite(numeric), axis=0)
        elif is_dense(chunk.numeric):
            hashes, gaps = hash_chunk(chunk)
            repeats, numeric = Repeats.of(hashes), rows.numeric[:, :width]
        else:
            repeats, gaps = None, np.full(width, np.nan)
            numeric = np.full((len(rows), width), np.nan, dtype=np.float32)
        others = [_count_gaps(column) for column in (*chunk.coded, chunk.target)]
        file = OpenFile(
            self.whole or chunk.source,
            zlib.crc32(str(place).encode()),
            len(chunk),
            np.r_[gaps[:width], others],
            repeats,
            concatenate([replace(rows, numeric=numeric)]),  # which drops the unused labels
            keys,
            residuals,
            *self._unfamiliar(chunk),
        )
        return [file]

    def combine(self, left: Files, right: Files) -> Files:
        if left and right and left[-1].source == right[0].source:
            assert isinstance(left[-1], OpenFile)
            assert isinstance(right[0], OpenFile)
            left, right = [*left[:-1], left[-1].merge(right[0])], right[1:]
        files = left + right
        return files if len(files) < 3 else [files[0], *self.finish(files[1:-1]), files[-1]]

    def finish(self, files: Files | None) -> list[FileStatistics]:
        """The statistics of whole files, in order."""
        files = files or []
        if self.max_files is not None and len(files) > self.max_files:
            chosen = np.argsort([file.rank for file in files], kind="stable")[: self.max_files]
            files = [files[i] for i in np.sort(chosen)]
        return [self._close(file) if isinstance(file, OpenFile) else file for file in files]

    def _texts(self, chunk: Chunk) -> dict[str, Coded]:
        columns = (*chunk.coded, chunk.target)
        pairs = zip(self.columns[-len(columns) :], columns, strict=True)
        return {name: column for name, column in pairs if isinstance(column, Coded)}

    def _unfamiliar(self, chunk: Chunk) -> tuple[dict[str, Counter[Label]], Counter[str]]:
        found = {}
        for name, column in self._texts(chunk).items():
            if self.familiar and (known := self.familiar.get(name)) is not None:
                counts = _count_labels(column)
                found[name] = Counter({k: n for k, n in counts.items() if k not in known})
        totals = Counter({name: counts.total() for name, counts in found.items()})
        return {name: _commonest(counts) for name, counts in found.items()}, totals

    def _close(self, file: OpenFile) -> FileStatistics:
        rows = file.rows
        others = [_as_numbers(column, len(rows)) for column in (*rows.coded, rows.target)]
        columns = describe(np.vstack([rows.numeric.T, *others]))
        sampled = {name: _count_labels(column) for name, column in self._texts(rows).items()}
        is_text = np.isin(self.columns, list(sampled))
        for values in (columns.mode, *columns[3:]):
            values[is_text] = np.nan
        return FileStatistics(
            file.source,
            file.rank,
            file.n_rows,
            file.repeats.share if file.repeats else np.nan,
            file.repeats.n_copies if file.repeats else 1,
            file.repeats.checksum if file.repeats else 0,
            file.gaps / file.n_rows,
            columns,
            describe(file.residuals[None]),
            {name: counts.most_common(1)[0][0] for name, counts in sampled.items() if counts},
            sampled if self.familiar is None else file.labels,
            file.unfamiliar,
        )


def whole_name(source: Source) -> str | None:
    """The name of an input that counts as one file, however it is cut up; None for any other."""
    if source.in_memory or source.kind == "zarr":
        return "the table"
    if source.kind == "table" and len(source.file_names) <= 1:
        return next(iter(source.file_names), "the table")
    return None


def describe(lines: np.ndarray) -> ColumnStatistics:
    """The statistics of each line's finite values."""
    ordered = np.sort(np.where(np.isfinite(lines), lines, np.nan).astype(np.float64), axis=1)
    count, every = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(lines))
    places = np.arange(ordered.shape[1])
    starts = np.where(ordered != np.roll(ordered, 1, axis=1), places, 0)
    runs = places + 1 - np.maximum.accumulate(starts, axis=1)
    shares = [_TAIL, 0.1, 0.5, 0.9, 1 - _TAIL]
    at = np.rint(np.multiply.outer(shares, np.maximum(count - 1, 0))).astype(np.intp)
    low, lower, centre, upper, high = ordered[every, at]
    with np.errstate(all="ignore"):
        mean = np.nansum(np.clip(ordered, low[:, None], high[:, None]), axis=1) / count
        mode = ordered[every, runs.argmax(axis=1)], runs.max(axis=1) / count
        found = np.array([*mode, centre, upper - lower, low, high, mean])
    return ColumnStatistics(count, *np.where(count >= MIN_VALUES, found, np.nan))


def stack(statistics: list[ColumnStatistics]) -> ColumnStatistics:
    return ColumnStatistics(*map(np.array, zip(*statistics, strict=True)))


def _draw(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows that would have the smallest of `n_rows` uniform keys, and those keys."""
    size = min(n_rows, _ROWS)
    spacings = rng.standard_exponential(size).cumsum()
    keys = spacings / (spacings[-1] + rng.standard_gamma(n_rows + 1 - size))
    return np.sort(rng.choice(n_rows, size, replace=False)), rng.permutation(keys)


def _smallest(keys: np.ndarray) -> np.ndarray:
    if len(keys) <= _ROWS:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, _ROWS - 1)[_ROWS - 1])


def _as_numbers(column: np.ndarray | Coded | None, n_rows: int) -> np.ndarray:
    if isinstance(column, Coded):
        return np.where(column.codes < 0, np.nan, column.codes)
    return np.full(n_rows, np.nan) if column is None else column


def _count_gaps(column: np.ndarray | Coded | None) -> float:
    if column is None:
        return np.nan
    return float(np.sum(column.codes < 0 if isinstance(column, Coded) else ~np.isfinite(column)))


def _count_labels(column: Coded) -> Counter[Label]:
    counts = np.bincount(column.codes + 1)[1:].tolist()
    return Counter({label: n for label, n in zip(column.labels, counts, strict=False) if n})


def _commonest(counts: Counter[Label]) -> Counter[Label]:
    return Counter(dict(counts.most_common(_NAMED_LEVELS)))
