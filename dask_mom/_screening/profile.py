"""The usual size of each column, against which a file is compared."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dask_mom._findings.quantiles import quantiles
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.sample import Sample

_ROWS = 2048  # gives a column's size to about 3%
_VALUES = 2**20  # bounds the work on a wide table
_STRETCHES = 8
_STEADY = 0.25  # the sizes of a steady column's stretches differ by less, on a log scale
_EXACT_INTEGERS = 2.0**53


@dataclass(frozen=True)
class Profile:
    """One entry per dense numeric feature, then one for a numeric target."""

    quartiles: np.ndarray  # (3, m) of log|x| over the values other than 0; NaN if there are none
    step: np.ndarray  # (m,) the greatest common divisor of a column of integers, else 0
    steady: np.ndarray  # (m,) False where the size drifts along the table, as a sort key's does


def profile(
    sample: Sample, trusted: np.ndarray | None = None, unscored: Collection[str] = ()
) -> Profile:
    """Describe the sample's columns, from the rows under the mask `trusted` if it is given."""
    rows = sample.rows
    pool = np.arange(sample.n_uniform)
    if trusted is not None and trusted[pool].any():
        pool = pool[trusted[pool]]
    pool = pool[: row_budget(rows.schema.n_numeric)]
    pool = pool[np.argsort(sample.positions[pool])]
    numeric_target = len(rows.target) > 0 and rows.schema.classes is None
    values = measured(rows.numeric, rows.target if numeric_target else None, pool)
    names = rows.schema.layout.numeric[: len(values)]
    values[[j for j, name in enumerate(names) if name in unscored]] = np.nan
    logs = log_sizes(values)
    stretches = np.array_split(logs, min(_STRETCHES, len(pool)), axis=1)
    sizes = np.array([quartiles(stretch)[1] for stretch in stretches])
    drift = np.median(np.abs(sizes - np.median(sizes, axis=0)), axis=0)
    return Profile(quartiles(logs), common_step(values), drift < _STEADY / 2)


def row_budget(n_columns: int) -> int:
    return int(np.clip(_VALUES // max(n_columns, 1), 64, _ROWS))


def measured(numeric: np.ndarray, target: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """These rows of the columns that a profile describes, one column to a line."""
    lines = [numeric[rows].T if is_dense(numeric) else np.empty((0, len(rows)))]
    if target is not None:
        lines.append(target[None, rows])
    return np.ascontiguousarray(np.concatenate(lines), dtype=np.float64)


def log_sizes(values: np.ndarray) -> np.ndarray:
    """log|x|, and NaN for a gap or for 0, which looks the same in every unit."""
    return np.log(np.where((values == 0) | np.isinf(values), np.nan, np.abs(values)))


def quartiles(lines: np.ndarray) -> np.ndarray:
    """The three quartiles of each line's values other than NaN."""
    return quantiles(lines.T, [0.25, 0.5, 0.75])


def common_step(lines: np.ndarray) -> np.ndarray:
    """The greatest common divisor of each line that holds integers alone, and 0 for the others."""
    lines = np.where(np.isfinite(lines), lines, 0.0)  # a gap has no say
    whole = ((lines == np.rint(lines)) & (np.abs(lines) < _EXACT_INTEGERS)).all(axis=1)
    step = np.zeros(len(lines))
    step[whole] = np.gcd.reduce(lines[whole].astype(np.int64), axis=1)
    return step
