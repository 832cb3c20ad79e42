"""Losses. Each sees only the target and the linear prediction.

A class target is the class's number. `eta` has shape (n,), or (n, k) for k >= 3 classes; a value
has shape (n,), and a slope the shape of `eta`.
"""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np


class Loss(Protocol):
    #: A bound on the second derivative in `eta`; None where the loss has a kink.
    curvature: ClassVar[float | None]

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray: ...

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Squared:
    curvature: ClassVar[float | None] = 1.0

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return 0.5 * (eta - y) ** 2

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return eta - y


@dataclass(frozen=True)
class Huber:
    """Quadratic up to `threshold`, which is in the target's units, and linear beyond."""

    threshold: float = 1.0
    curvature: ClassVar[float | None] = 1.0

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        size = np.abs(eta - y)
        inner = np.minimum(size, self.threshold)
        return inner * (size - 0.5 * inner)

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.clip(eta - y, -self.threshold, self.threshold)


@dataclass(frozen=True)
class Absolute:
    curvature: ClassVar[float | None] = None

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.abs(eta - y)

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.sign(eta - y)


@dataclass(frozen=True)
class Logistic:
    """Binary for one column of predictions, multinomial for several."""

    curvature: ClassVar[float | None] = 0.5  # 0.25 for two classes

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if eta.ndim == 1:
            return np.logaddexp(0.0, -_signs(y, eta) * eta)
        return np.logaddexp.reduce(eta, axis=1) - eta[np.arange(len(y)), y.astype(np.intp)]

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return probabilities(eta) - (_signs(y, eta) > 0)


@dataclass(frozen=True)
class Hinge:
    """One class against the rest, summed over the classes."""

    margin: ClassVar[float] = 1.0
    curvature: ClassVar[float | None] = None

    def value(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        shortfall = np.maximum(0.0, self.margin - _signs(y, eta) * eta)
        return shortfall if eta.ndim == 1 else shortfall.sum(axis=1)

    def slope(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        signs = _signs(y, eta)
        return -signs * (signs * eta <= self.margin)


@dataclass(frozen=True)
class Perceptron(Hinge):
    margin: ClassVar[float] = 0.0


def probabilities(eta: np.ndarray) -> np.ndarray:
    """The second class's probability for `eta` of shape (n,), every class's for (n, k)."""
    if eta.ndim == 1:
        return np.exp(-np.logaddexp(0.0, -eta))
    odds = np.exp(eta - eta.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _signs(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    if eta.ndim == 1:
        return 2.0 * y - 1.0
    return np.where(y[:, None] == np.arange(eta.shape[1]), 1.0, -1.0)


REGRESSION_LOSSES: dict[str, type[Loss]] = {
    "squared": Squared,
    "huber": Huber,
    "absolute": Absolute,
}
CLASSIFICATION_LOSSES: dict[str, type[Loss]] = {
    "logistic": Logistic,
    "hinge": Hinge,
    "perceptron": Perceptron,
}
