"""Terms that turn one number into several columns. Each learns one array from ordinary values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._kernels.splines import spline_basis


@dataclass(frozen=True)
class Spline:
    """B-splines (de Boor, 1978) less the first, with knots at quantiles, as in R's and patsy's
    ``bs``. Past the outer knots they go on as straight lines."""

    df: int = 5
    degree: int = 3
    knots: tuple[float, ...] | None = None

    def learn(self, values: np.ndarray) -> np.ndarray:
        """The knots, the two outer ones included. Each repeat of an inner one makes the curve less
        smooth there, until it may jump."""
        if self.knots is None:
            knots = np.quantile(values, np.linspace(0, 1, self.df - self.degree + 2))
        else:
            knots = np.r_[values.min(), self.knots, values.max()]
        knots, counts = np.unique(knots, return_counts=True)
        if len(knots) == 1:
            return np.append(knots, knots + np.abs(knots) + 1)
        return knots.repeat(np.r_[1, np.minimum(counts[1:-1], self.degree + 1), 1])

    def accepts(self, knots: np.ndarray) -> bool:
        if knots.ndim != 1 or len(knots) < 2:
            return False
        steps = np.diff(knots)
        return bool((steps >= 0).all() and (steps[[0, -1]] > 0).all())

    def width(self, knots: np.ndarray) -> int:
        return len(knots) + self.degree - 2

    def columns(self, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
        padded = np.pad(knots, self.degree, mode="edge")
        return spline_basis(padded, self.degree, np.array(values, dtype=np.float64))[1:].T


@dataclass(frozen=True)
class Polynomial:
    """Orthogonal polynomials of unit variance, by Forsythe's (1957) three-term recurrence."""

    degree: int = 1

    @property
    def df(self) -> int:
        return self.degree

    def learn(self, values: np.ndarray) -> np.ndarray:
        """A shift and a norm for each degree that the distinct values determine."""
        before, now, steps = np.zeros(len(values)), np.ones(len(values)), [(0.0, 0.0)]
        for _ in range(min(self.degree, max(len(np.unique(values)) - 1, 1))):
            shift = np.mean(values * now**2)
            after = (values - shift) * now - steps[-1][1] * before
            steps.append((shift, np.sqrt(np.mean(after**2)) or 1.0))
            before, now = now, after / steps[-1][1]
        return np.array(steps[1:])

    def accepts(self, steps: np.ndarray) -> bool:
        return steps.shape[1:] == (2,) and bool((steps[:, 1] > 0).all())

    def width(self, steps: np.ndarray) -> int:
        return len(steps)

    def columns(self, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        lines, last = [np.zeros(len(values)), np.ones(len(values))], 0.0
        for shift, norm in steps:
            lines.append(((values - shift) * lines[-1] - last * lines[-2]) / norm)
            last = norm
        return np.column_stack(lines[2:])
