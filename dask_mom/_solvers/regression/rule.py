"""How a fitted regressor weighs rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Terms
from dask_mom._solvers.regression.scales import NoisyGroups
from dask_mom._solvers.regression.window import Window
from dask_mom._stored import stored


@stored("regression-rule")
@dataclass(frozen=True)
class RegressionRule:
    """A row's loss counts by a weight on its residual, over the square of its reach past a fence.

    A row of a noisy group has a window that is wider, and a weight that is less, to match.
    """

    fences: Fences
    limit: float  # the reach past which a row is set aside, whatever its residual
    window: Window
    groups: NoisyGroups | None = None
    #: The loss is ``gain * r**2 / 2`` up to a residual of `clip`, and linear beyond.
    clip: float = np.inf
    gain: float = 1.0
    #: The model whose residuals decide the weights, if not the fitted one: a penalty must not make
    #: clean rows look wrong.
    judge: np.ndarray | None = None

    def guard(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """What the features alone decide: each row's weight, and the stretch of its window."""
        reach = np.maximum(self.fences.reach(rows.numeric), 1.0)
        stretch = np.ones(len(rows)) if self.groups is None else self.groups.stretch(rows)
        return np.where(reach <= self.limit, (1.0 / reach / stretch) ** 2, 0.0), stretch

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms:
        return self.weighed_terms(rows, theta)[0]

    def weighed_terms(self, rows: Rows, theta: np.ndarray) -> tuple[Terms, np.ndarray]:
        """The terms, and the weight of each row's loss."""
        guard, stretch = self.guard(rows)
        with np.errstate(over="ignore", invalid="ignore"):  # such a row gets no weight
            residuals = (rows.target - rows.dot(theta)) / stretch
            judged = residuals
            if self.judge is not None:
                judged = (rows.target - rows.dot(self.judge)) / stretch
            shares, bends = self.window.weights(judged), self.window.bends(judged)
        kept = (shares > 0) & (guard > 0)
        residuals, guard = np.where(kept, residuals, 0.0), rows.weigh(guard)
        curvature = shares * (np.abs(residuals) <= self.clip)
        if self.judge is None:
            curvature += bends * self.damping(residuals)
        slope = -shares * stretch * np.clip(residuals, -self.clip, self.clip)
        return Terms(self.gain * guard * slope, self.gain * guard * curvature, kept), guard * shares

    def damping(self, residuals: np.ndarray) -> np.ndarray | float:
        """The share of each residual that is left once it is clipped."""
        return 1.0 if self.clip == np.inf else self.clip / np.fmax(np.abs(residuals), self.clip)
