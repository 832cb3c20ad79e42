"""Real groups among the outliers: a large city, say, or the flights that land after midnight.

A wrong cell strikes rows at random, so rows that resemble its row in the other columns are mostly
fine. In a real group they are mostly of the group. Each such group gets a scatter of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._covariance.blame import blame
from dask_mom._covariance.bulk import Bulk
from dask_mom._covariance.measures import DISTANCE, THRESHOLD, Gauge
from dask_mom._covariance.shape import MAX_RANK
from dask_mom._covariance.tails import Tails

_MAX_TRIES = 16
_MIN_ROWS = 20
#: A group differs from the bulk in this many columns at most, and in under half of them. Rows that
#: are far in more come from elsewhere.
_MAX_CELLS = 3
#: Unless it recurs, its median row without those columns is within where 39 normal rows of 40 are.
_ORDINARY = 2.0
_PROBES, _NEIGHBOURS = 64, 8
#: Of a member's neighbours, beyond chance. For errors at random it is 0, give or take 0.02.
_LOCAL_SHARE = 0.15
#: Times the distance at which a value is far. A code or a factor of ten lies beyond it.
_GROSS = 3.0
_PERIODS = 8
#: A group's least deviation in any column, on the bulk's scale.
_LEAST_SPREAD = 0.25
#: A member scores at least this, so that it still ranks above the bulk's rows.
_MEMBER_SCORE = THRESHOLD - 0.25


@dataclass(frozen=True)
class Group:
    scale: Tails  # from the bulk's normal scale to the group's
    gauge: Gauge

    def score(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(self.gauge.score(self.gauge.measure(self.scale.normal(z))), _MEMBER_SCORE)


def find_groups(
    values: np.ndarray, tails: Tails, gauge: Gauge, times: np.ndarray | None, seed: int
) -> tuple[Group, ...]:
    """The real groups in a uniform sample. Candidates share their blamed column and its side.

    Rows whose cells are each ordinary only break a relation that need not be linear. A group with
    far values may be just what the user is looking for, unless the table is a history and has the
    group in nearly every period. `times` places each row in such a table, from 0 to 1.
    """
    if not 2 < values.shape[1] <= MAX_RANK:
        return ()
    z = tails.normal(values)
    flagged = np.flatnonzero(_is_far(gauge, z))
    columns, expected = blame(gauge, z[flagged])
    kinds = 2 * columns + (z[flagged, columns] > expected)
    groups, waiting = [], np.ones(len(flagged), dtype=bool)
    for _ in range(_MAX_TRIES):
        counts = np.bincount(kinds[waiting], minlength=1)
        if counts.max() < _MIN_ROWS:
            break
        own = waiting & (kinds == counts.argmax())
        rows = flagged[own]
        periods = () if times is None else np.unique((times[rows] * _PERIODS).astype(np.intp))
        recurs = len(periods) >= _PERIODS - 1
        cells = _odd_cells(gauge, z[rows], THRESHOLD if recurs else _ORDINARY)
        rows = rows[~_has_far_value(values[rows], tails, gauge, _GROSS if recurs else 1.0)]
        if cells and len(rows) >= _MIN_ROWS and _is_local(z, rows, flagged, cells):
            groups.append(_fit_group(z[rows], tails.ties, seed))
            waiting[waiting] = groups[-1].score(z[flagged[waiting]]) > THRESHOLD
            if np.count_nonzero(waiting & own) <= own.sum() / 2:
                continue  # those that are left may be a group too
        waiting &= ~own
    return tuple(groups)


def _is_far(gauge: Gauge, z: np.ndarray) -> np.ndarray:
    return gauge.score(gauge.measure(z)) > THRESHOLD


def _odd_cells(gauge: Gauge, z: np.ndarray, limit: float) -> list[int]:
    """The few columns without which most of these rows are within `limit`, if a few will do."""
    z = z.copy()
    cells: list[int] = []
    while len(cells) < min(_MAX_CELLS, (z.shape[1] - 1) // 2):
        cells.append(int(np.bincount(blame(gauge, z)[0]).argmax()))
        z[:, cells[-1]] = np.nan
        if np.median(gauge.measure(z).joint[:, DISTANCE]) < limit:
            return cells
    return []


def _has_far_value(values: np.ndarray, tails: Tails, gauge: Gauge, slack: float) -> np.ndarray:
    shrunk = tails.centre + (values - tails.centre) / slack
    return (np.abs(tails.normal(shrunk)) > THRESHOLD + gauge.allowance).any(axis=1)


def _is_local(z: np.ndarray, rows: np.ndarray, flagged: np.ndarray, cells: list[int]) -> bool:
    """Whether the nearest neighbours of `rows`, in the other columns, are often outliers too."""
    rest = np.nan_to_num(np.delete(z, cells, axis=1)).clip(-2 * THRESHOLD, 2 * THRESHOLD)
    probes = rest[rows[:_PROBES]]
    squares = (probes**2).sum(axis=1)[:, None] - 2 * probes @ rest.T + (rest**2).sum(axis=1)
    squares[squares < 1e-9] = np.inf  # copies of a row are no evidence
    nearest = np.argpartition(squares, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    chance = len(flagged) / len(z)
    return bool(np.isin(nearest, flagged).mean() > chance + _LOCAL_SHARE * (1 - chance))


def _fit_group(z: np.ndarray, ties: np.ndarray, seed: int) -> Group:
    counts = np.maximum(np.count_nonzero(~np.isnan(z), axis=0), 1)
    centre = np.nansum(z, axis=0) / counts
    spread = np.sqrt(np.nansum((z - centre) ** 2, axis=0) / counts)
    scale = Tails.straight(centre, np.maximum(spread, _LEAST_SPREAD))
    ties = np.where(spread < _LEAST_SPREAD, 1.0, ties)
    return Group(scale, Bulk.fit(scale.normal(z), ties, seed).fitted_gauge())
