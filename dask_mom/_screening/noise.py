"""The size of a clean row's residual, which may depend on its levels, values and prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows
from dask_mom._stored import stored

PREDICTION = -1  # in place of a column's number
_MEDIAN_SIZE = 0.6745  # of a standard Gaussian
_CUT, _CUT_VARIANCE = 2.5, 0.9113  # a Gaussian's variance within that many deviations
_SETTLING_STEPS = 8
_MIN_GROUP = 8  # rows that give a scale of their own
_LOG_ERROR = 1.2  # a log scale's standard error times the root of its rows
_SIGNIFICANT = 3.0
_MIN_FACTOR = 0.05  # keeps a group that happens to fit exactly from flagging its every deviation
_MAX_CURVES = 3
_DRIVER_EVIDENCE = 4.5  # standard errors; passed by chance by one column in 70,000
_DRIVER_RANGE = 1.3  # a scale that varies by less is taken as constant
_ROWS_PER_BIN = 150
_BIN_EDGES = np.array([0.03, 0.12, 0.25, 0.4, 0.6, 0.75, 0.88, 0.97])


@stored("noise_curve")
@dataclass(frozen=True)
class Curve:
    """A factor on the scale: linear in a column between the knots, and constant outside them."""

    column: int
    knots: np.ndarray
    factors: np.ndarray

    def at(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        return np.interp(_driver(rows, eta, self.column), self.knots, self.factors)


@stored("noise")
@dataclass(frozen=True)
class Noise:
    scale: float
    levels: tuple[np.ndarray, ...] = ()  # per coded feature, a factor for each level
    curves: tuple[Curve, ...] = ()

    def at(self, rows: Rows, eta: np.ndarray) -> np.ndarray:
        """Each row's scale."""
        scales = np.full(len(rows), self.scale)
        for feature, factors in enumerate(self.levels):
            if (factors != 1).any():
                scales *= factors[rows.level_numbers(feature)]
        for curve in self.curves:
            scales *= curve.at(rows, eta)
        return scales


def learn_levels(rows: Rows, eta: np.ndarray, n_uniform: int, floor: float) -> Noise:
    """The overall scale, and that of each level or indicator's value that clearly has its own."""
    sizes = np.abs(rows.target - eta)
    scale = max(np.median(sizes[:n_uniform]) / _MEDIAN_SIZE, floor)
    noise = Noise(max(scale * _overall(sizes[:n_uniform] / scale), floor))
    for feature, levels in enumerate(rows.schema.levels):
        factors = _group_factors(
            sizes / noise.at(rows, eta), rows.level_numbers(feature), len(levels)
        )
        noise = replace(noise, levels=(*noise.levels, factors))
    for column in _noisy_indicators(rows, sizes / noise.at(rows, eta)):
        ones = (rows.numeric[:, column] > 0.5).astype(np.intp)
        factors = _group_factors(sizes / noise.at(rows, eta), ones, 2)
        if (factors != 1).any():
            curve = Curve(int(column), np.array([0.0, 1.0]), factors)
            noise = replace(noise, curves=(*noise.curves, curve))
    return noise


def learn_curves(noise: Noise, rows: Rows, eta: np.ndarray, n_screened: int) -> Noise:
    """Add the few columns, or the prediction, with which the scale clearly changes.

    `rows` have ordinary features, and the first `n_screened` serve to pick the columns.
    """
    sizes = np.abs(rows.target - eta)
    if len(rows) < 2 * _ROWS_PER_BIN:
        return noise
    shapes, columns = _shapes(rows.take(slice(n_screened)), eta[:n_screened])
    for _ in range(_MAX_CURVES):
        relative = sizes / noise.at(rows, eta)
        evidence = np.abs(_correlations(shapes, relative[:n_screened]))
        if evidence.max() < _DRIVER_EVIDENCE:
            break
        column = int(columns[evidence.argmax()])
        knots, factors = _binned_factors(_driver(rows, eta, column), relative)
        if factors.max() < _DRIVER_RANGE * factors.min():
            break
        noise = replace(noise, curves=(*noise.curves, Curve(column, knots, factors)))
    return noise


def _driver(rows: Rows, eta: np.ndarray, column: int) -> np.ndarray:
    return eta if column == PREDICTION else rows.numeric[:, column]


def _overall(sizes: np.ndarray) -> float:
    return float(_settle(sizes, np.zeros(len(sizes), dtype=np.intp), np.ones(1))[0])


