"""Every loss as a smooth function, with a positive curvature for each prediction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dask_mom import _losses

_HUBER = 1.345  # residual scales; 95% efficiency under Gaussian noise
_ROUNDING = 0.05  # a kink is rounded over this many residual scales, or margins


class Smooth(Protocol):
    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray: ...

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray: ...

    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """A curvature that is safe to step by, in the shape of `eta`."""


class Squared(_losses.Squared):
    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)


class Huber(_losses.Huber):
    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.threshold / np.maximum(np.abs(eta - y), self.threshold)


class Logistic(_losses.Logistic):
    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        # Far on the wrong side the true curvature vanishes, and a Newton step would overshoot.
        miss = np.minimum(np.abs(self.slope(y, eta)), 0.5)
        return miss * (1.0 - miss) + 1e-9


@dataclass(frozen=True)
class Absolute:
    rounding: float

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return Huber(self.rounding).value(y, eta) / self.rounding + self.rounding / 2

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return Huber(self.rounding).slope(y, eta) / self.rounding

    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return Huber(self.rounding).bend(y, eta) / self.rounding


@dataclass(frozen=True)
class Hinge:
    """``max(0, u) = (|u| + u) / 2`` of the shortfall u from the margin, with |u| rounded."""

    margin: float

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        signs = _signs(y, eta)
        size = Absolute(_ROUNDING).value(self.margin * signs, eta)
        return (size + self.margin - signs * eta).reshape(len(y), -1).sum(axis=1) / 2

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        signs = _signs(y, eta)
        return (Absolute(_ROUNDING).slope(self.margin * signs, eta) - signs) / 2

    def bend(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return Absolute(_ROUNDING).bend(self.margin * _signs(y, eta), eta) / 2


def _signs(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """+1 for a row's own class and -1 for the others, which is the hinge's pull at zero."""
    return -_losses.Hinge().slope(y, np.zeros_like(eta))


def smooth(name: str, scale: float = 1.0) -> Smooth:
    """The loss called `name`, for residuals of this `scale`."""
    losses: dict[str, Smooth] = {
        "squared": Squared(),
        "huber": Huber(_HUBER * scale),
        "absolute": Absolute(_ROUNDING * scale),
        "logistic": Logistic(),
        "hinge": Hinge(_losses.Hinge.margin),
        "perceptron": Hinge(_losses.Perceptron.margin),
    }
    return losses[name]
