"""What raw cells add to a prediction. Under a formula, other cells are tried in their place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dask_mom._judge.cells import Cells
from dask_mom._schema.rows import Rows

_STEPS = np.sqrt(1.5) * np.array([-1.0, 0.0, 1.0])  # three values of mean 0 and variance 1
_LEVELS = 8  # that are tried in a gap


def effects(rows: Rows, theta: np.ndarray, cells: Cells, columns: np.ndarray) -> np.ndarray:
    """What each row's cell in its entry of `columns` adds, beside one at the column's centre."""
    if not rows.has_terms:
        sizes = cells.gaps(rows.numeric, columns) / rows.schema.spread[columns]
        return (theta[columns].T * sizes).T
    usual = rows.raw.numeric.astype(np.float64)
    usual[np.arange(len(rows)), columns] = cells.centre[columns]
    return _change(rows, usual, theta)


def bend(rows: Rows, theta: np.ndarray, cells: Cells) -> np.ndarray:
    """The part that comes from far out in long tails."""
    if not rows.has_terms:
        slopes = (theta[: rows.schema.n_numeric].T / rows.schema.spread).T
        return cells.extrapolation(rows.numeric, slopes)
    x, out = rows.raw.numeric, np.zeros((len(rows), *theta.shape[1:]))
    beyond = cells.extrapolation(x, np.eye(len(cells.centre)))
    far = np.flatnonzero(beyond.any(axis=1))
    out[far] = _change(rows.take(far), x[far] - beyond[far], theta)
    return out


def left_open(rows: Rows, theta: np.ndarray, cells: Cells) -> np.ndarray | float:
    """The prediction's deviation over the values that the row's missing cells might have had."""
    if rows.origin is None or (gaps := rows.origin.gaps) is None:
        return 0.0
    p, (owners, columns) = len(cells.centre), gaps.nonzero()
    variance = np.zeros((len(rows), *theta.shape[1:]))
    if not rows.has_terms:
        variance += gaps[:, :p] @ theta[:p] ** 2
    for j in np.unique(columns[(columns >= p) | rows.has_terms]):
        some = rows.take(own := owners[columns == j])
        tried = [some.rebuilt(raw).predict(theta) for raw in _fillings(some.raw, j, cells)]
        variance[own] += np.var(tried, axis=0)
    return np.sqrt(variance)


def _fillings(raw: Rows, column: int, cells: Cells) -> Iterator[Rows]:
    """The rows with usual values in this column, which counts the numeric ones first."""
    p = len(cells.centre)
    if column < p:
        step = cells.spread * (np.arange(p) == column)
        yield from (replace(raw, numeric=raw.numeric + size * step) for size in _STEPS)
        return
    every = np.r_[-1, np.arange(*raw.schema.level_starts[column - p : column - p + 2])]
    for slot in every[:: -(-len(every) // _LEVELS)]:
        slots = raw.slots.copy()
        slots[column - p] = slot
        yield replace(raw, slots=slots)


def _change(rows: Rows, numeric: np.ndarray, theta: np.ndarray) -> np.ndarray:
    return rows.predict(theta) - rows.rebuilt(replace(rows.raw, numeric=numeric)).predict(theta)
