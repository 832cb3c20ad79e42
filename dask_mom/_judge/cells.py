"""The one rule for leverage: how far the good values of each numeric column go."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_mom._judge.groups import RealGroups
from dask_mom._judge.tails import CORE, GAP, fit_tails, tally
from dask_mom._kernels import reach as kernels
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import Matrix, is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample

#: Robust deviations that Gaussian columns never reach. A value beyond them has leverage.
FAR = 6.0
_FEWEST = 8  # values off its centre that a column needs, before any of them can be in doubt
_MODE = 0.25  # values that are this share of a column, and cut off by no gap, are a second mode
_MAX_GROUPS = 4  # real groups on one side of a column


@dataclass(frozen=True)
class Cells:
    """Distances from each column's centre, in the user's units: below it, then above."""

    centre: np.ndarray  # (p,)
    spread: np.ndarray  # (p,) robust deviations
    straight: np.ndarray  # (2, p) past this a long tail's effect may bend; infinite for a short one
    edge: np.ndarray  # (2, p) past this a value is suspect: its target must bear it out
    limit: np.ndarray  # (2, p) past this it is an error

    def reach(self, x: Matrix, distances: np.ndarray) -> np.ndarray:
        """Each row's largest distance from the centre, as a multiple of `distances`."""
        if is_dense(x):
            zero = np.zeros(len(self.centre))  # a sweep waits on memory, so the product is free
            return kernels.product_and_reach(strided(x), zero, zero, self.box(distances))[1]
        return self.worst(x, distances)[0]

    def worst(self, x: Matrix, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`reach`, and the column that sets it."""
        centre, down, up = self.box(distances)
        if is_dense(x):
            return kernels.worst(strided(x), centre, down, up)
        rows, columns, gaps = off_centre(x, centre)
        values = np.maximum(gaps * up[columns], -gaps * down[columns])
        most, column = np.zeros(x.shape[0]), np.zeros(x.shape[0], dtype=np.intp)
        np.maximum.at(most, rows, values)
        at_most = values == most[rows]
        column[rows[at_most]] = columns[at_most]
        return most, column

    def box(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arguments `centre`, `down` and `up` of the kernels."""
        down, up = 1.0 / np.broadcast_to(distances, (2, len(self.centre)))
        return np.array(self.centre, dtype=np.float64), down, up

    def gaps(self, x: Matrix, columns: np.ndarray) -> np.ndarray:
        """Each row's distance from the centre in its entry of `columns`, with its sign."""
        return np.asarray(x[np.arange(x.shape[0]), columns]).ravel() - self.centre[columns]

    @cached_property
    def long(self) -> np.ndarray:
        """The columns that have a long tail."""
        return np.flatnonzero(np.isfinite(self.straight).any(axis=0))

    def extrapolation(self, x: Matrix, slopes: np.ndarray) -> np.ndarray:
        """The part of ``x @ slopes`` that comes from far out in long tails."""
        if len(self.long) and is_dense(x) and slopes.ndim == 1:
            boxes = (np.array(a, np.float64, order="C") for a in (self.straight, self.edge))
            return kernels.overhang(strided(x), self.centre.astype(float), *boxes, slopes.copy())
        out = np.zeros((x.shape[0], *slopes.shape[1:]))
        if len(self.long):
            rows, columns, gaps = off_centre(x, self.centre, self.straight)
            place = (gaps > 0).astype(np.intp), columns
            far = np.abs(gaps) <= self.edge[place]
            beyond = gaps[far] - np.copysign(self.straight[place][far], gaps[far])
            np.add.at(out, rows[far], (slopes[columns[far]].T * beyond).T)
        return out


def off_centre(
    x: Matrix, centre: np.ndarray, least: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the column and the signed distance of each value that is more than `least` from its
    column's centre."""
    below, above = np.broadcast_to(least, (2, len(centre)))
    if is_dense(x):
        rows, columns = kernels.outside(strided(x), centre - below, centre + above)
        return rows, columns, x[rows, columns] - centre[columns]
    from scipy import sparse

    ones = sparse.csr_array(np.ones((x.shape[0], 1)))
    gaps = sparse.coo_array(x - ones @ sparse.csr_array(centre[None]))
    far = (gaps.data < -below[gaps.col]) | (gaps.data > above[gaps.col])
    return gaps.row[far], gaps.col[far], gaps.data[far]


def _sizes(rows: Rows) -> tuple[np.ndarray, ...]:
    """The values off their centres, for `fit_tails`: a side, a size in deviations, and a count."""
    x, centre, spread = rows.numeric, rows.schema.centre, rows.schema.spread
    if is_dense(x) and x.shape[0] > x.shape[1]:
        return tally(x, centre, spread)
    _, columns, gaps = off_centre(x, centre)
    return columns + len(centre) * (gaps > 0), np.abs(gaps) / spread[columns], np.ones(len(gaps))


def learn_cells(sample: Sample, predictors: np.ndarray, groupings: list[np.ndarray]) -> Cells:
    """Follow each side of each column out to its end, and on through every group that is real.

    `predictors` and `groupings` are what the target adds to the evidence: see `RealGroups`.
    """
    rows, expansion = sample.rows.raw, float(sample.expansion.max())
    centre, spread, p = rows.schema.centre, rows.schema.spread, rows.schema.n_numeric
    owners, columns, gaps = off_centre(rows.numeric, centre, CORE * spread)
    sides, sizes = columns + p * (gaps > 0), np.abs(gaps) / spread[columns]
    lines, distances, counts = _sizes(rows)
    edge, last = np.full(2 * p, CORE), np.zeros(2 * p)
    judged = np.tile(np.bincount(lines % p, counts, p) >= _FEWEST, 2)
    np.maximum.at(last, sides[~judged[sides]], sizes[~judged[sides]])
    edge[~judged] = GAP * np.maximum(last[~judged], CORE)
    floors, cut_off = np.full(2 * p, CORE), np.zeros(2 * p, dtype=bool)
    doubted = np.full(2 * p, np.inf)
    evidence: RealGroups | None = None
    for _ in range(_MAX_GROUPS):
        used = slice(None) if judged.all() else judged[lines]
        values = (np.cumsum(judged) - 1)[lines[used]], distances[used]
        edge[judged], last[judged] = fit_tails(*values, floors[judged], expansion, counts[used])
        beyond = np.flatnonzero(sizes > edge[sides])
        if not len(beyond):
            break
        evidence = evidence or RealGroups(
            rows, owners[beyond], columns[beyond], predictors, groupings
        )
        beyond = beyond[judged[sides[beyond]]]
        beyond, judged = beyond[np.lexsort((sizes[beyond], sides[beyond]))], np.zeros_like(judged)
        for suspects in np.split(beyond, np.flatnonzero(np.diff(sides[beyond])) + 1):
            if not len(suspects):
                continue
            side, own = sides[suspects[0]], sizes[suspects]
            group = suspects[: np.append(own[1:] > GAP * own[:-1], True).argmax() + 1]
            verdict = _verdict(
                evidence, sample, side % p, owners[group], sizes[group] / max(last[side], CORE)
            )
            cut_off[side], judged[side] = verdict == "wrong", verdict != "wrong"
            floors[side] = sizes[group[-1]] * 1.01
            if verdict != "real":
                doubted[side] = min(doubted[side], edge[side])
            if verdict == "open":  # errors may yet lie further along the same run of values
                floors[side] = min(floors[side], GAP * edge[side])
        edge[judged] = floors[judged]
        if not judged.any():
            break
    # Where errors reach down to the edge, and no other cell gives their rows away, it is the limit.
    near = (sizes > edge[sides]) & (sizes <= FAR)
    alone = np.bincount(owners, sizes > FAR, len(rows))[owners] == 0
    before = np.where(np.bincount(sides, near * (2.0 * alone - 1), 2 * p) > 0, 0.0, FAR)
    limit = np.maximum(edge, np.where(cut_off, before, GAP * np.maximum(last, CORE)))
    edge = np.minimum(edge, doubted)
    straight = np.where(last > FAR, CORE, np.inf)
    return Cells(centre, spread, *(spread * d.reshape(2, p) for d in (straight, edge, limit)))


def _verdict(
    evidence: RealGroups, sample: Sample, column: int, group: np.ndarray, gaps: np.ndarray
) -> str:
    """On a run of far values at `gaps` times the last ordinary one's distance.

    The wider the gap, the more it takes to show that they are right. Values that are "explained" by
    a level, or left "open", stay suspect: their targets must bear them out.
    """
    nearest, middle = np.quantile(gaps, [0.1, 0.5])
    share = sample.expansion[group].sum() / sample.n_rows
    remote = nearest > GAP and middle > GAP**2
    if evidence.is_predicted(column, group):
        return "real"
    random = middle > GAP and not evidence.differs(column, group[group < sample.n_uniform])
    if share > _MODE and not remote and not (random and nearest > GAP):
        return "real"
    if evidence.fills_levels(column, group, remote):
        return "explained"
    return "wrong" if remote or (random and share < _MODE / 2) else "open"


def measure(cells: Cells, rows: Rows, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The prediction, and the reach towards the limits: for dense rows, in one sweep."""
    schema, p = rows.schema, rows.schema.n_numeric
    if theta.ndim > 1 or not is_dense(rows.numeric) or rows.has_terms:
        eta, reach = rows.predict(theta), cells.reach(rows.raw.numeric, cells.limit)
        if rows.undefined is not None:
            eta[rows.undefined >= 0], reach[rows.undefined >= 0] = np.nan, np.inf
        return eta, reach
    slopes, box = theta[:p] / schema.spread, cells.box(cells.limit)
    eta, reach = kernels.product_and_reach(strided(rows.numeric), schema.shift, slopes, box)
    return rows.completed(eta, theta), reach
