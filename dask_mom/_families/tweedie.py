"""Losses of counts and amounts, whose mean is the exponential of the linear prediction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dask_mom._families.base import Family, robust_scale

_LARGEST = 300.0  # an exponent whose power can still be squared


@dataclass(frozen=True)
class Tweedie(Family):
    """Half the deviance of a target whose variance is its mean to a `power` from 1 to 2
    (Jørgensen, 1987). A target that the family cannot have costs nothing, and moves nothing."""

    power: float = 1.5
    name: ClassVar[str] = "tweedie"
    title: ClassVar[str] = "Tweedie regression"
    log_link: ClassVar[bool] = True
    ridge: ClassVar[float] = 1e-6  # a level whose targets are all 0 has no finite effect
    support: ClassVar[tuple[float, float]] = (0.0, np.inf)

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.evaluate(y, eta)[0]

    def gradient(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        rising, falling = self._parts(y, eta)
        return rising - falling

    def hessian(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        rising, falling = self._parts(y, eta)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def step_hessian(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.maximum(*self._parts(y, eta))  # no row asks for more than a factor of e

    def evaluate(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, positive = self.power, y > 0
        rising, falling = self._parts(y, eta)
        y = np.where(positive, y, 1.0)
        excess = np.clip(eta - np.log(y), -_LARGEST, _LARGEST)
        value = y ** (2 - p) * (_growth(excess, 2 - p) - _growth(excess, 1 - p))
        return np.where(positive, value, rising / (2 - p or 1)), rising - falling

    def is_valid(self, y: np.ndarray) -> np.ndarray:
        return y >= 0 if self.power < 2 else y > 0

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(eta, 2 * _LARGEST))

    def variance(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(self.power * eta, -_LARGEST, _LARGEST))

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 2 * self.value(y, eta)

    @property
    def test_loss(self) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        return self.deviance

    def scale(self, y: np.ndarray, eta: np.ndarray) -> float:
        return min(robust_scale(np.log(y[y > 0]) - eta[y > 0]), 1.0)

    def null(self, y: np.ndarray, weights: np.ndarray, n_outputs: int) -> np.ndarray:
        return np.log(np.average(np.maximum(y, 0.0), weights=weights) or 1.0)

    def origin(self, y: np.ndarray) -> float:
        y = y[self.is_valid(y)]
        return float(np.log(np.median(y[y > 0]) * np.mean(y > 0))) if y.any() else 0.0

    def gross_loss(self, scale: float) -> float:
        return float(self.value(np.exp([5.0 * scale]), np.zeros(1))[0])

    def loses(self, y: np.ndarray, etas: list[np.ndarray], penalties: list[float]) -> bool:
        ours, theirs = np.array([np.median(self.value(y, eta)) for eta in etas]) + penalties
        return bool(ours > 4 * theirs + 1e-8 * np.median(np.abs(y)) ** (2 - self.power))

    def rarest_share(self, y: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(y > 0, weights=weights))

    def _parts(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient is the first less the second."""
        valid, eta = self.is_valid(y), np.clip(eta, -_LARGEST, _LARGEST)
        rising = np.exp((2 - self.power) * eta) * valid
        return rising, y * valid * (np.exp((1 - self.power) * eta) if self.power > 1 else 1.0)


@dataclass(frozen=True)
class Poisson(Tweedie):
    """For counts. It needs no whole numbers, and its errors allow for overdispersion."""

    power: float = 1.0
    name: ClassVar[str] = "poisson"
    title: ClassVar[str] = "Poisson regression"


@dataclass(frozen=True)
class Gamma(Tweedie):
    """For positive amounts whose deviation is in proportion to their mean."""

    power: float = 2.0
    name: ClassVar[str] = "gamma"
    title: ClassVar[str] = "Gamma regression"


def _growth(x: np.ndarray, rate: float) -> np.ndarray:
    """``(exp(rate * x) - 1) / rate``, and its limit at a rate of 0."""
    return np.expm1(rate * x) / rate if rate else x
