"""Columns whose effect the data cannot tell."""

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_MAX_WIDTH = 1200  # for a Gram matrix
_NULL = 1e-12  # an eigenvalue of a correlation matrix that is rounding error
_NAMED = 8


def describe_degenerate(sample: Sample, varied: np.ndarray, penalised: bool) -> list[str]:
    """A sentence each for the constant columns and for the collinear ones."""
    schema = sample.rows.schema
    constant = [] if sample.n_rows < 2 or not schema.fit_intercept else np.flatnonzero(~varied)
    names = [schema.names[j] for j in constant]
    names += [
        n for n, levels in zip(schema.layout.coded, schema.levels, strict=True) if len(levels) < 2
    ]
    notes = [f"These columns are constant, so have no effect: {_listed(names)}."] if names else []
    if not penalised and schema.width <= min(_MAX_WIDTH, len(sample.rows) - 1):
        columns = np.setdiff1d(np.arange(schema.width), constant)
        if len(
            _collinear(sample.uniform(20 * schema.width), columns)
        ):  # few rows clear most tables
            tied = [
                schema.names[j] for j in _collinear(sample.rows, columns) if j < schema.width - 1
            ]
            if tied:
                notes.append(
                    f"These columns are collinear, so only their joint effect is known: {_listed(tied)}."
                )
    return notes


def _collinear(rows: Rows, columns: np.ndarray) -> np.ndarray:
    gram = np.zeros((rows.schema.width, rows.schema.width))
    for span in rows.spans():
        tile = rows.take(span).dense()
        tile /= np.abs(tile).max(axis=1, keepdims=True).clip(1.0)  # no gross row may drown the rest
        gram += tile.T @ tile
    if not rows.schema.fit_intercept:
        columns = columns[:-1]
    sizes = np.sqrt(np.diag(gram)[columns]).clip(1e-150)
    values, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)] / np.outer(sizes, sizes))
    return columns[(vectors[:, values < _NULL] ** 2).sum(axis=1) > 1e-8]


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(map(repr, names[:_NAMED])) + (f" and {more:,} more" if more > 0 else "")
