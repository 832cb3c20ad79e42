"""What the history's files were like, as a model stores it."""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dask_mom._engine.scanned import ScannedTable
from dask_mom._findings import roles
from dask_mom._findings.statistics import (
    MAX_NUMERIC,
    MIN_VALUES,
    ColumnStatistics,
    FileObserver,
    describe,
    stack,
    whole_name,
)
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, Label
from dask_mom._schema.sample import Sample

#: A week of daily files. With fewer, how much files differ is not known.
MIN_FILES = 7
#: The share of the history's files that may be bad on either side of any one statistic.
TRIM = 0.1
#: The most files that a baseline keeps, and the most files times columns.
_MAX_FILES, _MAX_CELLS = 256, 2**14


@dataclass(frozen=True)
class Baseline:
    """A row per file, in the table's order, and an entry per column; NaN where none applies."""

    columns: tuple[str, ...]  # numeric features, coded features, then the target
    input_columns: tuple[str, ...]  # all that the history had, used or not; none for an array
    roles: dict[str, str]
    by_file: bool  # False where the blocks were chunks or partitions, whose size means nothing
    n_empty: int  # files with no rows, which have no row here
    rows: np.ndarray  # (files,)
    duplicates: np.ndarray  # (files,)
    checksums: np.ndarray  # (files, 2) of its rows, and of its name
    nulls: np.ndarray  # (files, columns)
    stuck: np.ndarray  # (files, columns) the mode's share
    centre: np.ndarray  # (files, columns)
    spread: np.ndarray  # (files, columns)
    ordinary: np.ndarray  # (2, columns) the range of ordinary values in ordinary files
    familiar: dict[str, tuple[Label, ...]]  # per text column that is no key
    new_levels: dict[str, np.ndarray]  # for the same columns, (files,) the unfamiliar share
    residual: np.ndarray | None = None  # (files with enough sampled rows,) their mean residual
    residual_range: float = 0.0  # the width of the range of ordinary residuals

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
        return _median(self.new_levels.get(name, np.zeros(0)))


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
    files = observer.finish(table.observed)
    columns = stack([file.columns for file in files])
    labels = {name: [file.labels[name] for file in files] for name in files[0].labels}
    new_levels = {name: _new_levels(counts) for name, counts in labels.items()}
    rates = {name: _median(shares) for name, shares in new_levels.items()}
    found = roles.recognise(table.sample.of_cells, table.tally, columns, rates)
    watched = [name for name in labels if found.get(name) not in roles.UNSCORED]
    all_kept = observer.whole is None and len(files) != observer.max_files
    return Baseline(
        columns=observer.columns,
        input_columns=source.columns,
        roles=found,
        by_file=source.kind == "table",
        n_empty=max(len(source.file_names) - len(files), 0) if all_kept else 0,
        rows=np.array([file.n_rows for file in files]),
        duplicates=np.array([file.duplicates for file in files]),
        checksums=np.array([(file.checksum, name_hash(file.source)) for file in files], np.int64),
        nulls=np.array([file.nulls for file in files]),
        stuck=columns.mode_share,
        centre=columns.centre,
        spread=columns.spread,
        ordinary=_ordinary(columns),
        familiar={name: tuple(sorted(_familiar(labels[name]), key=str)) for name in watched},
        new_levels={name: new_levels[name] for name in watched},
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


def name_hash(source: str) -> int:
    return zlib.crc32(os.path.basename(source).encode(errors="replace"))


def quantiles(values: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Over the files, which are the first axis, of the values other than NaN.

    Each is a file's own value, chosen so that even among few files the worst has no say.
    """
    ordered = np.sort(values, axis=0)
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    places = np.rint(np.multiply.outer(shares, last)).astype(np.intp)
    return np.take_along_axis(ordered, places, axis=0)


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


def _ordinary(files: ColumnStatistics) -> np.ndarray:
    return np.r_[quantiles(files.low, [TRIM]), quantiles(files.high, [1 - TRIM])]


def _familiar(files: Sequence[Counter[Label]]) -> set[Label]:
    """The levels that more files have than could all be bad, and those that have come to stay."""
    counts = Counter(label for file in files for label in file)
    settled = set.intersection(*map(set, files[-MIN_FILES:]))
    return settled | {label for label, count in counts.items() if count > TRIM * len(files)}


def _new_levels(files: Sequence[Counter[Label]]) -> np.ndarray:
    """Each file's share of levels that are unfamiliar to the other half of the history.

    Leaving out one file would not do: its neighbours share its customers, and next month's do not.
    """
    half = len(files) // 2
    if not half:
        return np.zeros(1)
    known = [_familiar(files[half:])] * half + [_familiar(files[:half])] * (len(files) - half)
    return np.array(
        [
            sum(n for label, n in file.items() if label not in own) / (file.total() or np.nan)
            for file, own in zip(files, known, strict=True)
        ]
    )
