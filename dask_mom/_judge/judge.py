"""The judge: a verdict on each row that depends on no other row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from dask_mom._judge.cells import FAR, Cells, measure
from dask_mom._judge.effects import bend, effects, left_open
from dask_mom._judge.tails import GAP
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

_MANY = 16  # far cells, for their fate to say something of the rest


class Doubt(NamedTuple):
    """Why the reference's prediction for a far row may be off, with nothing wrong in the row."""

    bend: np.ndarray | float = 0.0  # the part of it that a long tail need not bear out
    error: np.ndarray | float = 0.0  # its standard error, in scales of the residuals
    gaps: np.ndarray | float = 0.0  # the deviation of what the row's missing cells would add to it


class Target(Protocol):
    """What good targets look like around the reference's predictions."""

    @property
    def threshold(self) -> float:
        """Where their scores end."""

    @property
    def scale(self) -> float:
        """The size of a typical residual."""

    def scales(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        """That of each row's."""

    def score(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        """In standard deviations; higher is worse. Doubt can only lower it."""

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each row, bounds on the prediction within which the score is surely no wrong one."""

    def is_unusual(self, score: np.ndarray) -> np.ndarray:
        """Where a model with a light tail would have flagged the row."""

    def tells(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        """Whether a target that fits `eta` shows that this `effect` of one cell is real."""

    def explains(self, rows: Rows, eta: np.ndarray, effect: np.ndarray) -> np.ndarray:
        """Whether this `effect` of one cell is what makes the target misfit."""

    def expected(self, rows: Rows, eta: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The change of a cell, in its deviations, that the target asks for. `slopes` are the
        cell's effect per deviation."""


class Scores(NamedTuple):
    score: np.ndarray  # the row is wrong above the threshold
    target: np.ndarray  # the target's own score
    eta: np.ndarray  # the reference's prediction
    reach: np.ndarray  # towards the cells' limits


@dataclass(frozen=True)
class Judge:
    """A row is wrong if its target is, or if it has a wrong cell that the target does not vouch
    for."""

    schema: Schema
    theta: np.ndarray  # the reference fit
    cells: Cells
    target: Target
    known: np.ndarray  # (p,) the distance at which a slope's error is one scale of the residuals
    vouches: bool  # whether a target that fits clears a wrong-looking cell
    margin: float = 1.0  # with no target, cells are judged at their limits over this
    codes: tuple[float, ...] = ()  # targets that are wrong in any row

    @property
    def threshold(self) -> float:
        return self.target.threshold

    @np.errstate(all="ignore")  # a value near 1e308 overflows, and scores infinity
    def kept(self, rows: Rows) -> np.ndarray:
        """Where `scores` is within the threshold. Most rows pass without a closer look."""
        eta, reach = measure(self.cells, rows, self.theta)
        fits = self._target_score(rows, eta, Doubt()) <= self.threshold
        kept = fits & (reach <= 1)
        doubtful = np.flatnonzero(~kept & ((reach <= 1) | self.vouches))
        if len(doubtful):
            found = self._scores(rows.take(doubtful), eta[doubtful], reach[doubtful])
            kept[doubtful] = found.score <= self.threshold
        return kept

    @np.errstate(all="ignore")
    def scores(self, rows: Rows) -> Scores:
        eta, reach = measure(self.cells, rows, self.theta)
        if len(rows.target):
            return self._scores(rows, eta, reach)
        return Scores(reach * self.margin * self.threshold, np.zeros(len(rows)), eta, reach)

    @np.errstate(all="ignore")
    def nearness(self, rows: Rows) -> np.ndarray:
        """How far each row's target goes towards its limit, and in a second line its cells. A row
        with neither above 1 is kept."""
        eta, reach = measure(self.cells, rows, self.theta)
        return np.array([self._target_score(rows, eta, Doubt()) / self.threshold, reach])

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A row with no wrong cell is kept if the reference's prediction is within these bounds."""
        low, high = self.target.sure(rows)
        for code in self.codes:
            low[rows.target == code] = np.nan
        return low, high

    def effects(self, rows: Rows, columns: np.ndarray) -> np.ndarray:
        """What each row's cell in its entry of `columns` adds to the reference's prediction."""
        return effects(rows, self.theta, self.cells, columns)

    def _target_score(self, rows: Rows, eta: np.ndarray, doubt: Doubt) -> np.ndarray:
        score = self.target.score(rows, eta, doubt)
        for code in self.codes:
            np.fmax(score, GAP * self.threshold, out=score, where=rows.target == code)
        return score

    def _scores(self, rows: Rows, eta: np.ndarray, reach: np.ndarray) -> Scores:
        own = self._target_score(rows, eta, doubt_of(rows, self.theta, self.cells, self.known))
        own[np.isnan(own)] = np.inf
        wrong = reach > 1
        if self.vouches and len(fitting := np.flatnonzero(wrong & (own <= self.threshold))):
            far = rows.take(fitting)
            own_effects = self.effects(far, self.cells.worst(far.raw.numeric, self.cells.limit)[1])
            wrong[fitting] = ~self.target.tells(far, eta[fitting], own_effects)
        return Scores(
            np.maximum(own, np.where(wrong, reach * self.threshold, 0.0)), own, eta, reach
        )


def without_luck(judge: Judge, rows: Rows) -> Judge:
    """Where most far cells of a kind are shown to be wrong, the rest fit by luck, and would pin the
    fit with their leverage. So the limit moves in to the edge, or to where leverage begins, and no
    target vouches past it."""
    cells = judge.cells
    far = rows.take(cells.reach(rows.raw.numeric, cells.edge) > 1)
    kept, columns = judge.kept(far), cells.worst(far.raw.numeric, cells.edge)[1]
    sides = columns + len(cells.centre) * (cells.gaps(far.raw.numeric, columns) > 0)
    counts, n_kept = (np.bincount(sides, w, cells.edge.size).reshape(2, -1) for w in (None, kept))
    nearest = np.clip(FAR * cells.spread, cells.edge, cells.limit)
    limit = np.where((counts > _MANY) & (4 * n_kept < counts), nearest, cells.limit)
    wrong = cells.reach(far.raw.numeric, limit) > 1
    lucky = wrong.sum() > _MANY and kept[wrong].mean() < 0.5
    return replace(judge, cells=replace(cells, limit=limit), vouches=not lucky)


def with_codes(judge: Judge, far: Rows) -> Judge:
    """A target that several `far` rows share, and that most of them contradict, is a code such as
    9999. The rest fit by luck."""
    values, places, counts = np.unique(far.target, return_inverse=True, return_counts=True)
    kept = np.bincount(places, judge.kept(far), len(values))
    codes = np.flatnonzero((counts > 2) & (2 * kept < counts))
    commonest = codes[np.argsort(-counts[codes], kind="stable")[:_MANY]]
    return replace(judge, codes=tuple(values[commonest].tolist()))


def doubt_of(rows: Rows, theta: np.ndarray, cells: Cells, known: np.ndarray) -> Doubt:
    error = np.minimum(cells.reach(rows.raw.numeric, known), 1e100)
    return Doubt(bend(rows, theta, cells), error, left_open(rows, theta, cells))
