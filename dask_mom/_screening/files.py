"""From a chunk's verdicts to the flags of its file, and from those to the summary by file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_mom._findings.flags import KEPT, Flags, largest, possible_codes
from dask_mom._findings.quantiles import quantiles
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import MISSING, Verdicts
from dask_mom._screening.screener import Screener, blamed_values
from dask_mom._screening.swaps import find_swaps

if TYPE_CHECKING:
    import pandas as pd

#: Where one column takes the blame for this share of the rows, it may hide other wrong cells.
_CROWDING = 0.2
#: Those are sought this many interdecile ranges out, as this many of the chunk's rows give them.
_GROSS, _SAMPLED = 8.0, 512
_COUNTED = 4096  # bounds the work on a chunk whose rows are all wrong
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
        at, others, hidden = _gross_cells(chunk, rows)
        new = others != columns[at]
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
        possible_codes(_counted(names, columns, values)),
        largest(_counted(names, columns, np.sign(values), np.frexp(values)[1]), KEPT * 16),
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


def _gross_cells(chunk: Chunk, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those that lie far from their column's other values: places in `rows`, columns and values."""
    p = chunk.numeric.shape[1]
    lines = dict(enumerate(chunk.numeric.T)) if is_dense(chunk.numeric) else {}
    if isinstance(chunk.target, np.ndarray):
        lines[p + len(chunk.coded)] = chunk.target
    found = [(rows[:0], rows[:0], np.zeros(0))]
    for j, line in lines.items():
        low, high = quantiles(line[:: -(-len(line) // _SAMPLED)], [0.1, 0.9]).tolist()
        if 0 < (reach := _GROSS * (high - low)) < np.inf:
            at = np.flatnonzero((line[rows] < low - reach) | (line[rows] > high + reach))
            found.append((at, np.full(len(at), j), line[rows[at]]))
    places, columns, values = map(np.concatenate, zip(*found, strict=True))
    return places, columns, values


def _spaced(cells: np.ndarray) -> np.ndarray:
    return cells[:, :: -(-cells.shape[1] // KEPT)].copy()


def _counted(names: Sequence[str], columns: np.ndarray, *keys: np.ndarray) -> Any:
    """A counter of the commonest combinations of a column's name and the keys."""
    table = np.array([columns, *keys], dtype=np.float64)
    table = table[:, np.lexsort(table)]
    starts = np.flatnonzero(np.diff(table, axis=1, prepend=np.nan).any(axis=0))
    counts = np.diff(starts, append=len(columns))
    chosen = np.argsort(-counts, kind="stable")[:_COUNTED]
    found = zip(table[:, starts[chosen]].T.tolist(), counts[chosen].tolist(), strict=True)
    return Counter({(names[int(j)], *rest): count for (j, *rest), count in found})
