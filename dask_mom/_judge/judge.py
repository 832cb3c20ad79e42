"""The judge: which cells of a row are wrong, and why. No verdict depends on another row, save that
an outvoted file is known by all its rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_mom._judge.bounds import BEYOND_LIMITS, Bounds, Wrong
from dask_mom._judge.causes import Cause, Far, File
from dask_mom._judge.cells import Cells, Model
from dask_mom._judge.classes import Classes
from dask_mom._judge.conditional import Conditionals
from dask_mom._judge.marginal import Scale
from dask_mom._judge.tails import CORE
from dask_mom._kernels import scores
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.stand_ins import StandIns

#: The score above which a row is an outlier, where no target sets it.
THRESHOLD = 4.0
_TELLING = 10.0  # deviations by which a cell must move the line for the target to bear it out


@dataclass(frozen=True)
class Found:
    """A row of `causes_`."""

    column: str
    cause: str
    value: float
    n_rows: int
    message: str


class Swept(NamedTuple):
    """What one pass over all rows tells."""

    misfit: np.ndarray  # each target's score given the rest of its row as it stands; or 0
    doubted: np.ndarray  # a mask of the rows that may have a wrong cell
    outvoted: np.ndarray  # a mask of the rows of files that lost the vote
    eta: np.ndarray  # a model's predictions, if they were asked for
    reach: np.ndarray  # `Cells.reach`, if it was asked for


class Examined(NamedTuple):
    wrong: Wrong  # the cells that are wrong by themselves, or for a cause
    misfit: np.ndarray  # as in `Swept`, but without those cells
    outvoted: np.ndarray
    given: Cells
    doubted: np.ndarray  # the places of the rows that got a closer look
    closer: Cells  # those rows, with their wrong cells blank

    def cells(self, rows: np.ndarray | None = None) -> Cells:
        """These ascending rows, by default all, with their wrong cells blank."""
        places = np.full(len(self.given), -1)
        places[self.doubted] = np.arange(len(self.doubted))
        places = places if rows is None else places[rows]
        if (places >= 0).all():
            return self.closer if len(places) == len(self.closer) else self.closer.take(places)
        masks = {j: np.append(mask, False)[places] for j, mask in self.closer.blank.items()}
        return (self.given if rows is None else self.given.take(rows)).without_all(masks)


@dataclass(frozen=True)
class Judge:
    """A cell is wrong if a cause finds it, if it lies beyond its column's limits, or if it lies
    beyond the limits of its law given the rest of the row."""

    schema: Schema  # of the input's columns
    scale: Scale  # to the normal scores of the features, the target and the offset
    limits: np.ndarray  # (2, p + 2) the least and the greatest value that their tails promise
    causes: tuple[Cause, ...] = ()
    target: Conditionals | Classes | None = None
    features: Conditionals | None = None  # those with no limits only serve the blame
    stand_ins: StandIns | None = None
    lenient: bool = False  # whether a cell that has a stand-in costs no row
    distance: float = np.inf  # the limit on a row's Mahalanobis distance, as a normal score
    found: tuple[Found, ...] = ()

    @property
    def threshold(self) -> float:
        """Where the target's good residuals end."""
        if isinstance(self.target, Classes):
            return self.target.limit
        limits = np.zeros(0) if self.target is None else self.target.limits
        return float(np.max(limits[np.isfinite(limits)], initial=0.0)) or THRESHOLD

    @cached_property
    def box(self) -> np.ndarray:
        """The `limits`, less what the causes of single values may find."""
        return self._within([cause.spared for cause in self.causes])

    @cached_property
    def sure_box(self) -> np.ndarray:
        """The `limits`, less what any cause may find."""
        return self._within([cause.sure for cause in self.causes])

    def _within(self, bounds: list[tuple[float, float] | None]) -> np.ndarray:
        box = np.array(self.limits, dtype=np.float64)
        for cause, own in zip(self.causes, bounds, strict=True):
            if own is not None:
                low, high = box[:, cause.column]
                box[:, cause.column] = max(low, own[0]), min(high, own[1])
        return box

    @property
    def laws(self) -> list[Conditionals]:
        ratios = [getattr(cause, "ratio", None) for cause in self.causes]
        laws = [self.target, self.features, *(ratio.sizes for ratio in ratios if ratio)]
        return [law for law in laws if isinstance(law, Conditionals)]

    @property
    def uses_stand_ins(self) -> bool:
        """Whether a fit keeps some rows with stand-ins."""
        return bool(self._mendable.any())

    def is_unusual(self, misfit: np.ndarray) -> np.ndarray:
        """Where a model with a light tail would have flagged the target."""
        return misfit > (3.3 if isinstance(self.target, Classes) else 4.5)

    def kept(self, rows: Rows) -> np.ndarray:
        """A mask of the rows that a fit uses."""
        cells = Cells.of(rows, self.schema)
        return self.kept_after(cells, self.sweep(cells))

    def kept_after(self, cells: Cells, swept: Swept) -> np.ndarray:
        if not self.uses_stand_ins:  # then a target that misses needs no cause to be out
            swept = swept._replace(doubted=swept.doubted & (swept.misfit <= self.threshold))
        return self.keeps(self.examine(cells, swept))

    def keeps(self, examined: Examined) -> np.ndarray:
        wrong, kept = examined.wrong, (examined.misfit <= self.threshold) & ~examined.outvoted
        kept[wrong.rows[~self._mendable[wrong.causes]] if self.uses_stand_ins else wrong.rows] = (
            False
        )
        return kept

    @np.errstate(all="ignore")  # a value near 1e308 overflows, and scores infinity
    def sweep(
        self,
        cells: Cells,
        model: Model | None = None,
        distances: np.ndarray | None = None,
    ) -> Swept:
        """Clear most rows in one pass over memory. For nothing, that also gives the predictions of
        a `model`, and the rows' reach over `distances`."""
        outvoted = File.any_of([cause for cause in self.causes if isinstance(cause, File)], cells)
        if not cells.is_worth_a_sweep:
            predicted = model[0].predict(model[1]) if model else np.empty(0)
            reach = np.empty(0) if distances is None else cells.reach(distances)
            return Swept(self._misfit(cells), np.ones(len(cells), bool), outvoted, predicted, reach)
        law, known = self.target, getattr(self.target, "known", None)
        own = None if law is None or law.terms or law.line is None else (cells.rows, law.line)
        spread = next(each for each in (distances, known, 1.0) if each is not None)
        etas, outside, reach = cells.sweep((own, model), self.sure_box[:, : cells.target], spread)
        misfit = self._misfit(cells, etas[0] if own else None, reach if spread is known else None)
        return Swept(misfit, outside | self._doubted_otherwise(cells), outvoted, etas[1], reach)

    def _doubted_otherwise(self, cells: Cells) -> np.ndarray:
        """For their target or offset, or by a cause that has no bounds."""
        found = np.zeros(len(cells), dtype=bool)
        for column, values in enumerate((cells.rows.target, cells.rows.offset), cells.target):
            if values is not None and len(values):
                found |= (values < self.sure_box[0, column]) | (values > self.sure_box[1, column])
        for cause in self.causes:
            if cause.sure is None and not isinstance(cause, File):
                found |= cause.cells(cells)
        return found

    @np.errstate(all="ignore")
    def examine(self, cells: Cells, swept: Swept | None = None) -> Examined:
        """Look closely at the rows that a sweep leaves in doubt."""
        swept = self.sweep(cells) if swept is None else swept
        rows, misfit = np.flatnonzero(swept.doubted), swept.misfit.copy()
        given = cells if len(rows) == len(cells) else cells.take(rows)
        if not len(rows):
            return Examined(Wrong.of(rows, 0, 0, 0.0), misfit, swept.outvoted, cells, rows, given)
        parts, far, closer = self._by_causes(given)
        if self.uses_stand_ins:
            closer = far.where(self._mendable[far.causes]).blanked(closer)
        if closer is not given:
            misfit[rows] = self._misfit(closer)
        far = far.where(~self._borne_out(given, far, misfit[rows]))
        closer = far.where(self._consulted[far.columns]).blanked(closer)
        wrong = Wrong.joined([*parts, far])
        wrong = wrong._replace(rows=rows[wrong.rows])
        return Examined(wrong, misfit, swept.outvoted, cells, rows, closer)

    def _by_causes(self, cells: Cells) -> tuple[list[Wrong], Wrong, Cells]:
        """The cells that a cause names; those that are merely far; and the `cells` with the first
        kind blank."""
        found = self._bounds.find(cells)
        is_named = self.is_named[found.causes]
        named, far = found.where(is_named), found.where(~is_named)
        needed = self._mendable[named.causes] | self._consulted[named.columns]
        cells = named.where(needed).blanked(cells)
        named = named.where(~np.array([c.is_doubtful for c in self.causes], bool)[named.causes])
        parts = [named._replace(reach=np.clip(named.reach, 2.0, 1e100))]
        for number, cause in enumerate(self.causes):
            if cause.spared is None and not isinstance(cause, File):
                rows = np.flatnonzero(mask := cause.cells(cells))
                for column in cause.columns if len(rows) else ():
                    parts.append(Wrong.of(rows, column, number, 2.0))
                    cells = cells.without(column, mask)
                    far = far.where((far.columns != column) | ~mask[far.rows])
        return parts, far, cells

    @np.errstate(all="ignore")
    def nearness(self, cells: Cells, swept: Swept) -> np.ndarray:
        """How far each row's target goes towards its limit, and in a second line its cells. A row
        with neither above 1 is kept. The sweep's distances must be `room`."""
        out = np.array([swept.misfit / self.threshold, swept.reach])
        near = swept._replace(doubted=swept.doubted & (out <= 1).all(axis=0))
        examined = self.examine(cells, near)
        out[0], out[1, examined.wrong.rows] = examined.misfit / self.threshold, np.inf
        return out

    @cached_property
    def room(self) -> np.ndarray:
        """The distances from each numeric feature's centre to the sides of the `box`."""
        return np.abs(self.box[:, : self.schema.n_numeric] - self.schema.centre)

    def _misfit(
        self, cells: Cells, eta: np.ndarray | None = None, reach: np.ndarray | None = None
    ) -> np.ndarray:
        """`eta` and `reach` are as for `Conditionals.residuals`."""
        if self.target is None or not len(cells.rows.target):
            return np.zeros(len(cells))
        if self.uses_stand_ins and eta is None:
            cells = cells.filled()
        if isinstance(self.target, Classes):
            return self.target.scores(cells, eta)
        residuals = self.target.residuals(cells, eta, reach)
        return largest_calibrated(residuals, self.target.limits, self.threshold)

    def _borne_out(self, cells: Cells, far: Wrong, misfit: np.ndarray) -> np.ndarray:
        """A far value that has a large effect on a straight line is right if the target has it."""
        law, p, found = self.target, cells.target, np.zeros(len(far.rows), dtype=bool)
        if not isinstance(law, Conditionals) or law.line is None or not len(cells.rows.target):
            return found
        possible = (misfit <= self.threshold)[far.rows] & (far.causes == BEYOND_LIMITS)
        if not possible.any():
            return found
        some = cells.take((beyond := far.where(possible)).rows)
        slopes = np.r_[law.line[:p] / self.schema.spread, 1.0, 1.0][beyond.columns]
        effects = np.abs(slopes * (some.at(beyond.columns) - self.centre[beyond.columns]))
        mean, deviation = law.expect(some)
        misses = np.abs(law.response.scores(some.rows.target[None]) - mean)
        telling = effects > np.maximum(_TELLING * deviation, 2 * misses)[0]
        # Two errors may cancel in the line, and then leave an ordinary target.
        telling &= 4 * np.abs(some.rows.target - self.centre[p]) > effects
        found[possible] = telling
        return found

    @cached_property
    def centre(self) -> np.ndarray:
        """A central good value of each feature, of the target and of the offset."""
        return np.clip(self.scale.values(np.zeros((len(self.scale.origin), 1)))[:, 0], *self.box)

    @cached_property
    def is_named(self) -> np.ndarray:
        """For each cause, and last for none, whether it says more than that a cell is far."""
        return np.array([*(not isinstance(cause, Far) for cause in self.causes), False])

    @cached_property
    def _bounds(self) -> Bounds:
        return Bounds.of(self.causes, self.centre, self.box, self.limits)

    @cached_property
    def _mendable(self) -> np.ndarray:
        """For each cause, and last for none, whether a stand-in saves its rows."""
        p = self.schema.n_numeric
        own = [
            c.spared is not None
            and c.column < p
            and (self.lenient or c.is_doubtful or c.value == 0)
            for c in self.causes
        ]
        return np.array([*own, False])

    @cached_property
    def _consulted(self) -> np.ndarray:
        """A mask of the numbers' columns that some law reads."""
        used = [np.r_[law.columns, law.predictors.columns] for law in self.laws]
        own = [column for cause in self.causes if cause.spared is None for column in cause.columns]
        columns = np.concatenate([[self.schema.n_numeric], own, *used])
        return np.isin(np.arange(self.limits.shape[1]), columns)


def largest_calibrated(z: np.ndarray, limits: np.ndarray, threshold: float) -> np.ndarray:
    """Each row's largest size of `z`, which has a column to a line, on a scale where each of the
    `limits` is at the threshold. Small sizes stay as they are, and NaN counts as 0."""
    start = min(CORE, 0.75 * threshold, 0.75 * float(limits.min()))
    z, limits = (np.require(each, float, ["C", "W", "A"]) for each in (z, limits))
    return scores.largest_calibrated(z, limits, start, float(threshold))
