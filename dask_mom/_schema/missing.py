"""Missing values: NaN, infinity, and the code -1."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from dask_mom._errors import DataError
from dask_mom._schema.chunk import Chunk, Coded, Layout, Matrix, is_dense

_NAMED_COLUMNS = 5


def usable(chunk: Chunk, *, gaps: bool = False) -> np.ndarray:
    """True on the rows that have no missing value.

    With `gaps`, features may be missing, and a row only needs its target, weight and offset.
    """
    x = chunk.numeric
    present = np.ones(len(chunk), dtype=bool)
    if not (gaps or chunk.is_finite):
        present[_not_finite(x)[0]] = False
    for column in (*(() if gaps else chunk.coded), chunk.target, chunk.weights, chunk.offset):
        if column is not None:
            present &= _present(column)
    return present


def filled(chunk: Chunk, values: np.ndarray, label: str) -> tuple[Chunk, Any]:
    """`chunk` with `values` in its columns' numeric gaps and `label` in the others, and a sparse
    matrix that marks them all, the numeric columns first; None if there are none."""
    x, absent = chunk.numeric, [np.flatnonzero(column.codes < 0) for column in chunk.coded]
    finite = chunk.is_finite
    if finite and not any(map(len, absent)):
        return chunk, None
    from scipy import sparse

    places = [(rows, np.full(len(rows), j)) for j, rows in enumerate(absent, x.shape[1])]
    if not finite:
        (rows, columns), x = _not_finite(x), x.copy(order="K") if is_dense(x) else x.copy()
        x[rows, columns] = values[columns]
        places.append((rows, columns))
    coded = tuple(Coded(c.codes % (len(c.labels) + 1), (*c.labels, label)) for c in chunk.coded)
    rows, columns = np.hstack(places)
    shape = len(chunk), x.shape[1] + len(coded)
    marks = sparse.csr_array((np.ones(len(rows), np.int8), (rows, columns)), shape=shape)
    return replace(chunk, numeric=x, coded=coded), marks


def count_gaps(chunk: Chunk, layout: Layout) -> Counter[str]:
    """How many values each feature lacks, by its name."""
    found = {
        name: int((c.codes < 0).sum()) for name, c in zip(layout.coded, chunk.coded, strict=True)
    }
    if not chunk.is_finite:
        counts, names = np.bincount(_not_finite(chunk.numeric)[1]), layout.numeric
        found |= {names[j]: int(counts[j]) for j in np.flatnonzero(counts)}
    return +Counter(found)


def count_missing(chunk: Chunk, layout: Layout, *, gaps: bool = False) -> Counter[str]:
    """How many values each column lacks, under the words that a message names it by.

    With `gaps` the features are left out, as they cost no row.
    """
    features = {} if gaps else count_gaps(chunk, layout)
    found = {f"column {name!r}": count for name, count in features.items()}
    others = {
        "the target" + (f" {layout.target!r}" if layout.target else " y"): chunk.target,
        "sample_weight": chunk.weights,
        "the offset" + (f" {layout.offset!r}" if layout.offset else ""): chunk.offset,
    }
    found |= {name: int((~_present(c)).sum()) for name, c in others.items() if c is not None}
    return +Counter(found)


def describe_missing(counts: Counter[str]) -> str:
    worst = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    text = ", ".join(f"{count:,} in {name}" for name, count in worst[:_NAMED_COLUMNS])
    more = len(worst) - _NAMED_COLUMNS
    return text + (f", and more in {more:,} other columns" if more > 0 else "")


def missing_error(counts: Counter[str], where: str = "") -> DataError:
    return DataError(
        f"{where or 'The data'} has missing values (NaN, null or infinity): "
        f"{describe_missing(counts)}. Set missing='drop' to leave those rows out."
    )


def _present(column: np.ndarray | Coded) -> np.ndarray:
    return column.codes >= 0 if isinstance(column, Coded) else np.isfinite(column)


def _not_finite(x: Matrix) -> tuple[np.ndarray, ...]:
    """The rows and the columns of the values that are not finite."""
    if is_dense(x):
        return np.nonzero(~np.isfinite(x))
    entries = np.flatnonzero(~np.isfinite(x.data))
    return np.searchsorted(x.indptr, entries, side="right") - 1, x.indices[entries]
