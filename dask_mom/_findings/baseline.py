"""What the history's files were like, as a model stores it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dask_mom._engine.scanned import ScannedTable
from dask_mom._findings import roles
from dask_mom._findings.dates import LONGEST_DURATION
from dask_mom._findings.observer import FileObserver, whole_name
from dask_mom._findings.quantiles import MIN_FILES, TRIM, median, n_known, quantiles
from dask_mom._findings.receipts import MAX_RECEIPTS, name_depth, receipt_row
from dask_mom._findings.statistics import (
    MAX_NUMERIC,
    MIN_VALUES,
    ColumnStatistics,
    FileStatistics,
    describe,
    stack,
)
from dask_mom._findings.timeline import Timeline
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, Label
from dask_mom._schema.sample import Sample
from dask_mom._schema.schema import Schema

#: The most files that a baseline keeps, and the most files times columns.
_MAX_FILES, _MAX_CELLS = 256, 2**14
#: A level with fewer rows than this is not stored, as it may point to a person.
MIN_LEVEL_ROWS = 5
#: The most levels whose shares are followed: in one column, and in all.
_COLUMN_SHARES, _MAX_SHARES = 12, 96


@dataclass(frozen=True)
class Baseline:
    """A row per file, the oldest first, and an entry per column; NaN where none applies."""

    columns: tuple[str, ...]  # numeric features, coded features, then the target
    input_columns: tuple[str, ...]  # all that the history had, used or not; none for an array
    roles: dict[str, str]
    by_file: bool  # False where the blocks were chunks or partitions, whose size means nothing
    n_empty: int  # files with no rows, which have no row here
    rows: np.ndarray  # (files,)
    duplicates: np.ndarray  # (files,)
    nulls: np.ndarray  # (files, columns)
    stuck: np.ndarray  # (files, columns) the mode's share
    centre: np.ndarray  # (files, columns)
    spread: np.ndarray  # (files, columns)
    #: (2, columns) the range of ordinary values in ordinary files. For a growing measure it is that
    #: of the recent files, less their centres.
    ordinary: np.ndarray
    receipts: np.ndarray  # (m, 3) of the table's last files, kept or not, in its order
    depth: int  # the parts of a path that name a file
    places: np.ndarray  # (files,) the number of each one's receipt; negative if that is gone
    path_dates: np.ndarray  # (files,)
    dates: dict[str, np.ndarray] = field(default_factory=dict)  # (files, 2) centres and spreads
    repeats: dict[str, np.ndarray] = field(default_factory=dict)  # per key, (files,)
    #: Per text column that is no key, its familiar levels, and each file's share of the others.
    familiar: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    new_levels: dict[str, np.ndarray] = field(default_factory=dict)
    #: Per column of text or codes, its commonest levels, and their shares: (files, levels).
    common: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    shares: dict[str, np.ndarray] = field(default_factory=dict)
    residual: np.ndarray | None = None  # (files with enough sampled rows,) their mean residual
    residual_range: float = 0.0  # the width of the range of ordinary residuals

    @classmethod
    def of_no_files(cls, columns: tuple[str, ...]) -> Baseline:
        none, table = np.zeros(0), np.zeros((0, len(columns)))
        ordinary, receipts = np.full((2, len(columns)), np.nan), np.zeros((0, 3), np.int64)
        statistics = none, none, table, table, table, table, ordinary
        return cls(columns, (), {}, False, 0, *statistics, receipts, 1, none, none)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.dates, self.path_dates, self.places)

    @property
    def n_files(self) -> int:
        return len(self.rows)

    @property
    def unscored(self) -> dict[str, str]:
        return {name: role for name, role in self.roles.items() if role in roles.UNSCORED}

    @property
    def renewed(self) -> list[str]:
        """The columns in which most files bring something new."""
        return [*self.unscored, *(name for name in self.new_levels if self.new_rate(name) > 0)]

    def new_rate(self, name: str) -> float:
        """The usual share of a file's rows whose level in this column is unfamiliar."""
        return _rate(self.new_levels.get(name, np.zeros(0)))

    def is_odd(self, name: str, value: float) -> bool:
        """Whether a value could be a code: far outside the ordinary ones, or of the other sign."""
        if name not in self.columns:
            return True
        j = self.columns.index(name)
        low, high = self.ordinary[:, j]
        if self.roles.get(name) == roles.GROWING:
            low, high = self.ordinary[:, j] + median(self.centre[-MIN_FILES:, j])
        return not 2 * low - high <= value <= 2 * high - low or bool(value <= 0 < low)

    def conceal(self, schema: Schema, counts: Sequence[Counter[Label]]) -> Schema:
        """A detector's schema without rare levels, those of unscored text, or the medians of keys.

        `counts` has the rows of each level, for each coded feature.
        """
        layout, unscored = schema.layout, self.unscored
        private = np.array([unscored.get(name) in roles.PRIVATE for name in layout.numeric], bool)
        levels = [
            tuple(level for level in own if rows[level] >= MIN_LEVEL_ROWS and name not in unscored)
            for name, own, rows in zip(layout.coded, schema.levels, counts, strict=True)
        ]
        return replace(
            schema,
            centre=np.where(private, 0.0, schema.centre),
            spread=np.where(private, 1.0, schema.spread),
            levels=tuple(own or ("",) for own in levels),
        )


