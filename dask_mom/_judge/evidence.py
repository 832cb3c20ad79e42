"""The sample as the causes examine it, and the one test that all their proposals face."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import CLIP, Conditionals, Predictors, ratios_given
from dask_mom._judge.marginal import RESOLUTION, Marginal, Scale, scale_of
from dask_mom._judge.regression import ROWS, Regression
from dask_mom._judge.tails import ALPHA, CORE, FEWEST, MOST, normal_tail

if TYPE_CHECKING:
    from dask_mom._judge.causes.base import Cause

_MAX_TERMS = 64  # of the numeric columns, and as many of each feature's levels
_ROWS_PER_TERM = 8


class Strength(Enum):
    """How much it takes to show that the cells of a proposal are right after all."""

    FAINT = -1  # that the target does not contradict them
    WEAK = 0  # that their rows differ from the others in any way
    CLEAR = 1  # that their rows differ much
    STRONG = 2  # that their rows foretell such values, or that they fill a level
    GROSS = 3  # that they fill a level
    CERTAIN = 4  # nothing does


#: The squared distance within which rows do not differ, or not much.
_ALIKE = {Strength.WEAK: 0.1, Strength.CLEAR: 2.0}


@dataclass(frozen=True)
class Proposal:
    cause: Cause
    rows: np.ndarray  # a mask of the sampled rows whose cell it calls wrong
    chance: float  # that a column without this cause gives such evidence
    strength: Strength


class Evidence:
    """`cells` are the sampled rows in random order, `columns` the numbers that are examined, and
    `n_rows` the table's size. The columns in `ignored` predict nothing. `files` numbers each row's
    file or stored chunk."""

    def __init__(
        self,
        cells: Cells,
        columns: np.ndarray,
        n_rows: int,
        ignored: Collection[int] = (),
        novelty: Mapping[int, float] | None = None,
        files: np.ndarray | None = None,
    ) -> None:
        self.files = np.zeros(len(cells), np.intp) if files is None else files
        self.novelty = novelty or {}
        self.cells, self.columns, self.n_rows, self.ignored = cells, columns, n_rows, ignored
        self.causes: list[Cause] = []
        self.scaled: dict[int, np.ndarray] = {}  # by column, the values that have a factor
        self.wrong = np.zeros(len(cells), dtype=bool)  # the rows that have a wrong cell
        self._lines: dict[int, np.ndarray] = {}
        for span in np.array_split(columns, -(-len(columns) // _MAX_TERMS) or 1):
            lines = np.empty((len(span), len(cells)))
            for rows, tile in cells.tiles(len(span)):
                lines[:, rows] = tile.numbers(span)
            self._lines |= zip(span.tolist(), lines, strict=True)
        self._marginals: dict[int, Marginal] = {}

    @property
    def expansion(self) -> float:
        return max(self.n_rows / len(self.cells), 1.0)

    def values(self, column: int) -> np.ndarray:
        """NaN in a gap, and where a cell has been found wrong."""
        return self._lines[column]

    def marginal(self, column: int) -> Marginal:
        if column not in self._marginals:
            self._marginals[column] = Marginal(self.values(column))
        return self._marginals[column]

    def scale(self, columns: np.ndarray | list[int]) -> Scale:
        return scale_of([self.marginal(column) for column in columns])

    def accept(self, cause: Cause, rows: np.ndarray) -> None:
        """Blank the wrong cells. The regressions stay as they are until `refresh`."""
        self.causes.append(cause)
        self.wrong |= rows & (not cause.is_doubtful)
        for column in cause.columns:
            self.cells = self.cells.without(column, rows)
            if column in self._lines:
                if cause.name == "factor":
                    self.scaled[column] = self._lines[column][rows]
                self._lines[column][rows] = np.nan
                self._marginals.pop(column, None)

    def forget_wrong_rows(self) -> None:
        """From now on, no column's summary has their far cells, which may be as wrong."""
        lost = np.flatnonzero(~self.trusted)
        for column, line in self._lines.items():
            marginal = self.marginal(column)
            far = lost[np.abs(line[lost] - marginal.median) > FEWEST * marginal.typical]
            if 0 < len(far) < len(marginal):
                line[far] = np.nan
                del self._marginals[column]

    def refresh(self) -> None:
        for name in ("predictors", "regression", "design", "sizes", "_log_ratios"):
            vars(self).pop(name, None)

    @cached_property
    def predictors(self) -> Predictors:
        """The columns and levels that the rows suffice for; of too many, the most related."""
        room, schema = min(len(self.cells), ROWS) // _ROWS_PER_TERM, self.cells.rows.schema
        columns = np.array([j for j in self.columns if len(self.marginal(j).distinct) > 1], np.intp)
        if len(columns) > (most := min(_MAX_TERMS, max(room, 2))):
            columns = np.sort(
                columns[np.argsort(-self._relatedness(columns), kind="stable")[:most]]
            )
        head, levels = self.cells.take(slice(ROWS)), []
        for feature, labels in enumerate(schema.levels):
            counts = np.bincount(head.levels(feature) + 1, minlength=len(labels) + 1)[1:]
            common = np.argsort(-counts, kind="stable")[
                : min(_MAX_TERMS, room // len(schema.levels) + 2)
            ]
            common = common[counts[common] >= FEWEST]
            unused = len(labels) < 2 or self.cells.target + 2 + feature in self.ignored
            levels.append(() if unused else tuple(labels[i] for i in common))
        curved = 4 * len(columns) <= min(room, 2 * _MAX_TERMS)
        return Predictors(columns, self.scale(columns), curved, tuple(levels))

    def _relatedness(self, columns: np.ndarray) -> np.ndarray:
        """Each column's largest correlation with another."""
        head = np.array([self.values(column)[: ROWS // 4] for column in columns])
        z = np.nan_to_num(self.scale(columns).scores(head)).clip(-CLIP, CLIP).astype(np.float32)
        z -= z.mean(axis=1, keepdims=True)
        z /= np.linalg.norm(z, axis=1, keepdims=True) + RESOLUTION
        correlations = np.abs(z @ z.T)
        np.fill_diagonal(correlations, 0.0)
        return correlations.max(axis=1) + (columns >= self.cells.target)

    @property
    def trusted(self) -> np.ndarray:
        """The rows with no wrong cell, unless those are few."""
        return (
            ~self.wrong
            if np.count_nonzero(self.wrong) < MOST * len(self.wrong)
            else np.ones(len(self.cells), dtype=bool)
        )

    @cached_property
    def regression(self) -> Regression:
        return self.regression_on(self.predictors)

    def regression_on(self, predictors: Predictors) -> Regression:
        """Rows with a blank cell would bend a close relation, so they serve only if they must."""
        blank = np.logical_or.reduce([self.wrong, *self.cells.blank.values()])
        rows = np.flatnonzero(~blank if np.mean(~blank) > MOST / 2 else self.trusted)
        return Regression(predictors, self.cells.take(rows[:ROWS]))

    @cached_property
    def sizes(self) -> dict[int, Conditionals]:
        """For each column of measurements, the regression of its size's logarithm."""
        columns = np.array([j for j in self.columns if self._has_sizes(j)], np.intp)
        lines = np.abs(self.regression.cells.numbers(columns))
        lines[lines == 0] = np.nan
        unchanged = Scale.straight(np.zeros(len(columns)), np.ones(len(columns)))
        # Small counts lie a factor apart by nature, so no deviation is below a step's logarithm.
        steps = np.array([self.marginal(j).step for j in columns])
        usual = np.array([np.median(own) if len(own := line[line > 0]) else 1.0 for line in lines])
        floors = np.maximum(np.log1p(steps / usual), 0.02)
        found = self.regression.conditionals(columns, unchanged, np.log(lines), floors, even=True)
        return {column: found[[line]] for line, column in enumerate(columns.tolist())}

    def log_ratios(self, column: int) -> np.ndarray:
        """Of a column that is in `sizes`."""
        return self._log_ratios[column]

    @cached_property
    def _log_ratios(self) -> dict[int, np.ndarray]:
        columns, slopes = list(self.sizes), np.vstack([c.slopes for c in self.sizes.values()])
        out = np.empty((len(columns), len(self.cells)))
        for span, tile in self.cells.tiles(self.predictors.n_numbers + len(columns)):
            values = np.array([self.values(column)[span] for column in columns])
            out[:, span] = ratios_given(self.predictors.terms(tile), slopes, values)
        return dict(zip(columns, out, strict=True))

    def _has_sizes(self, column: int) -> bool:
        """Signed values take part only if some are far larger than the usual ones, in rows that
        are not lost anyway."""
        if len((marginal := self.marginal(column)).distinct) < FEWEST:
            return False
        low, high = marginal.quantile([0.1, 0.9])
        if low >= 0 or high <= 0:
            return True
        return bool((self.trusted & (np.abs(self.values(column)) > FEWEST * min(high, -low))).any())

    @cached_property
    def design(self) -> np.ndarray:
        """The predictors' terms in all rows, one to a line."""
        width = self.predictors.width
        out = np.empty((width, len(self.cells)), dtype=np.float32)
        for span, tile in self.cells.tiles(width):
            out[:, span] = self.predictors.terms(tile).matrix(width)
        return out

    def passes(self, proposal: Proposal) -> bool:
        """The shared test: the evidence is beyond chance, and the rows are no real group."""
        if proposal.chance > ALPHA or not (proposal.rows.any() or proposal.cause.coded):
            return False
        if proposal.strength is not Strength.CERTAIN and proposal.rows.mean() > MOST:
            return False
        cause, named = proposal.cause, proposal.cause.name != "far"
        return not self.is_real_group(cause.columns, proposal.rows, proposal.strength, named)

    def fills_files(self, column: int, rows: np.ndarray) -> bool:
        """Whether these rows are whole files of a table that is not sorted by the column.

        Files hold different rows by nature, so it says little that those rows differ.
        """
        values = self.values(column)
        there = np.abs(values) > 0
        counts = np.bincount(self.files[there])
        if len(voters := np.flatnonzero(counts >= FEWEST)) < FEWEST / 2:
            return False
        shares = np.bincount(self.files[there], rows[there])[voters] / counts[voters]
        if ((shares > 0.1) & (shares < 2 / 3)).any() or shares.max() < 2 / 3:
            return False
        means = np.bincount(self.files[there], self.marginal(column).rank(values[there]))
        return len(np.unique(np.sign(np.diff(means[voters] / counts[voters])))) > 1

    def is_real_group(
        self, columns: tuple[int, ...], rows: np.ndarray, strength: Strength, named: bool = False
    ) -> bool:
        """Whether the rest of these rows accounts for their cells in the `columns`.

        The rest of a large city's row is unusual too. That of a row with a wrong cell is ordinary.
        With `named`, a cause already explains why the cells lie far out.
        """
        if strength is Strength.CERTAIN or (rows & ~self.wrong).sum() < MOST * rows.sum():
            return False
        group = np.flatnonzero(rows & self.trusted)
        others = ~rows & self.trusted & ~np.isnan(self.values(columns[0]))
        if not (self.values(columns[0])[group] == 0).any():  # no factor or sign shows in a 0
            others &= self.values(columns[0]) != 0
        if not len(group) or others.sum() < FEWEST:
            return False
        is_far = self.far_features(group)
        if is_far.any() and self._contradicts_target(group, others, strength):
            return False
        if strength is Strength.FAINT or self._fills_levels(columns, group, others):
            return True
        if strength is Strength.GROSS:
            return False
        if self._is_foretold(columns, group, others):
            return True
        is_group = len(group) > 2 * FEWEST and self.values(columns[0])[group].std() > 0
        # A place of its own is far in a few columns, and rows from elsewhere are far throughout.
        if strength is Strength.STRONG and is_group and not named and 0 < is_far.mean() < MOST:
            strength = Strength.CLEAR
        return strength in _ALIKE and self._difference(columns, group, others) > _ALIKE[strength]

    def _fills_levels(
        self, columns: tuple[int, ...], group: np.ndarray, others: np.ndarray
    ) -> bool:
        """Whether most of the group lies in levels, classes or weights that have little else."""
        rows, marks = self.cells.rows, self.predictors.columns
        groupings = [self.cells.levels(feature) + 1 for feature in range(len(rows.slots))]
        flags = [j for j in marks if len(self.marginal(j).distinct) == 2 and j not in columns]
        groupings += [1 * (self.values(j) > self.marginal(j).distinct[0]) for j in flags]
        if rows.schema.classes:
            groupings.append(rows.target.astype(np.intp) + 1)
        elif rows.weights is not None and self.cells.target in columns:
            own, usual = (np.median(rows.weights[each]) for each in (group, others))
            if own < usual / CLIP:
                return True
        for levels in groupings:
            inside = np.bincount(levels[group], minlength=levels.max() + 1)
            filled = (inside > 2) & (inside > np.bincount(levels[others], minlength=len(inside)))
            if 2 * inside[filled].sum() > len(group):
                return True
        return False

    def guesses(self, columns: tuple[int, ...], others: np.ndarray) -> np.ndarray:
        """Each row's normal score in the first of the `columns`, as a straight line that was fitted
        to the `others` gives it."""
        terms = self._other_terms(columns)
        terms = terms[(terms < len(self.predictors.columns)) | (terms >= self.predictors.n_numbers)]
        rows = np.flatnonzero(others)[:ROWS]
        design, values = self.design[:, rows][terms].astype(float), self.values(columns[0])[rows]
        scores = scale_of([Marginal(values)]).scores(values[None])[0].clip(-CLIP, CLIP)
        slopes = np.zeros(self.predictors.width, dtype=np.float32)
        slopes[terms] = np.linalg.solve(design @ design.T + np.eye(len(terms)), design @ scores)
        return slopes @ self.design

    def _is_foretold(self, columns: tuple[int, ...], group: np.ndarray, others: np.ndarray) -> bool:
        """Whether the rest of these rows predicts values in the last tenth, on their side."""
        usual = Marginal(self.values(columns[0])[others][:ROWS])
        sides = np.sign(self.values(columns[0])[group] - usual.median)
        guesses = self.guesses(columns, others)
        ranks = Marginal(guesses[others][:ROWS]).rank(guesses[group])
        beyond = np.maximum(np.where(sides > 0, 1 - ranks, ranks), 1 / (len(usual) + 1))
        surprise = -np.log(beyond).sum()  # Fisher's combined test, by Wilson and Hilferty's rule
        z = 3 * np.sqrt(len(group)) * (np.cbrt(surprise / len(group)) - 1 + 1 / (9 * len(group)))
        return bool(np.median(beyond) < 0.1 and normal_tail(z) < 20 * ALPHA)

    def n_columns_apart(self, rows: np.ndarray) -> int:
        """In how many numeric columns these rows lie outside the core of the other rows."""
        n_apart = 0
        for column in self.predictors.columns.tolist():
            own, rest = (Marginal(self.values(column)[each][:ROWS]) for each in (rows, ~rows))
            n_apart += abs(own.median - rest.median) > CLIP * rest.typical
        return n_apart

    def far_features(self, group: np.ndarray) -> np.ndarray:
        """For each numeric predictor, whether most of these rows are far in it."""
        lines = np.flatnonzero(self.predictors.columns < self.cells.target)
        return np.asarray(np.median(np.abs(self.design[:, group[:ROWS]][lines]), axis=1) > CORE)

    def _contradicts_target(
        self, group: np.ndarray, others: np.ndarray, strength: Strength
    ) -> bool:
        """Whether these rows predict an unusual target, and have one at the other end. For a few
        rows that lie very far, an ordinary target is contradiction enough."""
        if (target := self.cells.target) not in self._lines or len(group) < CORE:
            return False
        others, values = others & ~np.isnan(self.values(target)), self.values(target)
        if others.sum() < FEWEST:
            return False
        scale = scale_of([Marginal(values[others][:ROWS])])
        shown = np.nanmedian(scale.scores(values[None, group]))
        guesses = self.guesses((target,), others)
        due = np.median(guesses[group]) - np.median(guesses[others])
        is_plain = strength not in _ALIKE and FEWEST * len(group) < others.sum() and abs(due) > 1
        most = min(abs(due) / 4, abs(due) - CLIP / np.sqrt(len(group))) if is_plain else -CORE
        return bool(shown * np.sign(due) < most)

    def _difference(self, columns: tuple[int, ...], group: np.ndarray, others: np.ndarray) -> float:
        """The squared distance of the rest of these rows from that of random rows, in deviations;
        0 unless Hotelling's test shows it."""
        terms, rows = self._other_terms(columns)[:-1], np.flatnonzero(others)[:ROWS]
        inside, outside = (self.design[:, own][terms].astype(float) for own in (group[:ROWS], rows))
        shift = inside.mean(axis=1) - outside.mean(axis=1)
        both = np.hstack([inside, outside])
        both -= both.mean(axis=1, keepdims=True)
        covariance = (both @ both.T + np.eye(len(terms))) / both.shape[1]
        chance = 1 / inside.shape[1] + 1 / len(rows)
        excess = shift @ np.linalg.solve(covariance, shift) - chance * len(terms)
        return float(excess * (excess > CLIP * chance * np.sqrt(2 * len(terms))))

    def _other_terms(self, columns: tuple[int, ...]) -> np.ndarray:
        own = np.concatenate([self.predictors.own_terms(column) for column in columns])
        return np.delete(np.arange(self.predictors.width), own)
