"""The judge: which cells of a row are wrong, and why. No verdict depends on another row, save that
an outvoted file is known by all its rows."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dask_mom._judge.causes import Cause, Far, File
from dask_mom._judge.cells import Cells, off_centre
from dask_mom._judge.classes import Classes
from dask_mom._judge.conditional import Conditionals
from dask_mom._judge.marginal import Scale
from dask_mom._judge.tails import CORE
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema
from dask_mom._schema.stand_ins import StandIns

#: The score above which a row is an outlier, where no target sets it.
THRESHOLD = 4.0
BEYOND_LIMITS = -1  # in place of a cause's number
_FEW_ROWS = 8192  # for which a sweep saves nothing
_TELLING = 10.0  # deviations by which a cell must move the line for the target to bear it out


@dataclass(frozen=True)
class Found:
    """A row of `causes_`."""

    column: str
    cause: str
    value: float
    n_rows: int
    message: str


class Wrong(NamedTuple):
    """Wrong cells, one to an entry."""

    rows: np.ndarray
    columns: np.ndarray
    causes: np.ndarray  # places among the judge's causes, or BEYOND_LIMITS
    reach: np.ndarray  # how far the cell lies, over how far it might: above 1

    def take(self, entries: np.ndarray) -> Wrong:
        return Wrong(*(part[entries] for part in self))


class Examined(NamedTuple):
    wrong: Wrong  # the cells that are wrong by themselves, or for a cause
    cells: Cells  # with those blank
    misfit: np.ndarray  # each target's score given the rest of its row; 0 where it has none
    outvoted: np.ndarray  # the rows of files that lost the vote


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

    @cached_property
    def is_plain(self) -> bool:
        """Whether a row is good if its cells are in the `sure_box` and its target is `sure`."""
        law, (low, high), centre = self.target, self.sure_box[:, :-2], self.schema.centre
        straight = law is None or law.terms is None
        if isinstance(law, Conditionals):
            straight &= law.is_plain_line and not law.response.unit.any()
        bounded = all(cause.sure is not None for cause in self.causes)
        return straight and bounded and bool(((low < centre) & (centre < high)).all())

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
        cells, law = Cells.of(rows, self.schema), self.target
        is_line = self.is_plain and law is not None and len(rows.target) > 0
        if not is_line or self.uses_stand_ins or len(rows) > _FEW_ROWS:
            return self.keeps(self.examine(cells))
        # These are mostly what a sweep has left. A target that misses needs no cause to be out.
        with np.errstate(all="ignore"):
            kept = self._misfit(cells) <= self.threshold
        if kept.any():
            kept[kept] = self.keeps(self.examine(cells.take(kept)))
        return kept

    def keeps(self, examined: Examined) -> np.ndarray:
        wrong, _, misfit, outvoted = examined
        kept = (misfit <= self.threshold) & ~outvoted
        kept[wrong.rows[~self._mendable[wrong.causes]]] = False
        return kept

    @np.errstate(all="ignore")  # a value near 1e308 overflows, and scores infinity
    def examine(self, cells: Cells) -> Examined:
        """Under a plain judge, one compiled sweep clears most rows."""
        law, rows, p = self.target, cells.rows, cells.target
        swept = self.is_plain and law is not None and is_dense(rows.numeric) and len(rows.target)
        if (
            not swept
            or law is None
            or law.line is None
            or law.line.ndim > 1
            or len(cells) < _FEW_ROWS
        ):
            return self._examine(cells)
        eta, reach = cells.sweep(law.line, np.abs(self.sure_box[:, :p] - self.schema.centre))
        low, high = self.sure(rows)
        sure = (reach < 1) & (low < eta) & (eta < high)
        sure &= ~np.logical_or.reduce([np.zeros(len(cells), bool), *cells.blank.values()])
        misfit = self._misfit(cells, eta)
        if sure.all():
            return Examined(_entries(np.zeros(0, np.intp), 0, 0, 0.0), cells, misfit, ~sure)
        rest, outvoted = np.flatnonzero(~sure), np.zeros(len(cells), dtype=bool)
        found, blank = self._examine(cells.take(rest)), {}
        misfit[rest] = found.misfit
        for column, mask in found.cells.blank.items():
            blank[column] = outvoted.copy()
            blank[column][rest] = mask
        wrong = found.wrong._replace(rows=rest[found.wrong.rows])
        return Examined(wrong, replace(cells, blank=blank), misfit, outvoted)

    def _examine(self, cells: Cells) -> Examined:
        files = [cause for cause in self.causes if isinstance(cause, File)]
        outvoted, given = File.any_of(files, cells), cells
        parts, far, cells = self._single_values(cells)
        for number, cause in enumerate(self.causes):
            if cause.spared is None and not isinstance(cause, File):
                rows = np.flatnonzero(mask := cause.cells(cells))
                for column in cause.columns:
                    parts.append(_entries(rows, column, number, 2.0))
                    cells = cells.without(column, mask)
        far = _not_blank(far, cells)
        cells = _without(cells, far.take(self._mendable[far.causes]))
        misfit = self._misfit(cells)
        if len(far.rows):
            far = far.take((far.causes != BEYOND_LIMITS) | ~self._borne_out(given, far, misfit))
            cells = _without(cells, far.take(np.isin(far.columns, self._consulted)))
        wrong = Wrong(*map(np.concatenate, zip(*parts, far, strict=True)))
        return Examined(wrong, cells, misfit, outvoted)

    @np.errstate(all="ignore")
    def nearness(self, rows: Rows) -> np.ndarray:
        """How far each row's target goes towards its limit, and in a second line its cells. A row
        with neither above 1 is kept."""
        cells = Cells.of(rows, self.schema)
        examined, p = self.examine(cells), self.schema.n_numeric
        reach = cells.reach(np.abs(self.box[:, :p] - self.schema.centre))
        reach[examined.wrong.rows] = np.inf
        return np.array([examined.misfit / self.threshold, reach])

    def sure(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For a plain judge, the bounds on the line within which each row's target is good."""
        law, y, p = self.target, rows.target, self.schema.n_numeric
        if isinstance(law, Classes):
            low, high = law.sure(rows)
        else:
            room = np.full(2, np.inf) if law is None else 0.999 * law.limits[:, 0] * law.deviation
            low, high = y - room[1], y + room[0]
            low[(y < self.sure_box[0, p]) | (y > self.sure_box[1, p])] = np.nan
        if rows.offset is not None:
            low[(rows.offset < self.sure_box[0, -1]) | (rows.offset > self.sure_box[1, -1])] = (
                np.nan
            )
        return low, high

    def _single_values(self, cells: Cells) -> tuple[list[Wrong], Wrong, Cells]:
        """The cells outside the box that a cause names; those that are merely far, which a later
        cause may yet name; and the `cells` with the first kind blank."""
        suspects, parts = self._outside_box(cells), []
        unnamed, far = np.ones(len(suspects.rows), dtype=bool), suspects.causes == BEYOND_LIMITS
        for column in np.intersect1d(suspects.columns, list(self._by_column)).tolist():
            entries = np.flatnonzero(suspects.columns == column)
            some = cells.take(suspects.rows[entries])
            for number in reversed(self._by_column[column]):
                own, cause = entries[self.causes[number].cells(some)], self.causes[number]
                suspects.causes[own], far[own], unnamed[own] = number, True, isinstance(cause, Far)
        named = suspects.take(~unnamed)
        needed = self._mendable[named.causes] | np.isin(named.columns, self._consulted)
        cells = _without(cells, named.take(needed))
        named = named.take(
            ~np.array([cause.is_doubtful for cause in self.causes], bool)[named.causes]
        )
        parts.append(named._replace(reach=np.clip(named.reach, 2.0, 1e100)))
        return parts, suspects.take(far & unnamed), cells

    def _outside_box(self, cells: Cells) -> Wrong:
        """Those within the limits have the cause 0 for now."""
        p, box, centre = cells.target, self.box, self.centre
        found = [off_centre(cells.rows.numeric, centre[:p], box[:, :p])]
        for column, values in enumerate((cells.rows.target, cells.rows.offset), p):
            if values is not None and np.isfinite(box[:, column]).any():
                rows = np.flatnonzero((values < box[0, column]) | (values > box[1, column]))
                found.append((rows, np.full(len(rows), column), values[rows] - centre[column]))
        rows, columns, distances = map(np.concatenate, zip(*found, strict=True))
        place = (distances > 0).astype(np.intp), columns
        reach = np.abs(distances / (box - centre)[place])
        beyond = np.abs(distances) > np.abs(self.limits - centre)[place]
        return _not_blank(
            Wrong(rows, columns, BEYOND_LIMITS * beyond, np.fmax(reach, 1 + 1e-9)), cells
        )

    def _misfit(self, cells: Cells, eta: np.ndarray | None = None) -> np.ndarray:
        """`eta` holds the line's predictions, if those are at hand."""
        if self.target is None or not len(cells.rows.target):
            return np.zeros(len(cells))
        if self.uses_stand_ins and eta is None:
            cells = cells.filled()
        if isinstance(self.target, Classes):
            return self.target.scores(cells, eta)
        residuals = self.target.residuals(cells, eta)
        return np.fmax(largest_calibrated(residuals, self.target.limits, self.threshold), 0.0)

    def _borne_out(self, cells: Cells, beyond: Wrong, misfit: np.ndarray) -> np.ndarray:
        """A far value that has a large effect on a straight line is right if the target has it."""
        law, p = self.target, cells.target
        if not isinstance(law, Conditionals) or law.line is None or not len(cells.rows.target):
            return np.zeros(len(beyond.rows), dtype=bool)
        some = cells.take(beyond.rows)
        slopes = np.r_[law.line[:p] / self.schema.spread, 1.0, 1.0][beyond.columns]
        effects = np.abs(slopes * (some.at(beyond.columns) - self.centre[beyond.columns]))
        mean, deviation = law.expect(some)
        misses = np.abs(law.response.scores(some.rows.target[None]) - mean)
        telling = effects > np.maximum(_TELLING * deviation, 2 * misses)[0]
        # Two errors may cancel in the line, and then leave an ordinary target.
        telling &= 4 * np.abs(some.rows.target - self.centre[p]) > effects
        return np.asarray(telling & (misfit[beyond.rows] <= self.threshold))

    @cached_property
    def centre(self) -> np.ndarray:
        """A central good value of each feature, of the target and of the offset."""
        return np.clip(self.scale.values(np.zeros((len(self.scale.origin), 1)))[:, 0], *self.box)

    @cached_property
    def _by_column(self) -> dict[int, list[int]]:
        """The numbers of the causes of single values."""
        numbers = defaultdict(list)
        for number, cause in enumerate(self.causes):
            if cause.spared is not None:
                numbers[cause.column].append(number)
        return dict(numbers)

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
        """The columns that some law reads."""
        used = [np.r_[law.columns, law.predictors.columns] for law in self.laws]
        own = [column for cause in self.causes if cause.spared is None for column in cause.columns]
        return np.unique(np.concatenate([[self.schema.n_numeric], own, *used])).astype(np.intp)


