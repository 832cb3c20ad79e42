"""The loss of a share, whose mean is the logistic function of the linear prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._families.base import Family, ramp
from dask_mom._families.classes import probabilities

_RAREST = 1e-9  # keeps the log-odds of a share of 0 or 1 finite


@dataclass(frozen=True)
class Binomial(Family):
    """Half the deviance of a share from 0 to 1. A row's weight is its number of trials.

    The shares need not be whole counts (Papke and Wooldridge, 1996). A target outside their range
    costs nothing, and moves nothing.
    """

    name: ClassVar[str] = "binomial"
    title: ClassVar[str] = "binomial regression"
    ridge: ClassVar[float] = 1e-6  # a level whose shares are all 0 has no finite effect
    least_hessian: ClassVar[float] = 0.01
    support: ClassVar[tuple[float, float]] = (0.0, 1.0)

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        valid, y = self.is_valid(y), np.clip(y, 0.0, 1.0)
        saturated = _x_log_x(y) + _x_log_x(1 - y)
        return valid * (y * ramp(-eta, 1.0) + (1 - y) * ramp(eta, 1.0) + saturated)

    def gradient(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.where(self.is_valid(y), probabilities(eta) - y, 0.0)

    def hessian(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.is_valid(y) * self.variance(eta)

    def step_hessian(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        # Far from the target the true curvature vanishes, and a Newton step would overshoot.
        return np.maximum(self.hessian(y, eta), np.abs(self.gradient(y, eta)) / 2)

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return (y >= 0) & (y <= 1)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return probabilities(eta)

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return probabilities(eta) * probabilities(-eta) + 1e-12

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 2 * self.value(y, eta)

    @property
    def test_loss(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return self.deviance

    def scale(self, y: np.ndarray, eta: np.ndarray) -> float:
        return 1.0

    def null(self, y: np.ndarray, weights: np.ndarray, n_outputs: int) -> np.ndarray:
        share = np.clip(np.average(np.clip(y, 0.0, 1.0), weights=weights), _RAREST, 1 - _RAREST)
        return np.log(share / (1 - share))

    def origin(self, y: np.ndarray) -> float:
        return float(self.null(y, np.ones(len(y)), 1))  # the targets are bounded

    def gross_loss(self, scale: float) -> float:
        return 5.0  # the outcome had less than one chance in 150

    def loses(self, y: np.ndarray, etas: list[np.ndarray], penalties: list[float]) -> bool:
        ours, theirs = np.array([np.median(self.value(y, eta)) for eta in etas]) + penalties
        return bool(ours > 4 * theirs + 1e-8)

    def rarest_share(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(min(np.average(side, weights=weights) for side in (y > 0, y < 1)))


def _x_log_x(x: np.ndarray) -> np.ndarray:
    return x * np.log(np.where(x > 0, x, 1.0))
