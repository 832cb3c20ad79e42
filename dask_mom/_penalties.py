"""Penalties on the standardised coefficients."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ElasticNet:
    """``sum(l1 * |theta|) + sum(l2 * theta**2) / 2``, with one strength per coefficient.

    `theta` has shape (width,) or (width, k). The intercept's strengths are zero.
    """

    l1: np.ndarray
    l2: np.ndarray

    @classmethod
    def of(cls, alpha: float, l1_ratio: float, units: np.ndarray) -> "ElasticNet":
        """scikit-learn's penalty on the coefficients ``units * theta``."""
        return cls(alpha * l1_ratio * units, alpha * (1.0 - l1_ratio) * units**2)

    def __bool__(self) -> bool:
        return bool(self.l1.any() or self.l2.any())

    def __mul__(self, factor: float) -> "ElasticNet":
        """For a sum of losses, where `factor` is their total weight."""
        return ElasticNet(factor * self.l1, factor * self.l2)

    def value(self, theta: np.ndarray) -> float:
        return float(np.sum(self.l1 * np.abs(theta.T) + 0.5 * self.l2 * theta.T**2))

    def subgradient(self, theta: np.ndarray) -> np.ndarray:
        return (self.l1 * np.sign(theta.T) + self.l2 * theta.T).T

    def prox(self, theta: np.ndarray, step: float | np.ndarray) -> np.ndarray:
        """The proximal map; `step` is a number, or one per coefficient."""
        shrunk = np.sign(theta.T) * np.maximum(np.abs(theta.T) - step * self.l1, 0.0)
        return (shrunk / (1.0 + step * self.l2)).T
