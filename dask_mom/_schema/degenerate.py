"""Columns whose effect the data cannot tell."""

from contextlib import suppress

import numpy as np

from dask_mom._errors import DataError
from dask_mom._schema.conditioning import conditioning
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

_MAX_WIDTH = 1200  # for a Gram matrix
_NULL = 1e-12  # an eigenvalue of a correlation matrix that is rounding error
_NAMED = 8


def describe_degenerate(sample: Sample, varied: np.ndarray, penalised: bool) -> list[str]:
    """A sentence each for the constant columns and for the collinear ones."""
    schema, notes = sample.rows.schema, []
    if sample.rows.has_terms:  # the scan counted raw columns; a constant term shows as collinear
        varied = np.ones(schema.n_numeric, dtype=bool)
    constant = np.flatnonzero(~varied & schema.fit_intercept)
    coded = zip(schema.layout.coded, schema.levels, strict=True)
    names = [schema.names[j] for j in constant] + [name for name, ls in coded if len(ls) < 2]
    if names and sample.n_rows > 1:
        notes.append(f"These columns are constant, so have no effect: {_listed(names)}.")
    if penalised or schema.width > min(_MAX_WIDTH, len(sample.rows) - 1):
        return notes
    tied = np.setdiff1d(np.arange(schema.width - (not schema.fit_intercept)), constant)
    for rows in (sample.uniform(4 * schema.width + 100), sample.rows):  # few rows clear most tables
        tied = _collinear(rows, tied) if len(tied) else tied
    if (
        len(tied) and schema.n_numeric > 1
    ):  # a Gram matrix cannot tell nearly collinear from exactly
        with suppress(DataError):  # a wrong row may blur them; the fit has checked those it kept
            if rotation := conditioning(sample.rows).rotation:
                tied = tied[rotation.undetermined(schema.width)[tied]]
    if names := [schema.names[j] for j in tied if j < schema.width - 1]:
        notes.append(
            f"These columns are collinear; only their joint effect is known: {_listed(names)}."
        )
    return notes


def _collinear(rows: Rows, columns: np.ndarray) -> np.ndarray:
    gram = np.zeros((rows.schema.width, rows.schema.width))
    for span in rows.spans():
        tile = rows.take(span).dense()
        tile /= np.abs(tile).max(axis=1, keepdims=True).clip(1.0)  # no gross row may drown the rest
        gram += tile.T @ tile
    sizes = np.sqrt(np.diag(gram)[columns]).clip(1e-150)
    values, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)] / np.outer(sizes, sizes))
    return columns[(vectors[:, values < _NULL] ** 2).sum(axis=1) > 1e-8]


def _listed(names: list[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(map(repr, names[:_NAMED])) + (f" and {more:,} more" if more > 0 else "")
