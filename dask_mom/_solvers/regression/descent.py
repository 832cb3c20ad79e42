"""The start: MOM descent on random blocks of the sample, from several starting points."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._solvers.regression.scales import S_CUT, m_scale

#: Rows for the start: it has to find the right basin, not the bottom of it.
_ROWS, _ROWS_PER_COLUMN = 1500, 12
#: Rows in a block. Small blocks resist more bad rows, and large ones are steadier.
_BLOCK_SIZES = (1, 4)
_ROUNDS, _FINALISTS = 2, 3
#: Random subsets of as many rows as coefficients serve up to this width. Beyond, few are clean.
_ELEMENTAL_WIDTH, _SHORT_WIDTH, _SHORT = 12, 25, 300
_SUBSETS, _BEST_SUBSETS = 600, 5
_REFERENCES, _NEIGHBOUR, _CROWDED = 128, 10, 0.3
_RIDGE = 1e-9
_POLISH_WORK = 5e7  # multiplications for each finalist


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

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.y - self.design @ theta

    def scale(self, theta: np.ndarray) -> float:
        residuals = np.nan_to_num(self.residuals(theta), nan=np.inf, posinf=np.inf, neginf=np.inf)
        return m_scale(np.minimum(np.abs(residuals), 1e300), len(theta), self.floor)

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

    def closest(self, distance: np.ndarray, share: float = 0.5) -> np.ndarray:
        """That share of the rows, and enough more that a fit to them is no interpolation."""
        n, width = self.design.shape
        count = min(int(share * n + (1 - share) * (width + 1)), n)
        return np.argpartition(distance, count - 1)[:count]


def best_start(trial: Trial, seed: int, handed: np.ndarray | None = None) -> np.ndarray:
    rng = np.random.default_rng(seed)
    candidates = [
        _descend(trial, point, size, rng)
        for point in _starting_points(trial)
        for size in _BLOCK_SIZES
    ]
    candidates += [_descend(trial, point, 1, rng) for point in _elemental(trial, rng)]
    if handed is not None:
        candidates.append(handed)
    finalists = sorted(candidates, key=trial.scale)[: _FINALISTS + 4 * (len(trial.y) <= _SHORT)]
    return min((_polish(trial, theta) for theta in finalists), key=trial.scale)


def tighter_minority(trial: Trial, theta: np.ndarray) -> bool:
    """Whether 30% of the rows follow some model far more closely than any follow `theta`."""
    n, width = trial.design.shape
    if n < max(20 * width, 200):
        return False
    residuals = trial.residuals(theta)
    goal = np.quantile(np.abs(residuals), 0.3) / 6
    for distance in (np.abs(residuals), residuals, -residuals):  # the middle, and either edge
        for _ in range(4):
            distance = np.abs(trial.residuals(trial.step(theta, trial.closest(distance, 0.3))))
        if max(np.quantile(distance, 0.3), trial.floor) < goal:
            return True
    return False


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
    if width > (_SHORT_WIDTH if len(trial.y) <= _SHORT else _ELEMENTAL_WIDTH) or n <= width:
        return np.empty((0, width))
    subsets = np.argpartition(rng.random((_SUBSETS, n)), width, axis=1)[:, :width]
    few, level = design[subsets], design[0, -1] * np.median(y)
    grams = few.transpose(0, 2, 1) @ few + _RIDGE * np.eye(width) * (1 + np.square(design).max(0))
    thetas = np.linalg.solve(grams, few.transpose(0, 2, 1) @ (y - level)[subsets, None])[:, :, 0]
    thetas[:, -1] += level
    middles = np.sort(np.abs(y - thetas @ design.T), axis=1)[:, (n + width) // 2]
    return thetas[np.argsort(middles, kind="stable")[:_BEST_SUBSETS]]


def _descend(trial: Trial, theta: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """MOM rounds: draw blocks of `size` rows, and step on those up to the median one."""
    n = len(trial.y)
    for _ in range(_ROUNDS):
        blocks = rng.permutation(n) % max(n // size, 1)
        losses = np.bincount(blocks, np.abs(trial.residuals(theta))) / np.bincount(blocks)
        theta = trial.step(theta, trial.closest(losses[blocks]))
    return theta


def _polish(trial: Trial, theta: np.ndarray) -> np.ndarray:
    """Steps that each lower the M-scale."""
    scale = trial.scale(theta)
    for _ in range(int(np.clip(_POLISH_WORK / trial.design.size / len(theta), 4, 50))):
        depth = np.abs(trial.residuals(theta)) / (S_CUT * scale)
        rows = np.flatnonzero(depth < 1)
        theta = trial.step(theta, rows, 1 - depth[rows] ** 2)
        before, scale = scale, trial.scale(theta)
        if scale > before * (1 - (0.001 if len(trial.y) <= _SHORT else 0.02)):
            break
    return theta
