"""How far each feature's values go in clean rows, so that a long tail is told from an error."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_mom._kernels import screen
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.fences import FAR, Fences
from dask_mom._schema.rows import Rows
from dask_mom._stored import stored

_QUARTILES_APART = 1.349  # in Gaussian deviations
_OUTER_RANK, _INNER_RANK = 3, 90  # between these two the tail's frequency falls thirtyfold
_GROWTH = (2.0, 30.0)  # the least and most by which a limit exceeds the outer value
_GAP = 4.0  # a value this many times as far as the one before it is no part of the tail
_GAPLESS = 3.0  # deviations within which a column may have any gaps


class Measures(NamedTuple):
    eta: np.ndarray  # the linear prediction
    leverage: np.ndarray  # the largest robust deviation among the numeric features
    reach: np.ndarray  # the largest distance from the centre, over that of the column's limit


@stored("feature_limits")
@dataclass(frozen=True)
class Limits:
    spread: np.ndarray  # (p,) robust deviations
    fences: Fences  # one box, at least FAR deviations out

    @property
    def centre(self) -> np.ndarray:
        return self.fences.centre[0]

    @cached_property
    def deviations(self) -> Fences:
        """Fences whose reach is in robust deviations."""
        return Fences(self.fences.centre, self.spread[None], self.spread[None])

    def measure(self, rows: Rows, theta: np.ndarray) -> Measures:
        x, schema = rows.numeric, rows.schema
        if not is_dense(x):
            return Measures(rows.dot(theta), self.deviations.reach(x), self.fences.reach(x))
        centre, down, up = self.fences.boxes[0]
        p = schema.n_numeric
        slopes = theta[:p] / schema.spread if theta.ndim == 1 else np.zeros(p)
        eta, leverage, reach = screen.sweep(
            strided(x), schema.shift, slopes, centre, 1.0 / self.spread, down, up
        )
        if theta.ndim > 1:
            return Measures(rows.dot(theta), leverage, reach)
        eta += schema.one * theta[-1]
        effects = np.append(theta[:-1], 0.0)
        for slots in rows.slots:
            eta += effects[slots]
        return Measures(eta, leverage, reach)


def learn_limits(rows: Rows, trusted: np.ndarray, telling: np.ndarray | None = None) -> Limits:
    """Extrapolate each side of each column from the rows under the mask `trusted`.

    `telling` (p,) is the distance from the centre past which a wrong value would show in the
    target. Values beyond it are real, even across a gap, if most rows out there are trusted.
    """
    schema = rows.schema
    if not trusted.any():
        trusted = np.ones(len(rows), dtype=bool)
    if not is_dense(rows.numeric):
        return _pooled_limits(rows.take(trusted))
    lines = np.array(rows.numeric[trusted].T, dtype=np.float64, order="C")
    lines.sort(axis=1)
    lower, centre, upper = lines[:, (lines.shape[1] * np.array([1, 2, 3])) // 4].T
    # The scan's spread includes the bad rows, which can only widen it.
    own = np.where(schema.indicator | (upper == lower), np.inf, (upper - lower) / _QUARTILES_APART)
    spread = np.minimum(schema.spread, own)
    spread = np.where(schema.indicator, np.maximum(spread, 1.0), spread)
    lines = (lines - centre[:, None]) / spread[:, None]
    middle, sides = lines.shape[1] // 2, []
    for sign, side in ((-1.0, -lines[:, middle::-1]), (1.0, lines[:, middle:])):
        ends = _ends(side)
        for j in np.flatnonzero(ends < side.shape[1]) if telling is not None else ():
            distance = side[j, ends[j]] * spread[j]
            beyond = sign * (rows.numeric[:, j] - centre[j]) >= distance / 2
            if telling is not None and distance > telling[j] and trusted[beyond].mean() > 0.5:
                ends[j] = side.shape[1]
        sides.append((_extrapolate(side, ends) * spread)[None])
    return Limits(spread, Fences(centre[None], *sides))


def _pooled_limits(rows: Rows) -> Limits:
    """One limit for all columns of a sparse matrix, where each alone has too few values."""
    x, schema = rows.numeric, rows.schema
    spread = np.where(schema.indicator, np.maximum(schema.spread, 1.0), schema.spread)
    sizes = np.abs(x.data - schema.centre[x.indices]) / spread[x.indices]
    side = np.sort(np.append(sizes, 0.0))[None]
    distance = (_extrapolate(side, _ends(side)) * spread)[None]
    return Limits(spread, replace(Fences.around(schema), below=distance, above=distance))


def _ends(side: np.ndarray) -> np.ndarray:
    """How many of each line's ascending deviations come before the first gap."""
    gaps = side[:, 1:] > _GAP * np.maximum(side[:, :-1], _GAPLESS)
    return np.column_stack([gaps, np.ones(len(side), dtype=bool)]).argmax(axis=1) + 1


def _extrapolate(side: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Continue each tail as a power law: a light tail then ends soon, and a heavy one far out."""
    lines = np.arange(len(side))
    outer = side[lines, np.maximum(ends - _OUTER_RANK, 0)]
    inner = side[lines, np.maximum(ends - _INNER_RANK, ends // 2)]
    return np.maximum(FAR, outer * np.clip(outer / np.maximum(inner, 1.0), *_GROWTH))
