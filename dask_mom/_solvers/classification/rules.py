"""How a fitted classifier weighs rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._schema.fences import Fences
from dask_mom._schema.rows import Rows
from dask_mom._solvers.classification.losses import (
    Bounded,
    class_probabilities,
    convex_loss,
    one_hot,
)
from dask_mom._solvers.problem import Terms
from dask_mom._stored import stored


@stored("bounded-rule")
@dataclass(frozen=True)
class BoundedRule:
    """The bounded loss on the rows inside the fences. A label's pull fades as it gets unlikely."""

    fences: Fences
    loss: Bounded

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms:
        eta, inside = guarded(rows, theta, self.fences)
        y, weights = rows.target, rows.weigh(inside)
        slope, curvature = self.loss.evaluate(y, eta)[1], self.loss.curvature(y, eta)
        kept = (inside > 0) & plausible(self.loss, y, eta)
        return Terms((slope.T * weights).T, (curvature.T * weights).T, kept)

    def label_probability(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        """The probability of each row's label, before any flip; 0 for an unknown label."""
        return _own(rows.target, rows.dot(theta))


@stored("judged-rule")
@dataclass(frozen=True)
class JudgedRule:
    """The user's own loss on the rows that a fixed model, the judge, finds plausible.

    The judge is a bounded logistic fit with no weights and no penalty, so neither of those can
    make an honest row look wrong or a wrong row look honest.
    """

    fences: Fences
    loss: Bounded  # the judge's
    judge: np.ndarray
    name: str  # of the user's loss
    rounding: float  # of the hinge's corner

    def trust(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's share of its weight, which is 0 or 1 without flips, and whether it is kept."""
        eta, inside = guarded(rows, self.judge, self.fences)
        labels, own = rows.target.astype(np.intp), _own(rows.target, eta)
        kept = (inside > 0) & (own > self.loss.cuts[labels])
        if not self.loss.flips.any():
            return kept.astype(np.float64), kept
        honest = self.loss.honest * own
        return inside * honest / (honest + self.loss.flips[labels] + 1e-300), kept

    def terms(self, rows: Rows, theta: np.ndarray) -> Terms:
        trust, kept = self.trust(rows)
        loss, weights = convex_loss(self.name, self.rounding), rows.weigh(trust)
        eta = predict(rows, theta, trust > 0)
        slope, curvature = loss.evaluate(rows.target, eta)[1], loss.information(rows.target, eta)
        return Terms((slope.T * weights).T, (curvature.T * weights).T, kept)

    def label_probability(self, rows: Rows, theta: np.ndarray) -> np.ndarray:
        """The judge's probability of each row's label, which no loss or class weight distorts."""
        return _own(rows.target, rows.dot(self.judge))


def guarded(rows: Rows, theta: np.ndarray, fences: Fences) -> tuple[np.ndarray, np.ndarray]:
    """The prediction, and 1 for each row inside the fences that has a known label, else 0."""
    inside = (fences.reach(rows.numeric) <= 1.0) & (rows.target >= 0)
    return predict(rows, theta, inside), inside.astype(np.float64)


def predict(rows: Rows, theta: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The prediction for the `used` rows, and 0 for the others, where it may have overflowed."""
    with np.errstate(over="ignore", invalid="ignore"):
        eta = rows.dot(theta)
    eta[~used] = 0.0
    return eta


def plausible(loss: Bounded, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    return _own(y, eta) > loss.cuts[y.astype(np.intp)]


def _own(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    p = class_probabilities(eta)
    return (p * one_hot(y, len(p))).sum(axis=0)
