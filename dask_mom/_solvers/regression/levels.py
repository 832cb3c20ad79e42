"""Effects that few rows tell: those of levels, and of columns that are mostly one value.

A start that never saw such rows leaves them all outside the window, where they would stay.
"""

from __future__ import annotations

import numpy as np

from dask_mom._schema.rows import Rows

_HEAD = 200  # rows that show which columns are mostly one value
_MISFIT = 3.0  # scales
_SUSPECT = 0.3  # of a group's rows misfit


def tied_columns(rows: Rows) -> np.ndarray:
    """The numeric columns in which most rows have no part in the coefficient."""
    return np.flatnonzero((rows.numeric[:_HEAD] == rows.schema.shift).mean(axis=0) > 0.4)


def recentre(rows: Rows, theta: np.ndarray, scale: float) -> np.ndarray:
    """Move each effect to the median of its own rows, wherever that lets more of them fit."""
    schema, theta = rows.schema, theta.copy()
    residuals = (rows.target - rows.dot(theta)) / scale
    for feature, labels in enumerate(schema.levels):
        numbers, shifts = rows.level_numbers(feature), np.zeros(len(labels))
        misfits = np.bincount(numbers, np.abs(residuals) > _MISFIT, len(labels))
        suspects = misfits > _SUSPECT * np.bincount(numbers, minlength=len(labels))
        suspects[0] &= schema.fit_intercept
        for level in np.flatnonzero(suspects):
            shifts[level] = _shift(residuals[numbers == level], 1.0)
        residuals -= shifts[numbers]
        first, stop = schema.level_starts[feature : feature + 2]
        theta[first:stop] += scale * (shifts[1:] - shifts[0])
        theta[-1] += scale * shifts[0]
    for j in tied_columns(rows):
        own = np.flatnonzero(rows.numeric[:, j] != schema.shift[j])
        if np.sum(np.abs(residuals[own]) > _MISFIT) > _SUSPECT * len(own):
            values = (rows.numeric[own, j] - schema.shift[j]) / schema.spread[j]
            shift = _shift(residuals[own], values)
            residuals[own] -= shift * values
            theta[j] += scale * shift
    return theta


def _shift(residuals: np.ndarray, values: np.ndarray | float) -> float:
    """The median's change of the coefficient of `values`, or 0 if that fits worse."""
    shift = float(np.median(residuals / values))
    before, after = (
        np.minimum(np.abs(r), _MISFIT).sum() for r in (residuals, residuals - shift * values)
    )
    return shift if after <= before else 0.0