def largest_calibrated(z: np.ndarray, limits: np.ndarray, threshold: float) -> np.ndarray:
    """Each row's largest size of `z`, which has a column to a line, on a scale where each of the
    `limits` is at the threshold. Within the normal range, sizes stay as they are."""
    largest = np.maximum(z.max(axis=0), -z.min(axis=0)) if len(z) > 1 else np.abs(z[0])
    start = min(CORE, 0.75 * threshold, 0.75 * limits.min())
    far = np.flatnonzero(largest > start)
    sizes = np.abs(own := z[:, far])
    limit = np.minimum(np.where(own > 0, limits[1, :, None], limits[0, :, None]), 1e100)
    within = start + (threshold - start) * (sizes - start) / (limit - start)
    largest[far] = np.where(sizes > limit, sizes * threshold / limit, within).max(axis=0)
    return largest


def _entries(rows: np.ndarray, column: int, cause: int, reach: np.ndarray | float) -> Wrong:
    n = len(rows)
    return Wrong(rows, np.full(n, column), np.full(n, cause), np.broadcast_to(reach, n))


def _not_blank(wrong: Wrong, cells: Cells) -> Wrong:
    there = np.ones(len(wrong.rows), dtype=bool)
    for column in np.intersect1d(wrong.columns, list(cells.blank)).tolist():
        own = wrong.columns == column
        there[own] = ~cells.blank[column][wrong.rows[own]]
    return wrong.take(there)


def _without(cells: Cells, wrong: Wrong) -> Cells:
    for column in np.unique(wrong.columns).tolist():
        mask = np.zeros(len(cells), dtype=bool)
        mask[wrong.rows[wrong.columns == column]] = True
        cells = cells.without(column, mask)
    return cells
