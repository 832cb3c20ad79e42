"""The judge's start on a tall table: least trimmed squares, polished to an S-estimate.

Concentration steps (Rousseeuw and Van Driessen, 2006) run from several starting points. The
candidate with the least M-scale wins (Rousseeuw and Yohai, 1984).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._families.base import NORMAL_MAD
from dask_mom._schema.rows import Rows

#: Rows for the start: it has to find the right basin, not the bottom of it.
_ROWS, _ROWS_PER_COLUMN = 1500, 12
_STEPS, _FINALISTS = 2, 3
_S_CUT = 1.547  # the biweight's cut-off at which an M-scale is consistent and resists half the rows
#: Random subsets of as many rows as coefficients serve up to this width. Beyond, few are clean.
_ELEMENTAL_WIDTH, _SHORT_WIDTH, _SHORT = 12, 25, 300
_SUBSETS, _BEST_SUBSETS = 600, 5
_REFERENCES, _NEIGHBOUR, _CROWDED = 128, 10, 0.3
_RIDGE = 1e-9


@dataclass(frozen=True)
class Trial:
    """The rows on which candidates compete. The one with the least M-scale wins."""

    design: np.ndarray
    y: np.ndarray
    floor: float

    @classmethod
    def of(cls, rows: Rows, floor: float) -> Trial:
        """From rows in random order."""
        rows = rows.take(slice(max(_ROWS, _ROWS_PER_COLUMN * rows.schema.width)))
        design, y = rows.dense(), rows.target
        spacious = _spacious(design[:, : rows.schema.n_numeric], y, design.shape[1])
        return cls(design[spacious], y[spacious], floor)

    @property
    def is_short(self) -> bool:
        """Few rows give the criterion many minima, and make a longer search cheap."""
        return len(self.y) <= _SHORT

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.y - self.design @ theta

    def scale(self, theta: np.ndarray) -> float:
        return m_scale(self.residuals(theta), len(theta), self.floor)

    def step(
        self, theta: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Least squares on these rows. What they do not determine stays as it is."""
        design = self.design[rows]
        residuals = self.y[rows] - design @ theta
        if weights is not None:
            design, residuals = design * weights[:, None], residuals * weights
        gram = design.T @ design
        gram[np.diag_indices_from(gram)] += _RIDGE * (np.diag(gram) + 1e-3)
        return theta + np.linalg.solve(gram, residuals @ design)

    def closest(self, distance: np.ndarray) -> np.ndarray:
        """Half of the rows, and enough more that a fit to them is no interpolation."""
        n, width = self.design.shape
        count = min((n + width + 1) // 2, n)
        return np.argpartition(distance, count - 1)[:count]


def s_estimate(rows: Rows, floor: float, seed: int, handed: list[np.ndarray]) -> np.ndarray:
    """From rows in random order. The `handed` models compete too; no scale is below `floor`."""
    trial = Trial.of(rows, floor)
    points = [*_starting_points(trial), *_elemental(trial, np.random.default_rng(seed))]
    for _ in range(_STEPS):
        points = [trial.step(t, trial.closest(np.abs(trial.residuals(t)))) for t in points]
    finalists = sorted(points + handed, key=trial.scale)[: _FINALISTS + 4 * trial.is_short]
    return min((_polish(trial, theta) for theta in finalists), key=trial.scale)


def m_scale(residuals: np.ndarray, n_fitted: int, floor: float) -> float:
    """The scale of an S-estimator, corrected for the `n_fitted` coefficients."""
    sizes, n = np.fmin(np.abs(residuals), 1e300), len(residuals)
    goal = 0.5 * max(n - n_fitted, 1)
    middle = min((n + n_fitted) // 2, n - 1)
    scale = max(float(np.partition(sizes, middle)[middle]) / NORMAL_MAD, floor)
    for _ in range(30):
        rest = 1.0 - np.minimum(sizes * (1.0 / (_S_CUT * scale)), 1.0) ** 2
        squares = rest * rest
        loss, slope = n - squares @ rest, 6.0 * (squares.sum() - squares @ rest)
        step = float(np.clip((loss - goal) / max(slope, 1e-9), -0.5, 0.5))  # Newton, in its log
        scale *= np.exp(step)
        if abs(step) < 0.01 or scale < floor:
            break
    return max(float(scale), floor)


def _spacious(x: np.ndarray, y: np.ndarray, width: int) -> np.ndarray:
    """The rows outside dense clumps. A clump fits any model through it, so it captures a start."""
    n = len(y)
    if n < max(_REFERENCES, 4 * width):
        return np.arange(n)
    gaps = y - np.median(y)
    points = np.column_stack([x, np.clip(gaps / (np.median(np.abs(gaps)) or 1.0), -1e3, 1e3)])
    squares = np.einsum("ij,ij->i", points, points)
    distances = squares[:, None] + squares[:_REFERENCES] - 2 * points @ points[:_REFERENCES].T
    room = np.sort(distances, axis=1)[:, _NEIGHBOUR].round(9)
    return np.flatnonzero(room >= _CROWDED**2 * np.median(room))


def _starting_points(trial: Trial) -> Iterator[np.ndarray]:
    """No slopes; least squares on all rows; and on the most central half, in three senses."""
    design, y = trial.design, trial.y
    flat = np.zeros(design.shape[1])
    flat[-1] = design[0, -1] * np.median(y)
    yield flat
    yield trial.step(flat, np.arange(len(y)))
    yield trial.step(flat, trial.closest(np.abs(y - np.median(y))))
    yield trial.step(flat, trial.closest(np.abs(design[:, :-1]).max(axis=1, initial=0.0)))
    distance = np.einsum("ij,ij->i", design, design)
    for _ in range(2):  # a large cluster shifts the medians, so the centre moves to the near half
        distance = np.square(design - design[trial.closest(distance)].mean(axis=0)).sum(axis=1)
    yield trial.step(flat, trial.closest(distance))


def _elemental(trial: Trial, rng: np.random.Generator) -> np.ndarray:
    """The best of many exact fits to a few rows."""
    design, y = trial.design[:_SHORT], trial.y[:_SHORT]
    n, width = design.shape
    if width > (_SHORT_WIDTH if trial.is_short else _ELEMENTAL_WIDTH) or n <= width:
        return np.empty((0, width))
    subsets = np.argpartition(rng.random((_SUBSETS, n)), width, axis=1)[:, :width]
    few, level = design[subsets], design[0, -1] * np.median(y)
    grams = few.transpose(0, 2, 1) @ few + _RIDGE * np.eye(width) * (1 + np.square(design).max(0))
    thetas = np.linalg.solve(grams, few.transpose(0, 2, 1) @ (y - level)[subsets, None])[:, :, 0]
    thetas[:, -1] += level
    middles = np.sort(np.abs(y - thetas @ design.T), axis=1)[:, (n + width) // 2]
    return thetas[np.argsort(middles, kind="stable")[:_BEST_SUBSETS]]


def _polish(trial: Trial, theta: np.ndarray) -> np.ndarray:
    """Steps that each lower the M-scale."""
    scale = trial.scale(theta)
    for _ in range(50):
        depth = np.abs(trial.residuals(theta)) / (_S_CUT * scale)
        rows = np.flatnonzero(depth < 1)
        theta = trial.step(theta, rows, 1 - depth[rows] ** 2)
        before, scale = scale, trial.scale(theta)
        if scale > before * (1 - (0.001 if trial.is_short else 0.02)):
            break
    return theta
