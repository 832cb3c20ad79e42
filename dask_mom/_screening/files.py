"""From a chunk's verdicts to the flags of its file, and from those to the summary by file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_mom._findings.flags import KEPT, Flags, largest
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.screener import Screener, blamed_values
from dask_mom._screening.swaps import find_swaps

if TYPE_CHECKING:
    import pandas as pd

#: Where one column takes the blame for this share of the rows, it may hide other wrong cells.
_CROWDING = 0.2
_FIELDS = {
    "source": "string",
    "n_rows": "int64",
    "n_missing": "int64",
    "n_outliers": "int64",
    "outlier_share": "float64",
    "column": "string",
    "sentinel": "float64",
    "factor": "float64",
    "problem": "string",
}


def tally(screener: Screener, chunk: Chunk, verdicts: Verdicts | None = None) -> Flags:
    verdicts = verdicts or screener.verdicts(chunk)
    names, (rows, columns, values) = screener.names, _blamed_cells(chunk, verdicts)
    numbers, counts = np.unique(columns, return_counts=True)
    blamed = largest(Counter(dict(zip(numbers.tolist(), counts.tolist(), strict=True))))
    pairs = np.array([values, verdicts.expected[rows]])
    cells = {names[j]: _spaced(pairs[:, columns == j]) for j in blamed}
    if counts.max(initial=0) > _CROWDING * len(chunk):
        mended = _mended(chunk, rows, columns, pairs[1])
        again, others, hidden = _blamed_cells(mended, screener.verdicts(mended))
        new = others != columns[again]
        columns, values = np.r_[columns, others[new]], np.r_[values, hidden[new]]
    columns, values = columns[np.isfinite(values)], values[np.isfinite(values)]
    with np.errstate(all="ignore"):
        swaps = find_swaps(screener, chunk, verdicts)
    n_missing = int(np.count_nonzero(verdicts.reason == MISSING))
    return Flags(
        chunk.source,
        len(chunk),
        n_missing,
        int(np.count_nonzero(verdicts.is_outlier)),
        n_missing if n_missing > len(chunk) / 2 else 0,
        Counter({names[j]: count for j, count in blamed.items()}),
        _counted(names, KEPT, columns, values),
        _counted(names, KEPT * 16, columns, np.sign(values), np.frexp(values)[1]),
        cells,
        screener.count_new_levels(chunk),
        Counter({(names[j], names[k]): n_rows for (j, k), n_rows in swaps.items()}),
    )


def file_record(flags: Flags) -> dict[str, Any]:
    """A row of the summary, in plain Python values."""
    counts = flags.n_rows, flags.n_missing, flags.n_outliers, flags.share
    code, factor = next(iter(flags.codes()), None), next(iter(flags.factors()), None)
    values = flags.source, *counts, flags.column, code, factor, flags.problem
    return dict(zip(_FIELDS, values, strict=True))


def summary_frame(files: Sequence[Flags]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(map(file_record, files), columns=list(_FIELDS)).astype(_FIELDS)


def _blamed_cells(chunk: Chunk, verdicts: Verdicts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their rows, columns and values."""
    rows = np.flatnonzero(verdicts.is_outlier & (verdicts.column >= 0))
    return rows, verdicts.column[rows], blamed_values(chunk, rows, verdicts.column[rows])


def _mended(chunk: Chunk, rows: np.ndarray, columns: np.ndarray, expected: np.ndarray) -> Chunk:
    """A copy of these rows, with the expected number in each blamed cell."""
    mended, p, known = chunk.take(rows), chunk.numeric.shape[1], np.isfinite(expected)
    if is_dense(mended.numeric):
        at = np.flatnonzero(known & (columns < p))
        mended.numeric[at, columns[at]] = expected[at]
    if isinstance(mended.target, np.ndarray):
        is_target = known & (columns == p + len(chunk.coded))
        mended = replace(mended, target=np.where(is_target, expected, mended.target))
    return mended


def _spaced(cells: np.ndarray) -> np.ndarray:
    return cells[:, :: -(-cells.shape[1] // KEPT)].copy()


def _counted(names: Sequence[str], limit: int, columns: np.ndarray, *keys: np.ndarray) -> Any:
    """A counter of the commonest combinations of a column's name and the keys."""
    table = np.array([columns, *keys], dtype=np.float64)
    table = table[:, np.lexsort(table)]
    starts = np.flatnonzero(np.diff(table, axis=1, prepend=np.nan).any(axis=0))
    counts = np.diff(starts, append=len(columns))
    chosen = np.argsort(-counts, kind="stable")[:limit]
    found = zip(table[:, starts[chosen]].T.tolist(), counts[chosen].tolist(), strict=True)
    return Counter({(names[int(j)], *rest): count for (j, *rest), count in found})
