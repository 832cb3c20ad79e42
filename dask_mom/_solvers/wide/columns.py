"""Column-wise views of rows, none of which makes a sparse matrix or a coded feature dense."""

from __future__ import annotations

import numpy as np

from dask_mom._schema.chunk import Matrix, is_dense
from dask_mom._schema.rows import Rows


def sums_of_squares(rows: Rows, weights: np.ndarray) -> np.ndarray:
    """The diagonal of ``A.T @ diag(weights) @ A``."""
    schema = rows.schema
    if is_dense(rows.numeric):
        numeric = sum(
            weights[span] @ np.square(rows.numeric[span] - schema.shift) for span in rows.spans()
        )
    else:
        numeric = rows.numeric.astype(np.float64).power(2).T @ weights
    return _with_levels(rows, numeric / schema.spread**2, weights)


def count_present(rows: Rows, marks: np.ndarray) -> np.ndarray:
    """For each column, the sum of `marks` (n, m) over the rows that differ from its usual value."""
    numeric = sum(_present(rows, span).T @ marks[span] for span in _spans(rows))
    return _with_levels(rows, np.asarray(numeric), marks)


def touches(rows: Rows, columns: np.ndarray) -> np.ndarray:
    """Which rows differ from the usual value in any of `columns`, given as entries of theta."""
    wanted = np.zeros(rows.schema.width)
    wanted[columns] = 1.0
    numeric = wanted[: rows.schema.n_numeric]
    hits = np.concatenate([_present(rows, span) @ numeric for span in _spans(rows)])
    return (hits > 0) | np.isin(rows.slots, columns).any(axis=0)


def _spans(rows: Rows) -> list[slice]:
    return list(rows.spans()) if is_dense(rows.numeric) else [slice(None)]


def _present(rows: Rows, span: slice) -> Matrix:
    usual = rows.schema.centre if is_dense(rows.numeric) else 0
    return (rows.numeric[span] != usual).astype(np.float64)


def _with_levels(rows: Rows, numeric: np.ndarray, values: np.ndarray) -> np.ndarray:
    out = np.zeros((rows.schema.width, *values.shape[1:]))
    out[: len(numeric)] = numeric
    for slots in rows.slots:
        np.add.at(out, slots, values)
    out[-1] = rows.schema.one * values.sum(axis=0)
    return out
