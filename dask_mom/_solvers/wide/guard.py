"""Leverage in a wide table, judged without the target.

Among thousands of columns most clean rows have some large value, and a tight clump of bad rows can
be far from the rest while each of its values looks normal. So the fences are set by how far rows
usually reach, and the leading principal directions get fences of their own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.chunk import is_dense
from dask_mom._schema.fences import FAR, Fences
from dask_mom._schema.rows import Rows
from dask_mom._schema.scaling import NORMAL_MAD
from dask_mom._stored import stored

_LOG_DEVIATIONS = 3.0  # on the log scale, where the largest of many values is nearly normal
_LONG = 3.0  # a sparse row is never far before it is this many times the usual length
_N_DIRECTIONS = 4
_POWER_STEPS = 5  # a clump that can tilt a fit stands well clear of the other eigenvalues
_MIN_CLUMP = 2  # rows; in a wide table any single row is far along its own direction
_MAX_CLUMPED = 0.45  # of the rows; more than that are the table's own clusters
_MIN_VALUES = 20  # from which a sparse column's own spread is trusted
_MIN_CLASS = 5  # rows from which a class's own spread is trusted


@stored("wide_guard")
@dataclass(frozen=True)
class Guard:
    fences: Fences
    units: np.ndarray  # (p,) in which a sparse row's Euclidean length is measured
    length: float  # the fence on that length
    directions: np.ndarray  # (width, q) along which the sample had a far clump
    bounds: np.ndarray  # (2, q) the lower and upper fence along each

    def weights(self, rows: Rows) -> np.ndarray:
        """1 inside the fences and 0 in a clump. Other rows pull as if they were on the fence."""
        reach = np.maximum(
            self.fences.reach(rows.numeric), _lengths(rows, self.units) / self.length
        )
        return np.maximum(reach, 1.0) ** -2.0 * ~self.clumps(rows).any(axis=1)

    def clumps(self, rows: Rows) -> np.ndarray:
        """Whether each row is far along each direction, shape (n, q)."""
        if not self.directions.size:
            return np.zeros((len(rows), 0), dtype=bool)
        along = rows.dot(self.directions)
        return (along < self.bounds[0]) | (along > self.bounds[1])

    def keeping(self, chosen: np.ndarray) -> Guard:
        """The same guard with only the `chosen` directions."""
        return replace(self, directions=self.directions[:, chosen], bounds=self.bounds[:, chosen])


def build_guard(rows: Rows, seed: int) -> Guard:
    """Fences that are wide enough for the typical rows of every class."""
    schema, groups = rows.schema, _groups(rows)
    units = _sparse_units(rows) if schema.sparse else schema.spread
    floored = replace(schema, spread=units)
    reach, lengths = Fences.around(floored).reach(rows.numeric), _lengths(rows, units)
    widening = max(1.0, *(log_fence(reach[group], _LOG_DEVIATIONS, 1.0) for group in groups))
    length = max(log_fence(lengths[group], _LOG_DEVIATIONS, _LONG) for group in groups)
    fences = Fences.around(floored, FAR * widening)
    guard = Guard(fences, units, length or 1.0, np.zeros((schema.width, 0)), np.zeros((2, 0)))
    if schema.sparse or not schema.n_numeric:
        return guard  # the principal directions of sparse rows are their ordinary topics
    directions = _principal_directions(rows, guard.weights(rows), seed)
    along = rows.dot(directions)
    bounds = np.array([_bounds(along[group]) for group in groups])
    widest = np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])
    guard = replace(guard, directions=directions, bounds=widest)
    far = guard.clumps(rows)
    so_far = np.logical_or.accumulate(far, axis=1).mean(axis=0)
    return guard.keeping((far.sum(axis=0) >= _MIN_CLUMP) & (so_far <= _MAX_CLUMPED))


def log_fence(sizes: np.ndarray, deviations: float, least: float) -> float:
    """An upper fence for the positive `sizes`, at `least` times their median or more."""
    logs = np.log(sizes[sizes > 0])
    if not len(logs):
        return 0.0
    centre = np.median(logs)
    spread = np.median(np.abs(logs - centre)) / NORMAL_MAD
    return float(np.exp(centre + max(deviations * spread, np.log(least))))


def _groups(rows: Rows) -> list[np.ndarray]:
    classes = [rows.target == k for k in range(len(rows.schema.classes or ()))]
    return [np.ones(len(rows), dtype=bool), *(own for own in classes if own.sum() >= _MIN_CLASS)]


def _sparse_units(rows: Rows) -> np.ndarray:
    """A spread from a handful of values can be tiny by chance, so the usual one is its floor."""
    spread = rows.schema.spread
    counts = np.bincount(rows.numeric.indices, minlength=len(spread))
    usual = np.median(spread[counts > 0]) if counts.any() else 1.0
    return np.where(counts < _MIN_VALUES, np.maximum(spread * (counts > 0), usual), spread)


def _lengths(rows: Rows, units: np.ndarray) -> np.ndarray:
    if is_dense(rows.numeric):
        return np.zeros(len(rows))
    x = rows.numeric
    values = x.data / units[x.indices]
    owners = np.repeat(np.arange(len(rows)), np.diff(x.indptr))
    return np.sqrt(np.bincount(owners, values**2, len(rows)))


def _principal_directions(rows: Rows, weights: np.ndarray, seed: int) -> np.ndarray:
    """The leading ones among the continuous columns, by subspace iteration."""
    schema = rows.schema
    continuous = np.zeros((schema.width, 1))
    continuous[: schema.n_numeric, 0] = ~schema.indicator
    along = np.random.default_rng([seed, 1]).standard_normal((len(rows), _N_DIRECTIONS))
    for _ in range(_POWER_STEPS):
        along -= np.average(along, axis=0, weights=weights)
        pulled = continuous * rows.tdot(weights[:, None] * along)
        directions = continuous * np.linalg.svd(pulled, full_matrices=False)[0]
        along = rows.dot(directions)
    return directions


def _bounds(along: np.ndarray) -> np.ndarray:
    centre = np.median(along, axis=0)
    spread = np.median(np.abs(along - centre), axis=0) / NORMAL_MAD
    distance = FAR * np.where(spread > 0, spread, np.ptp(along, axis=0) + 1.0)
    return np.array([centre - distance, centre + distance])
