"""A straight line through a numeric target, which half of the rows cannot move."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dask_mom._families import Biweight, Squared
from dask_mom._families.regression import BIWEIGHT
from dask_mom._judge.cells import off_centre
from dask_mom._judge.marginal import RESOLUTION, Marginal
from dask_mom._judge.start import m_scale, s_estimate
from dask_mom._judge.tails import CORE
from dask_mom._judge.wide import is_wide, trimmed_lasso
from dask_mom._optimize.newton import minimise
from dask_mom._optimize.objective import Objective
from dask_mom._schema.rows import Rows

_FEWEST = 3  # rows that can outvote one of their number


class Line(NamedTuple):
    theta: np.ndarray
    eta: np.ndarray  # predictions that are as far off as those for new rows
    scale: float
    weights: np.ndarray  # of the rows in the fit


def fit_line(
    rows: Rows, suspect: np.ndarray, floor: float, seed: int, handed: list[np.ndarray]
) -> Line:
    """An MM-estimate (Yohai, 1987), whose start never sees the `suspect` rows."""
    rows, y = replace(rows, weights=None), rows.target
    if is_wide(rows.take(~suspect)):
        theta, eta = trimmed_lasso(rows, Squared(), suspect, handed)
        scale = m_scale(y - eta, 0, floor)
        moved = _recentred(rows, theta, y - eta, scale)
        eta = eta + rows.dot(moved - theta)
        return Line(moved, eta, scale, Biweight(BIWEIGHT * scale).weight(y, eta))
    theta, scale = _start(rows.take(~suspect), floor, seed, handed), np.inf
    n_fitted = min(len(theta), len(y) // 2)
    for _ in range(8):
        residuals = y - rows.predict(theta)
        # The scale never grows: a fit that gave way to bad rows would let in more.
        before, scale = scale, min(scale, m_scale(residuals[~suspect], n_fitted, floor))
        if scale > 0.95 * before:
            break
        loss = Biweight(BIWEIGHT * scale)
        theta = _recentred(rows, theta, residuals, scale)
        theta = minimise(Objective.in_memory(rows, loss, np.ones(len(y))), theta, 0.3, 6).theta
    eta = rows.predict(theta)
    weights = Biweight(BIWEIGHT * scale).weight(y, eta)
    # A fit's own rows lie closer to it than new ones, on average by this factor.
    optimism = np.sqrt(len(y) / max(len(y) - n_fitted, 1))
    return Line(theta, np.where(weights > 0, y - optimism * (y - eta), eta), scale, weights)


def least_scale(targets: Marginal) -> float:
    """Half of a discrete target's step; else the size of rounding."""
    size = max(targets.typical, RESOLUTION * abs(targets.median)) or 1.0
    return max(targets.step / 2 * (2 * len(targets.distinct) < len(targets)), RESOLUTION * size)


def _start(rows: Rows, floor: float, seed: int, handed: list[np.ndarray]) -> np.ndarray:
    """S-estimated slopes and medians for the levels, by turns (Maronna and Yohai, 2000)."""
    numbers, y, p = rows.without_levels(), rows.target, rows.schema.n_numeric
    theta, own = rows.empty(np.median(y)), np.r_[:p, -1]
    for _ in range(2 if len(rows.slots) else 1):
        theta = _with_level_medians(rows, theta, y - rows.predict(theta), 0.0)[0]
        rest = replace(numbers, target=y - rows.predict(theta) + numbers.dot(theta[own]))
        theta[own] = s_estimate(rest, floor, seed, [theta[own], *(t[own] for t in handed)])
    theta = _with_level_medians(rows, theta, y - rows.predict(theta), 0.0)[0]
    return min([theta, *handed], key=lambda t: m_scale(y - rows.predict(t), 0, floor))


def _recentred(rows: Rows, theta: np.ndarray, residuals: np.ndarray, scale: float) -> np.ndarray:
    """Move each effect that few rows tell to the median of those rows, if most of them misfit.

    A level or a mostly constant column with a large effect makes all its rows misfit until the fit
    has learnt it, which it never would without them.
    """
    schema, cut = rows.schema, CORE * scale
    theta, residuals = _with_level_medians(rows, theta, residuals, cut)
    misfit = np.flatnonzero(np.abs(residuals) > cut)
    if not len(misfit):
        return theta
    head = rows.take(slice(256)).numeric
    tied = np.flatnonzero(
        np.bincount(off_centre(head, schema.shift)[1], None, schema.n_numeric) < head.shape[0] / 2
    )
    owners, columns, gaps = off_centre(rows.numeric[:, tied], schema.shift[tied])
    counts = np.bincount(columns, minlength=len(tied))
    lost = np.bincount(columns, np.abs(residuals[owners]) > cut, len(tied)) > counts / 2
    for j in np.flatnonzero(lost & (counts >= _FEWEST)):
        own, values = owners[columns == j], gaps[columns == j] / schema.spread[tied[j]]
        shift = np.median(residuals[own] / values)
        residuals[own] -= shift * values
        theta[tied[j]] += shift
    return theta


def _with_level_medians(
    rows: Rows, theta: np.ndarray, residuals: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """`theta` and its `residuals`, with each level's median residual taken in if over `least`."""
    schema, theta, residuals = rows.schema, theta.copy(), residuals.copy()
    for feature, labels in enumerate(schema.levels):
        numbers = rows.level_numbers(feature)
        shifts = group_medians(residuals, numbers, len(labels))
        shifts *= (np.bincount(numbers, None, len(labels)) >= _FEWEST) & (np.abs(shifts) > least)
        shifts[0] *= schema.one
        residuals -= shifts[numbers]
        theta[slice(*schema.level_starts[feature : feature + 2])] += shifts[1:] - shifts[0]
        theta[-1] += shifts[0]
    return theta, residuals


def group_medians(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Of two middle values, the one nearer to 0; and 0 for a group with none."""
    order = np.argsort(values)
    ordered = np.append(values[order[np.argsort(groups[order], kind="stable")]], 0.0)
    counts = np.bincount(groups, minlength=n_groups)
    low, high = (ordered[np.cumsum(counts) - counts + c // 2] for c in (counts - 1, counts))
    return np.where(counts > 0, np.where(np.abs(low) < np.abs(high), low, high), 0.0)
