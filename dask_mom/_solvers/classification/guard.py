"""The leverage guard: a box of plausible feature values, which never looks at a row's own label.

Dropping rows by their features alone costs precision but adds no bias, so the guard is hard.
"""

from __future__ import annotations

import numpy as np

from dask_mom._schema.chunk import is_dense
from dask_mom._schema.fences import FAR, Fences
from dask_mom._schema.rows import Rows
from dask_mom._solvers.classification.losses import Bounded
from dask_mom._solvers.classification.newton import Objective

#: The median distance from the centre of a standard Gaussian.
_QUARTILE = 0.6745
#: Fewer values than this on one side of a class's median say nothing about its spread there.
_FEWEST = 5
#: A side this many times wider than the other is made of wrong values, not of skew.
_MOST_SKEW = 10.0
#: A fence moves outwards by this factor at a time, so it never crosses a wider gap in the data.
_SHELL = 4.0
#: The share of its distance that a fence keeps when wrong values reach up to it.
_TIGHT = 0.5
#: The lead in log likelihood with which "these values are wrong" must win.
_EVIDENCE = 2.0
#: The multiples of a column's effect that are tried on its far rows.
_MULTIPLES = np.array([1.0, 0.7, 0.4, 0.2, 0.1, 0.0, -0.5])
#: Far rows tested for each fence; more add time and no certainty.
_MOST_TESTED = 400


def typical_of_some_class(rows: Rows) -> Fences:
    """The smallest box that holds each class's ordinary range, and at least half of the rows."""
    schema = rows.schema
    columns = (rows.numeric if is_dense(rows.numeric) else rows.numeric.toarray()).T
    below = above = FAR * schema.spread
    for label in np.unique(rows.target):
        centre, down, up = _sides(columns[:, rows.target == label], schema.spread)
        below = np.maximum(below, schema.centre - centre + FAR * down)
        above = np.maximum(above, centre - schema.centre + FAR * up)
    below, above = (np.where(schema.indicator, np.inf, side)[None] for side in (below, above))
    middle = np.median(Fences(schema.centre[None], below, above).reach(rows.numeric))
    stretch = max(1.0, 1.001 * middle)
    return Fences(schema.centre[None], stretch * below, stretch * above)


def _sides(columns: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's median, and its robust deviations below and above, ties left out."""
    ordered = np.array(columns, dtype=np.float64, order="C")
    ordered.sort(axis=1)
    each, n = np.arange(len(ordered)), ordered.shape[1]
    centre = ordered[:, n // 2]
    n_below, n_above = (ordered < centre[:, None]).sum(1), (ordered > centre[:, None]).sum(1)
    down = (centre - ordered[each, n_below // 2]) / _QUARTILE
    up = (ordered[each, n - 1 - n_above // 2] - centre) / _QUARTILE
    down, up = np.where(n_below < _FEWEST, usual, down), np.where(n_above < _FEWEST, usual, up)
    widest = _MOST_SKEW * np.minimum(down, up)
    return centre, np.minimum(down, widest), np.minimum(up, widest)


def adjust(
    fences: Fences, rows: Rows, inner: Objective, theta: np.ndarray, priors: np.ndarray
) -> Fences:
    """Move each fence out while the rows beyond it follow the model, or in if they do not.

    `theta` minimises `inner`, which holds the rows inside the fences.
    """
    far = rows.take(np.flatnonzero(fences.reach(rows.numeric) > 1.0))
    if not len(far):
        return fences
    reach, column = fences.worst(far.numeric)
    design = np.clip(far.dense(), -1e100, 1e100)
    middle = (fences.centre[0] - rows.schema.shift) / rows.schema.spread
    gap = design[np.arange(len(far)), column] - middle[column]
    eta, certainty = design @ theta, _wald(inner, theta)
    loss = inner.loss
    assert isinstance(loss, Bounded)
    blind = -np.log(priors)[far.target.astype(np.intp)] + _entropy_of_floors(loss, priors)
    factors = np.ones((2, rows.schema.n_numeric))
    for j, side in sorted(set(zip(column.tolist(), (gap > 0).tolist(), strict=True))):
        own = np.flatnonzero((column == j) & ((gap > 0) == side))[:_MOST_TESTED]
        effect = np.multiply.outer(gap[own], theta[j])
        moved = np.concatenate([eta[own] + (m - 1.0) * effect for m in _MULTIPLES])
        losses = loss.evaluate(np.tile(far.target[own], len(_MULTIPLES)), moved)[0]
        factors[int(side), j] = _factor(
            reach[own], losses.reshape(len(_MULTIPLES), -1), blind[own], certainty[j]
        )
    return Fences(fences.centre, fences.below * factors[0], fences.above * factors[1])


def _entropy_of_floors(loss: Bounded, priors: np.ndarray) -> float:
    return float(-loss.floors @ np.log(priors))


def _wald(inner: Objective, theta: np.ndarray) -> np.ndarray:
    """Each column's squared distance from having no effect, in standard errors."""
    effects = theta.reshape(len(theta), -1)
    each = np.arange(len(theta))
    covariance = np.linalg.inv(inner.hessian(theta.ravel())).reshape(effects.shape * 2)
    solved = np.linalg.solve(covariance[each, :, each, :], effects[:, :, None])
    return np.abs(np.sum(effects * solved[:, :, 0], axis=1))


def _factor(reach: np.ndarray, losses: np.ndarray, blind: np.ndarray, certainty: float) -> float:
    """How far one fence moves, given its far rows' losses under each multiple of the effect.

    Shell by shell, three accounts compete: the values are real, and the effect is what the inner
    rows allow; this column's values are wrong, and have no effect; or the whole rows are wrong,
    and the classes' shares (`blind`) predict their labels best.
    """
    factor = 1.0
    while (shell := (reach > factor) & (reach <= _SHELL * factor)).any():
        totals = losses[:, shell].sum(axis=1)
        real = np.min(totals + 0.5 * certainty * (1.0 - _MULTIPLES) ** 2)
        wrong_value, wrong_row = totals[_MULTIPLES == 0.0][0], blind[shell].sum()
        if min(wrong_value, wrong_row) + _EVIDENCE < real:
            return _TIGHT if factor == 1.0 and wrong_value < wrong_row else factor
        factor *= _SHELL
    return factor