def _settle(sizes: np.ndarray, groups: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each group's scale, from its rows within a cut that follows it. Far rows never enter."""
    squares = np.minimum(sizes, 1e100) ** 2
    for _ in range(_SETTLING_STEPS):
        inside = sizes < _CUT * scales[groups]
        counts = np.bincount(groups, inside, len(scales))
        total = np.bincount(groups, squares * inside, len(scales))
        scales = np.where(
            counts > 0, np.sqrt(total / np.maximum(counts, 1) / _CUT_VARIANCE), scales
        )
    return np.maximum(scales, _MIN_FACTOR)


def _group_factors(sizes: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    counts = np.bincount(groups, minlength=n_groups)
    order = np.argsort(sizes)
    ordered = sizes[order[np.argsort(groups[order].astype(np.int16), kind="stable")]]
    middles = np.minimum(np.cumsum(counts) - counts + counts // 2, len(sizes) - 1)
    logs = np.log(_settle(sizes, groups, ordered[middles] / _MEDIAN_SIZE))
    errors = _LOG_ERROR / np.sqrt(np.maximum(counts, 1))
    # Too small a scale flags clean rows, so that side needs more evidence and errs upward.
    own = (counts >= _MIN_GROUP) & ((logs > _SIGNIFICANT * errors) | (logs < -5 * errors))
    return np.where(own, np.exp(logs + np.where(logs < 0, 2 * errors, 0.0)), 1.0)


def _noisy_indicators(rows: Rows, sizes: np.ndarray) -> np.ndarray:
    """The indicator columns whose two values seem to differ in scale, the clearest first."""
    columns = np.flatnonzero(rows.schema.indicator)
    if not is_dense(rows.numeric) or not len(columns):
        return columns[:0]
    ones = (rows.numeric[:, columns] > 0.5).T.astype(np.float32)
    evidence = np.abs(_standardised(ones) @ _standardised(np.minimum(sizes, 2 * _CUT)[None])[0])
    order = np.argsort(-evidence)[: 4 * _MAX_CURVES]
    return columns[order[evidence[order] > _DRIVER_EVIDENCE / np.sqrt(len(sizes))]]


def _shapes(rows: Rows, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rising and a V-shaped function of each candidate, one to a line, and the lines' columns."""
    gaps = eta - np.median(eta)
    lines = (gaps / (np.median(np.abs(gaps)) / _MEDIAN_SIZE or 1.0))[None]
    if is_dense(rows.numeric):
        lines = np.vstack([lines, ((rows.numeric - rows.schema.centre) / rows.schema.spread).T])
    lines = np.clip(lines, -3.0, 3.0).astype(np.float32)
    columns = np.arange(len(lines)) + PREDICTION
    return _standardised(np.vstack([lines, np.abs(lines)])), np.tile(columns, 2)


def _standardised(lines: np.ndarray) -> np.ndarray:
    """Lines of mean 0 and length 1, or all 0 where they are constant."""
    lines = lines - lines.mean(axis=1, keepdims=True)
    lengths = np.sqrt(np.einsum("ij,ij->i", lines, lines))[:, None]
    return lines / np.where(lengths > 1e-3, lengths, np.inf)


def _correlations(shapes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each shape's correlation with the sizes, in standard errors. Gross rows count as average."""
    inside = sizes < 2 * _CUT
    if not inside.any():
        return np.zeros(len(shapes))
    bounded = np.minimum(sizes, _CUT)
    bounded = np.where(inside, bounded, bounded[inside].mean())
    return np.sqrt(len(sizes)) * (shapes @ _standardised(bounded[None])[0].astype(np.float32))


def _binned_factors(values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.sort(values).astype(np.float64)
    n = len(ordered)
    shares = _BIN_EDGES[n * np.minimum(_BIN_EDGES, 1 - _BIN_EDGES) >= _ROWS_PER_BIN / 2]
    edges = np.unique(ordered[(n * shares).astype(np.intp)])
    edges = edges[n - np.searchsorted(ordered, edges, side="right") >= _ROWS_PER_BIN / 4]
    bins = np.searchsorted(edges, values)
    counts = np.bincount(bins)
    knots = ordered[np.cumsum(counts) - counts + counts // 2]
    factors = _settle(sizes, bins, np.ones(len(counts)))
    if len(knots) < 2:
        return knots, factors
    # A scale that rises outward goes on rising, as far as ordinary values go.
    slopes = np.diff(factors) / np.diff(knots)
    first = factors[0] + min(slopes[0], 0.0) * (ordered[0] - knots[0])
    last = factors[-1] + max(slopes[-1], 0.0) * (ordered[-1] - knots[-1])
    return np.r_[ordered[0], knots, ordered[-1]], np.r_[first, factors, last]
