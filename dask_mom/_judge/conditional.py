"""What the rest of its row suggests for a cell: an expected value, and a deviation."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dask_mom._judge.cells import Cells
from dask_mom._judge.gaps import given_gaps
from dask_mom._judge.marginal import Scale
from dask_mom._kernels.compile import strided
from dask_mom._kernels.scores import folded_scores
from dask_mom._schema.chunk import Label
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

#: No cell says more of another than one with this normal score, so a wrong one does little harm.
CLIP = 4.0
_WIDENING = -np.log(4.0), np.log(100.0)  # a group that fits exactly must not flag every deviation


@dataclass(frozen=True)
class Predictors:
    """The terms of a regression on the other cells. In order: the normal scores of `columns`, their
    squares if `curved`, an indicator for each of the `levels`, and a constant."""

    columns: np.ndarray  # (m,)
    scale: Scale
    curved: bool
    levels: tuple[tuple[Label, ...], ...]  # for each coded feature, those that have many rows

    @property
    def n_numbers(self) -> int:
        return len(self.columns) * (1 + self.curved)

    @property
    def width(self) -> int:
        return self.n_numbers + sum(map(len, self.levels)) + 1

    def terms(self, cells: Cells) -> Terms:
        z, m = np.empty((self.n_numbers, len(cells))), len(self.columns)
        np.clip(cells.scores(self.columns, self.scale), -CLIP, CLIP, out=z[:m])
        if self.curved:
            squares = np.square(z[:m], out=z[m:])
            squares -= 1
            squares /= 2
        gapped = np.flatnonzero(np.isnan(z.sum(axis=1)))
        gaps = np.isnan(z[gapped])
        z[gapped] = np.where(gaps, 0.0, z[gapped])
        return Terms(z, gapped, gaps, self.places(cells))

    def places(self, cells: Cells) -> list[tuple[slice, np.ndarray]]:
        """As in `Terms`."""
        places, start = [], self.n_numbers
        for feature, common in enumerate(self.levels):
            if common:
                numbers = {label: i for i, label in enumerate(common)}
                known = [numbers.get(label, -1) for label in cells.rows.schema.levels[feature]]
                own = slice(start, start := start + len(common))
                places.append((own, np.array([*known, -1])[cells.levels(feature)]))
        return places

    def own_terms(self, column: int) -> np.ndarray:
        """The terms that a numeric column gives, which must not predict the column itself."""
        return np.flatnonzero(np.tile(self.columns == column, 1 + self.curved))


class Terms(NamedTuple):
    """The predictors' values in some rows."""

    numbers: np.ndarray  # (terms, n), with 0 in a gap
    gapped: np.ndarray  # the terms that have gaps
    gaps: np.ndarray  # (gapped, n)
    places: list[tuple[slice, np.ndarray]]  # a feature's terms, and each row's among them, or -1

    def times(self, coef: np.ndarray) -> np.ndarray:
        """Shape (k, n), for `coef` of shape (k, width)."""
        out = coef[:, : len(self.numbers)] @ self.numbers
        out += coef[:, -1:]
        for own, places in self.places:
            out += np.pad(coef[:, own], ((0, 0), (0, 1)))[:, places]
        return out

    def left_open(self, coef: np.ndarray) -> np.ndarray | float:
        """The variance of what blank cells and rare levels would add to `times`."""
        variance = coef[:, self.gapped] ** 2 @ self.gaps if len(self.gapped) else 0.0
        for own, places in self.places:
            if (rare := places < 0).any():
                variance = variance + np.outer(np.square(coef[:, own]).mean(axis=1), rare)
        return variance

    def matrix(self, width: int) -> np.ndarray:
        """All terms, one to a line."""
        out = np.zeros((width, self.numbers.shape[1]))
        out[: len(self.numbers)], out[-1] = self.numbers, 1.0
        for own, places in self.places:
            rows = np.flatnonzero(places >= 0)
            out[own.start + places[rows], rows] = 1.0
        return out


@dataclass(frozen=True)
class TermLine:
    """A line in the terms of a formula. The judges of format version 2 had such lines."""

    schema: Schema
    theta: np.ndarray

    def expanded(self, raw: Rows) -> Rows:
        assert self.schema.design is not None
        return self.schema.design.expand(raw.densified(), None, self.schema)

    def predict(self, raw: Rows) -> np.ndarray:
        return self.expanded(raw).predict(self.theta)


