"""Gathers each file's statistics, as a reduction over a table's chunks."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dask_mom._findings.dates import date_in_path, is_named_time
from dask_mom._findings.duplicates import MIN_DISTINCT, Repeats, hash_chunk, repeats_in
from dask_mom._findings.flags import Flags, join, largest
from dask_mom._findings.receipts import Receipt
from dask_mom._findings.roles import is_named_key
from dask_mom._findings.statistics import (
    MAX_CODES,
    MAX_NUMERIC,
    FileStatistics,
    count_codes,
    count_labels,
    describe,
    describe_dates,
)
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, Coded, Label, Layout, Swallowed, is_dense
from dask_mom._schema.draw import concatenate

#: Rows sampled from a file. They give a share to 2 points, and a centre to 6% of a deviation.
_ROWS = 512
_NAMED_LEVELS, _QUOTES = 8, 4
#: The most columns of a history whose repeats are counted, before it is known which are keys.
_MAX_KEYS = 6


@dataclass(frozen=True)
class OpenFile:
    """What is known of a file that may go on in the next chunk."""

    source: str
    rank: int
    n_rows: int
    gaps: np.ndarray
    duplicates: Repeats | None
    repeats: dict[str, Repeats]
    rows: Chunk  # those with the smallest random draws
    draws: np.ndarray
    residuals: np.ndarray
    flags: list[Flags]
    swallowed: tuple[Swallowed, ...]
    strange: dict[str, Counter[Label]]
    unfamiliar: Counter[str]

    def merge(self, other: OpenFile) -> OpenFile:
        draws = np.r_[self.draws, other.draws]
        kept = _smallest(draws)
        return OpenFile(
            self.source,
            self.rank,
            self.n_rows + other.n_rows,
            self.gaps + other.gaps,
            self.duplicates and other.duplicates and self.duplicates.merge(other.duplicates),
            {n: r.merge(other.repeats[n]) for n, r in self.repeats.items() if n in other.repeats},
            concatenate([self.rows, other.rows]).take(kept),
            draws[kept],
            np.r_[self.residuals, other.residuals][kept],
            join(self.flags, other.flags),
            (self.swallowed + other.swallowed)[:_QUOTES],
            {n: largest(c + other.strange[n], _NAMED_LEVELS) for n, c in self.strange.items()},
            self.unfamiliar + other.unfamiliar,
        )


Files = list[OpenFile | FileStatistics | Receipt]


@dataclass(frozen=True)
class FileObserver:
    """The reduction. Only the first and the last file of a run of chunks hold any rows."""

    layout: Layout
    whole: str | None = None  # the name of an input whose chunks are all one file
    max_files: int | None = None  # of the others only receipts are left
    exact: bool = True  # False takes the nulls from the sample, and does without repeats
    #: The levels of each text column, and the names of the keys. None while they are being learnt.
    familiar: Mapping[str, frozenset[Label]] | None = None
    keys: tuple[str, ...] | None = None
    residuals: Callable[[Chunk], np.ndarray] | None = field(default=None, compare=False)
    flags: Callable[[Chunk], Flags] | None = field(default=None, compare=False)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The numeric features, the coded ones, then the target, whether or not there is one."""
        target = self.layout.target or "y"
        while target in self.layout.features:
            target += "_"
        return (*self.layout.numeric[:MAX_NUMERIC], *self.layout.coded, target)

    def visit(
        self, chunk: Chunk, place: tuple[int, int], judged: tuple[Flags, np.ndarray] | None = None
    ) -> Files:
        """A caller who has `judged` the rows already passes their flags and residuals."""
        if not len(chunk):
            return []
        kept, draws = _draw(len(chunk), np.random.default_rng(place))
        rows = replace(chunk, weights=None, index=None, ids=None).take(kept)
        residuals = np.full(len(rows), np.nan)
        if self.residuals is not None:
            residuals = judged[1][kept] if judged else self.residuals(rows)
        width = min(chunk.numeric.shape[1], MAX_NUMERIC)
        duplicates, repeats = None, {}
        if not is_dense(chunk.numeric):
            gaps = np.full(width, np.nan)
            rows = replace(rows, numeric=np.full((len(rows), width), np.nan, dtype=np.float32))
        elif self.exact:
            hashes, gaps = hash_chunk(chunk, self.layout)
            duplicates, repeats = Repeats.of(hashes), self._repeats(chunk, rows)
        else:
            gaps = len(chunk) * np.mean(~np.isfinite(rows.numeric[:, :width]), axis=0)
        others = [_count_gaps(column) for column in (*chunk.coded, chunk.target)]
        file = OpenFile(
            self.whole or chunk.source,
            zlib.crc32(str(place).encode()),
            len(chunk),
            np.r_[gaps[:width], others],
            duplicates,
            repeats,
            concatenate([replace(rows, numeric=rows.numeric[:, :width])]),  # drops unused labels
            draws,
            residuals,
            [judged[0] if judged else self.flags(chunk)] if self.flags else [],
            chunk.swallowed[:_QUOTES],
            *self._unfamiliar(chunk),
        )
        return [file]

    def combine(self, left: Files, right: Files) -> Files:
        if left and right and left[-1].source == right[0].source:
            assert isinstance(left[-1], OpenFile)
            assert isinstance(right[0], OpenFile)
            left, right = [*left[:-1], left[-1].merge(right[0])], right[1:]
        files = left + right
        return files if len(files) < 3 else [files[0], *self.closed(files[1:-1]), files[-1]]

    def finish(self, files: Files | None) -> list[FileStatistics]:
        """The statistics of whole files, in order."""
        return [file for file in self.closed(files) if isinstance(file, FileStatistics)]

    def closed(self, files: Files | None) -> list[FileStatistics | Receipt]:
        """Of too many files it keeps the newest for the trend, and as many others at random."""
        closed = [self._close(f) if isinstance(f, OpenFile) else f for f in files or []]
        full = {i: file for i, file in enumerate(closed) if isinstance(file, FileStatistics)}
        if self.max_files is not None and len(full) > self.max_files:
            older = sorted(full, key=lambda i: _rough_time(full[i]))[: -(self.max_files // 2)]
            for i in sorted(older, key=lambda i: full[i].rank)[(self.max_files + 1) // 2 :]:
                closed[i] = Receipt(full[i].source, full[i].checksum)
        return closed

    def _named(self, chunk: Chunk) -> dict[str, np.ndarray | Coded | None]:
        columns = (*chunk.numeric.T[:MAX_NUMERIC], *chunk.coded, chunk.target)
        return dict(zip(self.columns, columns, strict=True))

    def _repeats(self, chunk: Chunk, sample: Chunk) -> dict[str, Repeats]:
        keys = self._possible_keys(sample) if self.keys is None else self.keys
        columns = self._named(chunk) if keys else {}
        return {name: repeats_in(each) for name in keys if (each := columns[name]) is not None}

    def _possible_keys(self, sample: Chunk) -> list[str]:
        """Columns of text or whole numbers, most of whose values differ."""
        numbers = sample.numeric[:, :MAX_NUMERIC]
        whole = np.flatnonzero(~(np.floor(numbers[:16]) < numbers[:16]).any(axis=0))
        columns = {self.columns[j]: numbers[:, j] for j in whole}
        for name, column in zip(self.layout.coded, sample.coded, strict=True):
            columns[name] = _as_numbers(column, len(sample))
        shares = {}
        for name, values in columns.items():
            values = values[np.isfinite(values)]
            shares[name] = len(np.unique(values)) / len(values) if len(values) else 1.0
        keys = [name for name, share in shares.items() if share > 0.5]
        return sorted(keys, key=lambda name: (not is_named_key(name), -shares[name]))[:_MAX_KEYS]

    def _unfamiliar(self, chunk: Chunk) -> tuple[dict[str, Counter[Label]], Counter[str]]:
        columns, found = (*chunk.coded, chunk.target), {}
        for name, column in zip(self.columns[-len(columns) :], columns, strict=True):
            if isinstance(column, Coded) and self.familiar and name in self.familiar:
                counts, known = count_labels(column), self.familiar[name]
                found[name] = Counter({k: n for k, n in counts.items() if k not in known})
        totals = Counter({name: counts.total() for name, counts in found.items()})
        return {name: largest(counts, _NAMED_LEVELS) for name, counts in found.items()}, totals

    def _close(self, file: OpenFile) -> FileStatistics:
        rows, named = file.rows, self._named(file.rows)
        others = [_as_numbers(column, len(rows)) for column in (*rows.coded, rows.target)]
        columns = describe(np.vstack([rows.numeric.T, *others]))
        levels, dates = {}, {}
        for j, (name, column) in enumerate(named.items()):
            is_time, is_text = name in self.layout.timestamps, isinstance(column, Coded)
            if isinstance(column, Coded):
                levels[name] = count_labels(column)
                for values in (columns.mode, *columns[3:]):
                    values[j] = np.nan
            elif column is not None and columns.mode_share[j] >= 1 / MAX_CODES:
                levels[name] = count_codes(column)
            is_packed = is_named_time(name) or abs(columns.centre[j] - 2e7) < 1e6
            if column is not None and (is_time or is_text or is_packed):
                dates[name] = describe_dates(name, column, is_time)
        if self.familiar is not None:  # a run may have any number of files
            levels = {name: largest(counts) for name, counts in levels.items()}
        duplicates = file.duplicates
        return FileStatistics(
            file.source,
            file.rank,
            file.n_rows,
            duplicates.share if duplicates else np.nan,
            duplicates.n_copies if duplicates else 1,
            duplicates.checksum if duplicates and len(duplicates.counts) >= MIN_DISTINCT else 0,
            file.gaps / file.n_rows,
            columns,
            describe(file.residuals[None]),
            date_in_path(file.source),
            {name: found for name, found in dates.items() if found},
            {name: repeats.share for name, repeats in file.repeats.items()},
            {name: counts for name, counts in levels.items() if counts},
            file.strange,
            file.unfamiliar,
            file.flags,
            file.swallowed,
        )


def whole_name(source: Source) -> str | None:
    """The name of an input that counts as one file, however it is cut up; None for any other."""
    if source.in_memory or source.kind == "zarr":
        return "the table"
    if source.kind == "table" and len(source.file_names) <= 1:
        return next(iter(source.file_names), "the table")
    return None


def _rough_time(file: FileStatistics) -> float:
    """Before it is known which date orders the files. All undated files tie."""
    times = (file.path_date, *(centre for centre, _ in file.dates.values()), 0.0)
    return next(time for time in times if not np.isnan(time))


def _draw(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows that would have the smallest of `n_rows` uniform draws, and those draws."""
    size = min(n_rows, _ROWS)
    spacings = rng.standard_exponential(size).cumsum()
    draws = spacings / (spacings[-1] + rng.standard_gamma(n_rows + 1 - size))
    return np.sort(rng.choice(n_rows, size, replace=False)), rng.permutation(draws)


def _smallest(draws: np.ndarray) -> np.ndarray:
    if len(draws) <= _ROWS:
        return np.arange(len(draws))
    return np.flatnonzero(draws <= np.partition(draws, _ROWS - 1)[_ROWS - 1])


def _as_numbers(column: np.ndarray | Coded | None, n_rows: int) -> np.ndarray:
    if isinstance(column, Coded):
        return np.where(column.codes < 0, np.nan, column.codes)
    return np.full(n_rows, np.nan) if column is None else column


def _count_gaps(column: np.ndarray | Coded | None) -> float:
    if column is None:
        return np.nan
    return float(np.sum(column.codes < 0 if isinstance(column, Coded) else ~np.isfinite(column)))
