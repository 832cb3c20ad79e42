"""From a chunk's verdicts to the flags of its file, and from those to the summary by file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_mom._findings.flags import KEPT, Flags, largest, possible_codes
from dask_mom._findings.quantiles import quantiles
from dask_mom._judge.verdicts import column_names
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._screening.judge import CODE, FACTOR, FAR, MISSING, OK, Verdicts, cause_names
from dask_mom._screening.screener import Screener, blamed_values
from dask_mom._screening.swaps import find_swaps

if TYPE_CHECKING:
    import pandas as pd

#: Where one column takes the blame for this share of the rows, it may hide other wrong cells.
_CROWDING = 0.2
#: Those are sought this many interdecile ranges out, as this many of the chunk's rows give them.
_GROSS, _SAMPLED = 8.0, 512
_COUNTED = 4096  # bounds the work on a chunk whose rows are all wrong
_SINGLE = 128  # of the combinations that occur once, which are seldom a clue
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
    n_missing = int(np.count_nonzero(verdicts.reason == MISSING))
    flags = Flags(
        chunk.source,
        len(chunk),
        n_missing,
        int(np.count_nonzero(verdicts.is_outlier)),
        n_missing if n_missing > len(chunk) / 2 else 0,
        new_levels=screener.count_new_levels(chunk),
    )
    if not flags.n_outliers:
        return flags
    with np.errstate(all="ignore"):
        return _with_clues(
            _with_causes(flags, screener, chunk, verdicts), screener, chunk, verdicts
        )


def _with_causes(flags: Flags, screener: Screener, chunk: Chunk, verdicts: Verdicts) -> Flags:
    """What the judge says of the blamed cells."""
    rows, columns, values = _blamed_cells(chunk, verdicts)
    names, judge, causes = screener.names, screener.judge.judge, verdicts.cause[rows]
    kinds, judged_names = cause_names(judge), column_names(judge.schema)
    counts = _counted(names, columns, causes)
    judged = Counter({(name, kinds[int(cause)]): n for (name, cause), n in counts.items()})
    blamed = Counter({name: n for (name,), n in _counted(names, columns).items()})
    is_code, is_factor = causes == CODE, causes == FACTOR
    factors = (values / verdicts.expected[rows])[is_factor]
    # Undone values are rounded, so each ratio is taken for the nearest factor that the judge has.
    known = np.array([cause.value for cause in judge.causes if cause.name == "factor"])
    if len(factors):
        factors = known[np.nan_to_num(abs(np.log(abs(factors[:, None] / known)))).argmin(axis=1)]
    swaps: Counter[tuple[str, str]] = Counter()
    for cause in judge.causes:
        if cause.name == "swap":
            first, second = (judged_names[j] for j in cause.columns)
            swaps[first, second] = judged[first, "swap"] + judged[second, "swap"]
    return replace(
        flags,
        blamed=largest(blamed),
        judged=largest(judged),
        known_codes=largest(_counted(names, columns[is_code], values[is_code])),
        multiples=largest(_counted(names, columns[is_factor], factors)),
        swaps=+swaps,
    )


def _with_clues(flags: Flags, screener: Screener, chunk: Chunk, verdicts: Verdicts) -> Flags:
    """What the far cells have in common. The judge knows only the causes that its history had."""
    names, (rows, columns, values) = screener.names, _blamed_cells(chunk, verdicts)
    is_far = verdicts.cause[rows] == FAR
    pairs = np.array([values, verdicts.expected[rows]])
    numbers = [j for j in np.unique(columns[is_far]) if names[j] in flags.blamed]
    cells = {names[j]: _spaced(pairs[:, is_far & (columns == j)]) for j in numbers}
    at, others, hidden = rows[:0], columns[:0], values[:0]
    if max(flags.blamed.values(), default=0) > _CROWDING * len(chunk):
        at, others, hidden = _gross_cells(chunk)
    new = others != verdicts.column[at]
    columns, values = np.r_[columns[is_far], others[new]], np.r_[values[is_far], hidden[new]]
    columns, values = columns[np.isfinite(values)], values[np.isfinite(values)]
    unexplained = verdicts._replace(reason=np.where(verdicts.cause == FAR, verdicts.reason, OK))
    swaps = find_swaps(screener, chunk, unexplained)
    return replace(
        flags,
        values=possible_codes(_counted(names, columns, values)),
        sizes=largest(_counted(names, columns, np.sign(values), np.frexp(values)[1]), KEPT * 16),
        cells=cells,
        swaps=flags.swaps + Counter({(names[j], names[k]): n for (j, k), n in swaps.items()}),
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


def _gross_cells(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those that lie far from their column's other values: their rows, columns and values."""
    p = chunk.numeric.shape[1]
    lines = dict(enumerate(chunk.numeric.T)) if is_dense(chunk.numeric) else {}
    if isinstance(chunk.target, np.ndarray):
        lines[p + len(chunk.coded)] = chunk.target
    found = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))]
    for j, line in lines.items():
        low, high = quantiles(line[:: -(-len(line) // _SAMPLED)], [0.1, 0.9]).tolist()
        if 0 < (reach := _GROSS * (high - low)) < np.inf:
            at = np.flatnonzero((line < low - reach) | (line > high + reach))
            found.append((at, np.full(len(at), j), line[at]))
    rows, columns, values = map(np.concatenate, zip(*found, strict=True))
    return rows, columns, values


def _spaced(cells: np.ndarray) -> np.ndarray:
    return cells[:, :: -(-cells.shape[1] // KEPT)].copy()


def _counted(names: Sequence[str], columns: np.ndarray, *keys: np.ndarray) -> Any:
    """A counter of the commonest combinations of a column's name and the keys."""
    if not len(columns):
        return Counter()
    table = np.array([columns, *keys], dtype=np.float64)
    table = table[:, np.lexsort(table)]
    starts = np.flatnonzero(np.diff(table, axis=1, prepend=np.nan).any(axis=0))
    counts = np.diff(starts, append=len(columns))
    chosen = np.argsort(-counts, kind="stable")[:_COUNTED]
    chosen = chosen[(counts[chosen] > 1) | (np.arange(len(chosen)) < _SINGLE)]
    found = zip(table[:, starts[chosen]].T.tolist(), counts[chosen].tolist(), strict=True)
    return Counter({(names[int(j)], *rest): count for (j, *rest), count in found})
