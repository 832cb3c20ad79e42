"""Robust regressions of many columns on the rest of their rows, from one Gram matrix.

Each step is least squares on Huber's (1981) modified residuals, so the matrix is inverted once.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._judge.cells import Cells
from dask_mom._judge.conditional import Conditionals, Predictors
from dask_mom._judge.marginal import RESOLUTION, Scale
from dask_mom._judge.tails import CORE

ROWS = 4096  # which pin a deviation to 2%
_STEPS = 7  # under Huber's loss, and as many under the biweight
_MEAN_SIZE = 0.7912  # of a standard normal value within the core


class Regression:
    """On the first of the `cells`' rows, which are in random order."""

    def __init__(self, predictors: Predictors, cells: Cells) -> None:
        self.predictors, self.cells = predictors, cells.take(slice(ROWS))
        self.design = predictors.terms(self.cells).matrix(predictors.width)
        ridge = np.full(predictors.width, 0.1)  # a level's effect shrinks as if by this many rows
        ridge[: predictors.n_numbers], ridge[-1] = RESOLUTION**1.5 * len(self.cells), 1e-9
        self.gram = self.design @ self.design.T + np.diag(ridge + 1e-12)

    @cached_property
    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.gram)

    def solver(self, columns: np.ndarray) -> _Solver:
        return _Solver(self.inverse, [self.predictors.own_terms(column) for column in columns])

    def conditionals(
        self,
        columns: np.ndarray,
        response: Scale,
        lines: np.ndarray,
        floors: np.ndarray,
        even: bool = False,
    ) -> Conditionals:
        """With no limits. `lines` holds each column's values in this regression's rows, and NaN
        where a row takes no part. No deviation is below its entry of `floors`, and an `even` one is
        the same in every row."""
        y, solve, k = response.scores(lines), self.solver(columns), len(columns)
        absent, slopes = ~np.isfinite(y), np.zeros((k, self.predictors.width))
        slopes[:, -1] = _quantile(np.where(absent, np.nan, y), 0.5)
        y[absent] = 0.0
        pace = 1 / np.maximum(1 - absent.mean(axis=1, keepdims=True), 0.6)
        for step in range(2 * _STEPS):
            residuals = np.where(absent, 0.0, y - slopes @ self.design)
            scale = _deviation(residuals, absent, floors)[:, None]
            if step < _STEPS:
                pull = np.clip(residuals, -scale, scale)
            else:
                pull = residuals * np.square(np.maximum(1 - np.square(residuals / (4 * scale)), 0))
            change = solve(pull @ self.design.T) * pace
            slopes += change
            if step > _STEPS and np.all(np.sum(change @ self.gram * change, 1) < scale[:, 0] ** 2):
                break
        residuals = np.where(absent, np.nan, y - slopes @ self.design)
        deviation, widening = scale[:, 0], np.zeros_like(slopes)
        if not even:
            deviation, widening = self.deviations(columns, residuals, floors)
        limits, masses = np.full((2, k), np.inf), np.full(k, np.nan)
        parts = (
            self.predictors,
            slopes,
            deviation,
            widening,
            limits,
            np.full((2, k), np.nan),
            masses,
        )
        return Conditionals(columns, response, *parts)

    def deviations(
        self, columns: np.ndarray, residuals: np.ndarray, floors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each line's deviation, and the slopes of its logarithm where those are beyond chance."""
        width, absent = self.predictors.width, np.isnan(residuals)
        deviation = _deviation(np.nan_to_num(residuals), absent, floors)
        widening, solve = np.zeros((len(columns), width)), self.solver(columns)
        sizes, uneven = np.abs(residuals) / deviation[:, None], np.ones(len(columns), dtype=bool)
        for step in range(_STEPS):
            relative = (
                sizes / np.exp(np.clip(widening @ self.design, -CORE, CORE)) if step else sizes
            )
            core = relative < CORE  # errors beyond it have no say
            excess = np.where(core, relative / _MEAN_SIZE - 1, 0.0)
            if not step:
                # But noise strays to both sides, where a clump of errors lies on one.
                strays = [side * residuals > CORE * deviation[:, None] for side in (1, -1)]
                shares = np.minimum(*(solve(own @ self.design.T) @ self.design for own in strays))
                excess += (
                    CORE * np.maximum(shares - np.median(shares, axis=1)[:, None], 0.0) * ~absent
                )
                centred = excess - core * (excess.sum(1) / np.maximum(core.sum(1), 1))[:, None]
                products = centred @ self.design.T
                chi2 = np.sum(solve(products) * products, axis=1) / (centred.var(axis=1) + 1e-12)
                uneven = chi2 > width + 6 * np.sqrt(2 * width)
                if not uneven.any():
                    break
            widening += solve(excess @ self.design.T) * uneven[:, None]
        return deviation, widening


class _Solver:
    """Least squares for several responses, each of which leaves out its `own` terms."""

    def __init__(self, inverse: np.ndarray, own: list[np.ndarray]) -> None:
        self.inverse, self.places = inverse, np.zeros((len(own), 2), dtype=np.intp)
        self.corrections = np.zeros((len(own), 2, len(inverse)))
        for line, terms in enumerate(own):
            self.places[line, : len(terms)] = terms
            block = inverse[np.ix_(terms, terms)]
            self.corrections[line, : len(terms)] = np.linalg.solve(block, inverse[terms])

    def __call__(self, products: np.ndarray) -> np.ndarray:
        free = products @ self.inverse
        own = np.take_along_axis(free, self.places, axis=1)
        return free - np.einsum("ks,ksw->kw", own, self.corrections)


def _deviation(residuals: np.ndarray, absent: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """From the median size, or from a wider quantile where ties shrink that."""
    step = 1 + residuals.shape[1] // 2048
    sizes = np.where(absent[:, ::step], np.nan, np.abs(residuals[:, ::step]))
    middle, wide = _quantile(sizes, np.array([[0.5], [0.7]]))
    return np.maximum(np.maximum(middle / NORMAL_MAD, wide / CORE), floors)


def _quantile(lines: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Of each line's values other than NaN, which sorts last; 0 if there are none."""
    counts = np.count_nonzero(~np.isnan(lines), axis=1)
    places = (share * np.maximum(counts - 0.5, 0)).astype(np.intp)
    return np.nan_to_num(np.sort(lines, axis=1)[np.arange(len(lines)), places])
