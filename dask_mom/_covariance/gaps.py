"""Rows with gaps under a normal law: what the cells that are there say about the others.

A gap that holds its conditional mean adds nothing to the Mahalanobis distance, so the filled row's
distance is that of its observed cells alone (Little and Rubin, 2019, chapter 11).
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._covariance.shape import MAX_RANK, Shape

_VALUES = 2**21  # in one batch of small matrices
_MOST_FAR = 8  # cells; each pattern of more would cost a large inverse


def fill(shape: Shape, centred: np.ndarray, precision: np.ndarray | None = None) -> None:
    """Put the conditional mean in each NaN of `centred`, and take what the gaps would have told of
    the other cells from their `precision`."""
    gaps = np.isnan(centred)
    if not gaps.any():
        return
    centred[gaps] = 0.0
    pulls = shape.solve(centred)
    for rows, columns, kinds, lines, inverse in _by_pattern(shape, gaps):
        cells = rows[:, None], columns[kinds]
        centred[cells] = -np.einsum("ngh,nh->ng", inverse[kinds], pulls[cells])
        if precision is not None:
            precision[rows] -= np.einsum("kgp,kgp->kp", inverse @ lines, lines)[kinds]


def fill_far(shape: Shape, centred: np.ndarray, far: np.ndarray) -> None:
    """`fill` the gaps and the `far` cells. A row with many of those suggests only the centre."""
    centred[far] = np.nan
    centred[np.count_nonzero(far, axis=1) > _MOST_FAR] = 0.0
    fill(shape, centred)


def fill_with_deviations(shape: Shape, centred: np.ndarray) -> np.ndarray:
    """`fill`, and each cell's standard deviation given the other observed ones; 0 for a gap."""
    gaps = np.isnan(centred)
    precision = np.tile(shape.conditional_deviation**-2, (len(centred), 1))
    fill(shape, centred, precision)
    return np.where(gaps, 0.0, np.maximum(precision, 1e-12) ** -0.5)


def impute(shape: Shape, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`z` with a draw from its conditional law in each gap: a step of stochastic EM.

    The draw is a whole random row, moved so that it passes through the observed cells.
    """
    rows = np.flatnonzero(np.isnan(z).any(axis=1))
    if not len(rows):
        return z
    random = shape.draw(len(rows), rng)
    offsets = z[rows] - random
    fill(shape, offsets)
    z = z.copy(order="K")
    z[rows] = np.where(np.isnan(z[rows]), random + offsets, z[rows])
    return z


def _by_pattern(shape: Shape, gaps: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of rows with equally many gaps, g: the rows; the (k, g) columns of each pattern; each
    row's pattern; those (k, g, p) lines of the precision; and the inverses of their (g, g) blocks.

    A row with more gaps than a scatter has axes is left out, and so keeps the centre in them.
    """
    p, counts = gaps.shape[1], gaps.sum(axis=1)
    for count in np.unique(counts[(counts > 0) & (counts <= MAX_RANK)]):
        alike, step = np.flatnonzero(counts == count), max(1, _VALUES // (count * p))
        for rows in (alike[start : start + step] for start in range(0, len(alike), step)):
            packed = np.ascontiguousarray(np.packbits(gaps[rows], axis=1))
            patterns = packed.view(f"V{packed.shape[1]}").ravel()
            _, first, kinds = np.unique(patterns, return_index=True, return_inverse=True)
            columns = np.nonzero(gaps[rows[first]])[1].reshape(-1, count)
            lines = shape.precision_lines(columns)
            block = np.take_along_axis(lines, columns[:, None, :], axis=2)
            yield rows, columns, kinds, lines, np.linalg.inv(block)