def history_observer(source: Source) -> FileObserver:
    """What a fit's scan must gather for `learn_baseline`."""
    layout = source.layout
    width = min(len(layout.numeric), MAX_NUMERIC) + len(layout.coded)
    max_files = int(np.clip(_MAX_CELLS // width, 4 * MIN_FILES, _MAX_FILES))
    # A fit to an array does little more than read it once, and an array is seldom a delivery.
    exact = source.kind not in ("numpy", "dask_array", "zarr")
    return FileObserver(layout, whole_name(source), max_files, exact)


def learn_baseline(table: ScannedTable) -> Baseline:
    observer, source = history_observer(table.source), table.source
    every = observer.closed(table.observed)
    kept = {i: file for i, file in enumerate(every) if isinstance(file, FileStatistics)}
    times = _timeline(list(kept.values()), observer.columns).times
    order = np.argsort(times, kind="stable")
    places = np.array(list(kept))[order]
    files = [kept[place] for place in places]
    columns = stack([file.columns for file in files])
    levels = {name: [f.levels.get(name, Counter()) for f in files] for name in observer.columns}
    texts = [*source.layout.coded, *observer.columns[-1:] * bool(table.tally.classes)]
    new_levels = {name: _new_levels(levels[name]) for name in texts}
    rates = {name: _rate(shares) for name, shares in new_levels.items()}
    found = roles.recognise(table.sample.of_cells, table.tally, columns, times[order], rates)
    scored = {name: own for name, own in levels.items() if found.get(name) not in roles.UNSCORED}
    common = _common(scored)
    private = np.array([found.get(name) in roles.PRIVATE for name in observer.columns])
    growing = np.array([found.get(name) == roles.GROWING for name in observer.columns])
    depth, last = name_depth([file.source for file in every]), every[-MAX_RECEIPTS:]
    return Baseline(
        columns=observer.columns,
        input_columns=source.columns,
        roles=found,
        by_file=source.kind == "table",
        n_empty=max(len(source.file_names) - len(every), 0) if observer.whole is None else 0,
        rows=np.array([file.n_rows for file in files]),
        duplicates=np.array([file.duplicates for file in files]),
        nulls=np.array([file.nulls for file in files]),
        stuck=columns.mode_share,
        centre=np.where(private, np.nan, columns.centre),
        spread=np.where(private, np.nan, columns.spread),
        ordinary=np.where(private, np.nan, np.where(growing, _around(columns), _ordinary(columns))),
        receipts=np.array([receipt_row(f.source, f.checksum, depth) for f in last], np.int64),
        depth=depth,
        places=places - (len(every) - len(last)),
        path_dates=np.array([file.path_date for file in files]),
        dates=_dates(files, [name for name, role in found.items() if role == roles.DATE]),
        repeats=_repeats(files, [name for name, role in found.items() if role in roles.KEYS]),
        familiar={n: tuple(sorted(_familiar(scored[n]), key=str)) for n in texts if n in scored},
        new_levels={name: new_levels[name] for name in texts if name in scored},
        common=common,
        shares={name: _shares(levels[name], own) for name, own in common.items()},
    )


def with_residuals(
    baseline: Baseline, table: ScannedTable, residuals: Callable[[Chunk], np.ndarray]
) -> Baseline:
    """With each file's mean residual, as far as the fit's sample shows it."""
    sample: Sample = table.sample
    assert sample.raw is not None
    values = residuals(sample.raw.take(np.arange(sample.n_uniform)))
    names = np.asarray(table.sources)
    starts = np.r_[True, (names[1:] != names[:-1]) & (whole_name(table.source) is None)]
    files = np.cumsum(starts)[sample.chunks[: sample.n_uniform]]
    sizes = np.bincount(files)
    chosen = np.flatnonzero(sizes >= MIN_VALUES)
    if not len(chosen):
        return baseline
    chosen = chosen[:: -(-len(chosen) // _MAX_FILES)]
    found = stack([describe(values[files == number][None]) for number in chosen])
    low, high = _ordinary(found)[:, 0]
    return replace(baseline, residual=found.mean[:, 0], residual_range=float(high - low))


def _timeline(files: Sequence[FileStatistics], names: Sequence[str]) -> Timeline:
    path_dates = np.array([file.path_date for file in files])
    return Timeline(_dates(files, names), path_dates, np.arange(len(files)))


def _dates(files: Sequence[FileStatistics], names: Sequence[str]) -> dict[str, np.ndarray]:
    dated = set().union(*(file.dates for file in files))
    found = {
        name: np.array([file.dates.get(name, (np.nan, np.nan)) for file in files])
        for name in names
        if name in dated
    }
    return {n: each for n, each in found.items() if abs(median(each[:, 0])) > LONGEST_DURATION}


def _repeats(files: Sequence[FileStatistics], names: Sequence[str]) -> dict[str, np.ndarray]:
    found = {name: np.array([file.repeats.get(name, np.nan) for file in files]) for name in names}
    return {name: each for name, each in found.items() if n_known(each) >= (1 - TRIM) * len(files)}


def _rate(shares: np.ndarray) -> float:
    return float(np.nan_to_num(median(shares)))


def _ordinary(files: ColumnStatistics) -> np.ndarray:
    return np.r_[quantiles(files.low, [TRIM]), quantiles(files.high, [1 - TRIM])]


def _around(files: ColumnStatistics) -> np.ndarray:
    recent = slice(-max(MIN_FILES, len(files.centre) // 4), None)
    low, high = ((ends - files.centre)[recent] for ends in (files.low, files.high))
    return _ordinary(files._replace(low=low, high=high))


def _totals(files: Sequence[Counter[Label]]) -> Counter[Label]:
    totals: Counter[Label] = Counter()
    for file in files:
        totals.update(file)
    return totals


def _recurring(files: Sequence[Counter[Label]]) -> set[Label]:
    """The levels that more files have than could all be bad, and those that have come to stay."""
    counts = Counter(label for file in files for label in file)
    settled = set.intersection(*map(set, files[-MIN_FILES:]))
    return settled | {label for label, count in counts.items() if count > TRIM * len(files)}


def _storable(files: Sequence[Counter[Label]]) -> set[Label]:
    return {label for label, count in _totals(files).items() if count >= MIN_LEVEL_ROWS}


def _familiar(files: Sequence[Counter[Label]]) -> set[Label]:
    return _recurring(files) & _storable(files)


def _new_levels(files: Sequence[Counter[Label]]) -> np.ndarray:
    """Each file's share of levels that are unfamiliar to the other half of the history.

    Leaving out one file would not do: its neighbours share its customers, and next month's do not.
    """
    half, storable = len(files) // 2, _storable(files)
    others = (files[half:], files[:half] or files)
    early, late = (_recurring(other) & storable for other in others)
    return np.array(
        [
            sum(n for label, n in file.items() if label not in own) / (file.total() or np.nan)
            for file, own in zip(files, [early] * half + [late] * (len(files) - half), strict=True)
        ]
    )


def _common(columns: dict[str, list[Counter[Label]]]) -> dict[str, tuple[Label, ...]]:
    """The levels whose shares are followed: those that most files have. A flag needs one."""
    common, room = {}, _MAX_SHARES
    for name, files in columns.items():
        if room > 0 and sum(map(bool, files)) >= (1 - TRIM) * len(files):
            familiar, n_files = _familiar(files), Counter(label for f in files for label in f)
            levels = [label for label, _ in _totals(files).most_common() if label in familiar]
            steady = (
                [1] if {*levels} == {0, 1} else [n for n in levels if n_files[n] > len(files) / 2]
            )
            if len(levels) > 1 and steady:
                common[name] = tuple(steady[: min(_COLUMN_SHARES, room)])
                room -= len(common[name])
    return common


def _shares(files: Sequence[Counter[Label]], levels: Sequence[Label]) -> np.ndarray:
    shares = [[file[level] / (file.total() or np.nan) for level in levels] for file in files]
    return np.round(shares, 4)