class Expected(NamedTuple):
    """On the scale of the responses, with shape (k, n) or one that broadcasts to it."""

    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class Conditionals:
    """The law of each of k columns, given the rest of the row."""

    columns: np.ndarray  # (k,)
    response: Scale  # on which each column is regressed
    predictors: Predictors
    slopes: np.ndarray  # (k, width)
    deviation: np.ndarray  # (k,)
    widening: np.ndarray  # (k, width) slopes of the deviation's logarithm
    limits: np.ndarray  # (2, k) in deviations, below and above; beyond them a cell is far
    bands: np.ndarray  # (2, k) the residuals of a real group beyond the limits; or NaN
    masses: np.ndarray  # (k,) a value that many rows hold, which fits any row; or NaN
    #: For a target that is a straight line in the cells as they are, that line's `theta`. It takes
    #: the place of the slopes, and holds however far a cell lies.
    line: np.ndarray | None = None
    #: (p,) for each numeric feature, the distance at which the line's error is one deviation.
    known: np.ndarray | None = None
    weight: float = 0.0  # a row of less weight than this is less precise
    terms: TermLine | None = None  # gives the mean, where `line` is only near it
    precision: np.ndarray | None = None  # (m, m) of the predictors' scores, which fills their gaps

    def __getitem__(self, chosen: np.ndarray | list[int]) -> Conditionals:
        lines = ("columns", "response", "slopes", "deviation", "widening", "masses")
        parts = {name: getattr(self, name)[chosen] for name in lines}
        return replace(self, limits=self.limits[:, chosen], bands=self.bands[:, chosen], **parts)

    @property
    def is_plain_line(self) -> bool:
        """Whether it needs none of the predictors' terms."""
        return self.line is not None and not self.widening.any()

    def expect(self, cells: Cells, eta: np.ndarray | None = None) -> Expected:
        """`eta` holds the line's predictions, if those are at hand."""
        terms, folded = (None, (0.0, 0.0)) if self.is_plain_line else self._terms(cells)
        deviation, weights = self.deviation[:, None], cells.rows.weights
        if terms is not None and self.widening.any():
            logs = terms.times(self.widening)
            logs += folded[1]
            deviation = deviation * np.exp(np.clip(logs, *_WIDENING))
        if self.weight and weights is not None:
            deviation = deviation * np.sqrt(np.maximum(self.weight / weights, 1.0))
        if self.line is not None:
            if eta is None:
                eta = (
                    self.terms.predict(cells.rows) if self.terms else cells.rows.predict(self.line)
                )
            mean, left_open = eta[None], line_variance(cells, self.line)
        else:
            assert terms is not None
            mean, left_open = terms.times(self.slopes), terms.left_open(self.slopes)
            mean += folded[0]
            if self.precision is not None and len(terms.gapped):
                added, variance = self._given_gaps(self.precision, terms)
                mean, left_open = mean + added, np.maximum(left_open + variance, 0.0)
        return Expected(mean, np.sqrt(deviation**2 + left_open))

    def _terms(self, cells: Cells) -> tuple[Terms, Any]:
        """The predictors' terms, and what those left out add to the mean and to the widening.

        For one law on many complete rows, a kernel sums the numeric terms without building them.
        """
        own = self.predictors
        if not self._can_fold(cells):
            return own.terms(cells), (0.0, 0.0)
        used = np.flatnonzero(own.columns < cells.target)
        slopes = np.zeros((2, 2, len(own.columns)))
        both = np.vstack([self.slopes, self.widening])[:, : own.n_numbers]
        slopes[:, : 1 + own.curved] = both.reshape(2, 1 + own.curved, -1)
        folded = folded_scores(
            strided(cells.rows.numeric),
            own.columns[used],
            np.array(astuple(own.scale[used])),
            np.ascontiguousarray(slopes.reshape(4, -1)[:, used]),
            CLIP,
        )
        if np.isnan(folded).any():
            return own.terms(cells), (0.0, 0.0)
        none = np.empty((0, len(cells)))
        return Terms(none, np.empty(0, np.intp), none, own.places(cells)), folded

    def _can_fold(self, cells: Cells) -> bool:
        """The target predicts nothing in its own law, but an offset would."""
        is_target = self.columns.tolist() == [cells.target]
        has_features = len(self.predictors.columns) and self.predictors.columns[-1] <= cells.target
        return bool(is_target and has_features and not cells.blank and cells.is_worth_a_sweep)

    def _given_gaps(self, precision: np.ndarray, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """What to add to the mean and to the variance, which took each gap for ordinary."""
        inputs = self.predictors.columns
        z, slopes, linear = (
            terms.numbers[: len(inputs)],
            self.slopes[:, : len(inputs)],
            terms.gapped < len(inputs),
        )
        gaps = np.zeros(z.shape, dtype=bool)
        gaps[terms.gapped[linear]] = terms.gaps[linear]
        own = np.where(np.isin(self.columns, inputs), np.searchsorted(inputs, self.columns), -1)
        return given_gaps(precision, z, gaps, slopes, own)

    def residuals(
        self, cells: Cells, eta: np.ndarray | None = None, reach: np.ndarray | None = None
    ) -> np.ndarray:
        """In deviations, with shape (k, n); NaN for a blank cell, a mass and a band. `reach` holds
        the rows' reach over `known`, if that is at hand."""
        out = np.empty((len(self.columns), len(cells)))
        width = 4 if self.is_plain_line or self._can_fold(cells) else self.predictors.n_numbers
        for span, tile in cells.tiles(max(width, len(self.columns))):
            mean, deviation = self.expect(tile, None if eta is None else eta[span])
            np.subtract(tile.scores(self.columns, self.response), mean, out=out[:, span])
            out[:, span] *= 1 / deviation
        if len(tied := np.flatnonzero(~np.isnan(self.masses))):
            at_mass = cells.numbers(self.columns[tied]) == self.masses[tied, None]
            out[tied] = np.where(at_mass, np.nan, out[tied])
        for line in np.flatnonzero(~np.isnan(self.bands[0])):
            out[line, (out[line] >= self.bands[0, line]) & (out[line] <= self.bands[1, line])] = (
                np.nan
            )
        if self.known is not None and len(far := np.flatnonzero(np.abs(out[0]) > CLIP)):
            out[0, far] /= np.hypot(
                1.0, cells.take(far).reach(self.known) if reach is None else reach[far]
            )
        return out


def line_variance(cells: Cells, theta: np.ndarray) -> np.ndarray | float:
    """The variance of what blank cells would add to a line, which takes them for ordinary ones."""
    schema, variance = cells.rows.schema, 0.0
    for column, mask in cells.blank.items():
        if column < cells.target:
            variance = variance + np.multiply.outer(mask, theta[column] ** 2)
        elif (feature := column - cells.target - 2) >= 0:
            effects = theta[slice(*schema.level_starts[feature : feature + 2])]
            variance = variance + np.multiply.outer(mask, (effects**2).sum(0) / (len(effects) + 1))
    return variance


@dataclass(frozen=True)
class Ratio:
    """Finds the cells whose size is far from the one that the rest of their rows suggests."""

    sizes: Conditionals  # of the logarithm of one column's size
    cut: float  # on the log ratio, below or above 0
    bound: float  # no size on the near side of this is far, in any row

    @classmethod
    def of(cls, sizes: Conditionals, cut: float, values: np.ndarray, ratios: np.ndarray) -> Ratio:
        """From the sample's `values` and their log `ratios`."""
        suggested = np.log(np.abs(values)) - ratios
        end = np.nanquantile(suggested, 0.001 if cut > 0 else 0.999)
        return cls(sizes, float(cut), float(np.exp(end + cut)))

    @property
    def sure(self) -> tuple[float, float]:
        return (-self.bound, self.bound) if self.cut > 0 else (self.bound, np.inf)

    def cells(self, cells: Cells) -> np.ndarray:
        side, values = np.sign(self.cut), cells.numbers(self.sizes.columns)
        found = side * (np.abs(values[0]) - self.bound) > 0
        rows = np.flatnonzero(found)
        for span, tile in cells.take(rows).tiles(self.sizes.predictors.n_numbers):
            terms = self.sizes.predictors.terms(tile)
            ratios = ratios_given(terms, self.sizes.slopes, values[:, rows[span]])[0]
            found[rows[span]] = side * (ratios - self.cut) > 0
        return np.asarray(found)


def ratios_given(terms: Terms, slopes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The logarithm of each size over the one that the rest of its row suggests, unless blank cells
    might account for it; NaN for a 0. `values` has a column to a line."""
    ratios = np.log(np.where(values == 0, np.nan, np.abs(values))) - terms.times(slopes)
    allowance = 2 * np.sqrt(terms.left_open(slopes))
    return np.asarray(
        ratios - np.clip(ratios, -allowance, allowance) * (np.abs(ratios) < 2 * allowance)
    )
