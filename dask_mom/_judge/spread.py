"""The size of a good row's residual, which may depend on its levels, values and prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.tails import CORE
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._schema.schema import Schema

PREDICTION = -1  # in place of a column's number
_MEAN_SIZE = 0.7912  # of a standard normal value within CORE
_PRIOR_ROWS = 5  # a group's scale is shrunk towards the others' as if by this many rows
_LEAST = 0.25  # a group that happens to fit exactly must not flag its every deviation
_EVIDENCE = 4.0  # standard errors, for the scale to depend on anything
_MAX_CURVES, _ROWS, _ROWS_PER_BIN = 4, 4096, 40
_SHARES = np.array([0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97])  # of the rows, below each bin's end


@dataclass(frozen=True)
class Curve:
    """A factor on the scale: linear in a column between the knots, and constant outside them."""

    column: int
    knots: np.ndarray
    factors: np.ndarray

    def at(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        return np.interp(_driver(rows, eta, self.column), self.knots, self.factors)


@dataclass(frozen=True)
class Spread:
    scale: float
    levels: tuple[np.ndarray, ...] = ()  # per coded feature, a factor for each level
    curves: tuple[Curve, ...] = ()

    def named(self, schema: Schema) -> Spread:
        """The part that belongs to named groups: levels, and columns of 0 and 1."""
        marks = (c for c in self.curves if c.column != PREDICTION and schema.indicator[c.column])
        return replace(self, curves=tuple(marks))

    def least(self, rows: Rows) -> np.ndarray | float:
        """Each row's smallest scale under any prediction."""
        known = tuple(c for c in self.curves if c.column != PREDICTION)
        factor = np.prod([c.factors.min() for c in self.curves if c.column == PREDICTION])
        if not (known or self.levels):
            return float(factor * self.scale)
        return factor * replace(self, curves=known).at(rows, rows.target)

    def at(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        """Each row's scale."""
        scales = np.full(len(rows), self.scale)
        for feature, factors in enumerate(self.levels):
            if (factors != 1).any():
                scales *= factors[rows.level_numbers(feature)]
        for curve in self.curves:
            scales *= curve.at(rows, eta)
        return scales


def learn_spread(
    rows: Rows,
    eta: np.ndarray,
    suspect: np.ndarray,
    scale: float,
    floor: float,
    gaps: np.ndarray | float = 0.0,
) -> Spread:
    """From a first guess at the `scale`. Suspect rows speak only for their own named groups.

    What missing cells add to a residual, `gaps` in size, is no part of its scale.
    """
    sizes, trusted = np.fmin(np.abs(rows.target - eta), 1e300), np.flatnonzero(~suspect)
    sizes *= scale / np.hypot(scale, gaps)
    scale *= _settle(sizes[trusted] / scale, np.zeros(len(trusted), np.intp), np.ones(1))[0]
    spread = Spread(max(scale, floor))
    least = max(_LEAST, floor / spread.scale)
    few = np.union1d(trusted[:_ROWS], trusted[-_ROWS // 4 :])  # the last hold what is rare
    shapes, columns = _shapes(rows.take(few), eta[few])

    def factors_of(groups: np.ndarray, n_groups: int) -> np.ndarray:
        """A suspect row that misses by more than its group's targets vary shows no noise: its
        prediction is off."""
        own = sizes
        if suspect.any():
            varied = np.abs(rows.target - group_medians(rows.target, groups, n_groups)[groups])
            own = np.where(suspect, np.minimum(sizes, np.maximum(varied, scale)), sizes)
        return _group_factors(own / spread.at(rows, eta), groups, n_groups)

    for _ in range(_MAX_CURVES):
        relative = sizes / spread.at(rows, eta)
        evidence = np.abs(shapes @ _standardised(np.minimum(relative[few], CORE)[None])[0])
        if evidence.max() * np.sqrt(len(few)) < _EVIDENCE:
            break
        column = int(columns[evidence.argmax()])
        shapes[columns == column] = 0.0
        values = _driver(rows, eta, column)
        if column != PREDICTION and rows.schema.indicator[column]:
            knots, factors = np.arange(2.0), factors_of(1 * (values > 0.5), 2)
        else:
            knots, factors = _curve(values[trusted], relative[trusted])
        spread = replace(
            spread, curves=(*spread.curves, Curve(column, knots, np.maximum(factors, least)))
        )
    for feature, levels in enumerate(rows.schema.levels):
        groups = rows.level_numbers(feature)
        factors = factors_of(groups, len(levels))
        evidence = np.log(factors) * np.sqrt(np.bincount(groups, minlength=len(levels)))
        factors = np.where(np.abs(evidence) > _EVIDENCE / 2, np.maximum(factors, least), 1.0)
        spread = replace(spread, levels=(*spread.levels, factors))
    return spread


def group_medians(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Of two middle values, the one nearer to 0; and 0 for a group with none."""
    order = np.argsort(values)
    ordered = np.append(values[order[np.argsort(groups[order], kind="stable")]], 0.0)
    counts = np.bincount(groups, minlength=n_groups)
    low, high = (ordered[np.cumsum(counts) - counts + c // 2] for c in (counts - 1, counts))
    return np.where(counts > 0, np.where(np.abs(low) < np.abs(high), low, high), 0.0)


def _driver(rows: Rows, eta: np.ndarray, column: int) -> np.ndarray:
    if column == PREDICTION:
        return eta
    x = rows.numeric
    return x[:, column] if is_dense(x) else x[:, [column]].toarray()[:, 0]


def _settle(sizes: np.ndarray, groups: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each group's scale, from its rows within a cut that follows it. Far rows never enter."""
    for _ in range(8):
        inside = sizes < CORE * scales[groups]
        counts = np.bincount(groups, inside, len(scales))
        total = np.bincount(groups, np.where(inside, sizes, 0.0), len(scales)) / _MEAN_SIZE
        before, scales = scales, (total + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)
        if np.abs(scales / before - 1).max() < 0.02:
            break
    return scales


def _group_factors(sizes: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """A named group is as noisy as most of its rows, however far those are."""
    start = np.maximum(group_medians(sizes, groups, n_groups) / NORMAL_MAD, 1.0)
    return _settle(
        sizes, groups, np.where(np.bincount(groups, None, n_groups) > _PRIOR_ROWS, start, 1.0)
    )


def _shapes(rows: Rows, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rising and a V-shaped function of each candidate, one to a line, and the lines' columns."""
    gaps = eta - np.median(eta)
    lines = (gaps / (np.median(np.abs(gaps)) / NORMAL_MAD or 1.0))[None]
    if is_dense(rows.numeric) and rows.schema.n_numeric < len(rows):
        lines = np.vstack([lines, ((rows.numeric - rows.schema.centre) / rows.schema.spread).T])
    lines = np.clip(lines, -CORE, CORE).astype(np.float32)
    columns = np.arange(len(lines)) + PREDICTION
    return _standardised(np.vstack([lines, np.abs(lines)])), np.tile(columns, 2)


def _standardised(lines: np.ndarray) -> np.ndarray:
    """Lines of mean 0 and length 1, or all 0 where they are constant."""
    lines = lines - lines.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", lines, lines))[:, None]
    return (lines / np.where(lengths > 1e-3, lengths, np.inf)).astype(np.float32)


def _curve(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and factors, from bins of the values."""
    ordered, n = np.sort(values).astype(np.float64), len(values)
    shares = _SHARES[n * np.minimum(_SHARES, 1 - _SHARES) >= _ROWS_PER_BIN]
    edges = np.unique(ordered[(n * shares).astype(np.intp)])
    bins = np.searchsorted(edges[edges < ordered[-1]], values)
    counts = np.bincount(bins)
    knots = ordered[np.cumsum(counts) - counts + counts // 2]
    factors = _settle(sizes, bins, np.ones(len(counts)))
    if len(knots) < 2:
        return knots, factors
    # A scale that rises outward goes on rising, as far as the values go.
    slopes = np.diff(factors) / np.diff(knots)
    first = factors[0] + min(slopes[0], 0.0) * (ordered[0] - knots[0])
    last = factors[-1] + max(slopes[-1], 0.0) * (ordered[-1] - knots[-1])
    return np.r_[ordered[0], knots, ordered[-1]], np.r_[first, factors, last]
