"""The smooth losses that the default classifier minimises.

Inside this module probabilities have shape (k, n), with two rows for two classes, so that one
formula serves both cases. Slopes and curvatures have the shapes of `Terms`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from dask_mom._losses import Hinge, Logistic
from dask_mom._stored import stored

#: exp() of this is finite, and its reciprocal is as good as zero beside any floor.
_SURE = 200.0


class SmoothLoss(Protocol):
    def evaluate(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value and slope."""

    def information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """A curvature for Newton steps, never negative: shape (n,) or (n, k, k)."""


def class_probabilities(eta: np.ndarray) -> np.ndarray:
    """Every class's probability, shape (k, n)."""
    if eta.ndim == 1:
        odds = np.exp(np.clip(eta, -_SURE, _SURE))
        return np.array([np.ones_like(odds), odds]) / (1.0 + odds)
    scores = np.array(eta.T, order="C")
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -_SURE))
    return odds / odds.sum(axis=0)


def one_hot(y: np.ndarray, k: int) -> np.ndarray:
    return y == np.arange(k)[:, None]


def _pull(p: np.ndarray, r: np.ndarray) -> np.ndarray:
    """``sum_j r_j (e_j - p)``, as a slope in eta."""
    if len(p) == 2:
        return r[1] * p[0] - r[0] * p[1]
    return (r - p * r.sum(axis=0)).T


def _scatter(p: np.ndarray, b: np.ndarray) -> np.ndarray:
    """``sum_j b_j (e_j - p)(e_j - p)'``, as a curvature in eta."""
    if len(p) == 2:
        return b[0] * p[1] ** 2 + b[1] * p[0] ** 2
    half = (0.5 * b.sum(axis=0) * p - b).T[:, :, None] * p.T[:, None, :]
    out = half + half.transpose(0, 2, 1)
    diagonal = np.arange(len(p))
    out[:, diagonal, diagonal] += b.T
    return out


@stored("bounded-logistic")
@dataclass(frozen=True)
class Bounded:
    """``-sum_j (y_j + c_j) log(q_j + c_j)``, where q is the probability of the recorded label.

    It is the log loss while a label is much more probable than its floor c, and levels off below
    it. The terms of the other classes make it a proper scoring rule, so its minimiser has
    calibrated probabilities whatever the floors are. A label is replaced by class j with
    probability ``flips[j]``, so ``q = honest * p + flips``.
    """

    floors: np.ndarray  # (k,) positive
    flips: np.ndarray  # (k,)

    @classmethod
    def at(cls, depth: float, priors: np.ndarray) -> Bounded:
        """Levels off where a label's probability is `depth` times its class's share."""
        return cls(depth * priors, np.zeros_like(priors))

    @property
    def honest(self) -> float:
        return 1.0 - float(self.flips.sum())

    @property
    def cuts(self) -> np.ndarray:
        """(k,) the model's probability at which a label has half of its usual pull."""
        return (self.floors + self.flips) / self.honest

    def evaluate(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, lifted = self._lifted(eta)
        counts = self._counts(y)
        value = -(counts * np.log(self.honest * lifted)).sum(axis=0)
        return value, -_pull(p, counts * p / lifted)

    def information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        p, lifted = self._lifted(eta)
        return _scatter(p, self.honest * p * p / lifted)

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The slope's own derivative, of which `information` is the expectation."""
        p, lifted = self._lifted(eta)
        r = self._counts(y) * p / lifted
        return _scatter(p, r.sum(axis=0) * p - r * self.cuts[:, None] / lifted)

    def flip_gradient(self, y: np.ndarray, eta: np.ndarray, w: np.ndarray) -> np.ndarray:
        """The derivative of ``w @ value`` in `flips`."""
        p, lifted = self._lifted(eta)
        ratio = self._counts(y) / lifted
        return ((ratio * p).sum(axis=0) @ w - ratio @ w) / self.honest

    def flip_information(
        self, eta: np.ndarray, w: np.ndarray, moves: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Expected second derivatives along `moves` (r, k) of `flips`: with eta, and among them."""
        p, lifted = self._lifted(eta)
        changes = np.array([move[:, None] - move.sum() * p for move in moves])
        among = np.einsum("rjn,sjn->rs", changes * (w / (self.honest * lifted)), changes)
        return [_pull(p, w * p * change / lifted) for change in changes], among

    def _lifted(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = class_probabilities(eta)
        return p, p + self.cuts[:, None]

    def _counts(self, y: np.ndarray) -> np.ndarray:
        return one_hot(y, len(self.floors)) + self.floors[:, None]


@dataclass(frozen=True)
class LogLoss:
    def evaluate(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return Logistic().value(y, eta), Logistic().slope(y, eta)

    def information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        p = class_probabilities(eta)
        return _scatter(p, p)


@dataclass(frozen=True)
class Rounded:
    """A hinge at `margin`, one class against the rest, with its corner rounded over `width`."""

    margin: float
    width: float

    def evaluate(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signs, depth = self._depth(y, eta)
        inner = np.clip(depth, 0.0, 1.0)
        value = self.width * inner * (depth - 0.5 * inner)
        return (value if eta.ndim == 1 else value.sum(axis=1)), -signs * inner

    def information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        _, depth = self._depth(y, eta)
        bend = ((depth > 0) & (depth < 1)) / self.width
        return bend if eta.ndim == 1 else bend[:, :, None] * np.eye(eta.shape[1])

    def _depth(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The labels as signs, and how far each row is into the corner, from 0 to 1 across it."""
        signs = 2.0 * (y if eta.ndim == 1 else one_hot(y, eta.shape[1]).T) - 1.0
        return signs, (self.margin - signs * eta) / self.width + 0.5


def convex_loss(name: str, rounding: float) -> SmoothLoss:
    """The user's loss. The perceptron's is least at zero, so its rounding sets its scale."""
    if name == "logistic":
        return LogLoss()
    return Rounded(Hinge.margin, rounding) if name == "hinge" else Rounded(0.0, 2.0)
