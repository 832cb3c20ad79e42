"""The judge's reference on a wide table: a trimmed LASSO (Alfons, Croux and Gelper, 2013).

A model with as many coefficients as rows can absorb any row that it is shown. So each row is
predicted by a model that never saw it, and the penalty is lowered slowly, so that a bad row stands
out before the model is free enough to fit it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dask_mom._families import Family
from dask_mom._judge.tails import CORE
from dask_mom._optimize.coordinates import ByColumn, FoldFits, deal
from dask_mom._optimize.path import Step, alphas, best_step, cross_validate
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.rows import Rows

_FEW_COLUMNS = 25  # up to here, random subsets of rows find a clean start in a short table
_RATIO = 0.75  # between neighbouring alphas
_TRIMMED = 0.25  # of the rows; on half of them, a wide model only confirms itself


def is_wide(rows: Rows) -> bool:
    """Whether a fit to half of these rows could absorb the bad ones, or needs a huge matrix."""
    p = rows.schema.n_numeric + 1
    few = len(rows) < (2 if p <= _FEW_COLUMNS else 5) * p
    return few or p > MAX_HESSIAN or not is_dense(rows.numeric)


def trimmed_lasso(
    rows: Rows, loss: Family, suspect: np.ndarray, handed: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """A model, and each row's held-out prediction. Suspect rows enter once they are seen to fit."""
    y, design, folds = rows.target, ByColumn.of(rows), deal(rows)
    units = np.sign(rows.schema.units)

    def cut(eta: np.ndarray) -> float:
        """The loss of a row whose error is CORE times the typical one."""
        return 0.5 * (CORE * loss.scale(y[~suspect], eta[~suspect])) ** 2

    def fitting(eta: np.ndarray) -> np.ndarray:
        return loss.value(y, eta) <= cut(eta)

    def worse(step: Step, best: Step) -> float:
        cap = min(cut(step.held_out), cut(best.held_out))
        new, old = (np.fmin(loss.value(y, s.held_out), cap).sum() + 1e-300 for s in (step, best))
        return float(new / old)

    def path(trimmed: float, by_gain: bool) -> Iterator[Step]:
        """`by_gain` ranks rows by their gain over the empty model, which finds a rival's rows."""
        first = ~suspect & fitting(rows.predict(rows.empty(loss.origin(y))))
        fits = FoldFits(design, loss, folds, 1.0 * first)
        empty = loss.value(y, fits.held_out)
        for alpha in alphas(fits.steepest(1.0 * first), 1.0, units, _RATIO):
            for _ in range(2):
                ranks = loss.value(y, fits.held_out) - by_gain * empty
                used = (
                    ~suspect & fitting(fits.held_out) & (ranks <= np.quantile(ranks, 1 - trimmed))
                )
                fits.fit(1.0 * used, ElasticNet.of(alpha, 1.0, units), max_rounds=1)
            yield Step(float(alpha), fits.held_out, fits.thetas.mean(axis=0))

    def tuned(used: np.ndarray) -> Step:
        return cross_validate(
            FoldFits(design, loss, folds, 1.0 * used), 1.0 * used, 1.0, units, _RATIO
        )

    searches = [(0.0, False)] + [(_TRIMMED, False), (_TRIMMED, True)] * (loss.estimand is not None)
    steps = [best_step(path(*search), worse) for search in searches]
    best, used = steps[0], np.zeros(len(y), dtype=bool)
    for step in steps[1:] + [tuned(fitting(rows.predict(theta))) for theta in handed]:
        best = step if worse(step, best) < 1 else best
    for _ in range(3):
        if np.mean(used != (used := fitting(best.held_out))) <= 0.01:
            break
        best = tuned(used)
    return best.theta, best.held_out
