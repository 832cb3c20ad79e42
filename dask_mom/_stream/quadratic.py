"""What a batch leaves behind: its good rows' loss, to second order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._optimize.objective import Terms, Weighting
from dask_mom._penalties import ElasticNet
from dask_mom._schema.rows import Rows


@dataclass(frozen=True)
class Quadratic:
    """Some rows' loss near the model; its gradient is ``hessian @ theta.ravel() - pull``."""

    hessian: np.ndarray
    pull: np.ndarray
    counts: np.ndarray  # rows; kept rows; their weight; their squared gradients; their curvature
    classes: np.ndarray  # rows of each class; empty for a regression

    @classmethod
    def of(
        cls,
        rows: Rows,
        weighting: Weighting,
        theta: np.ndarray,
        expansion: np.ndarray | None = None,
    ) -> Quadratic:
        terms = Terms.of(weighting, theta, rows)
        times = np.ones(len(rows)) if expansion is None else expansion
        own, gradient = times[terms.kept], terms.gradient
        hessian = terms.hessian(own)
        pull = hessian @ theta.ravel() - terms.rows.tdot((gradient.T * own).T).ravel()
        sums = terms.weights @ own, np.sum(gradient.T**2 @ own), np.sum(terms.diagonal.T @ own)
        counts = [times.sum(), own.sum(), *sums]
        classes = np.array(
            [times @ (rows.target == k) for k in range(len(rows.schema.classes or ()))]
        )
        return cls(hessian, pull, np.array(counts), classes)

    def __add__(self, other: Quadratic) -> Quadratic:
        return Quadratic(
            self.hessian + other.hessian,
            self.pull + other.pull,
            self.counts + other.counts,
            self.classes + other.classes,
        )

    def __mul__(self, factor: float) -> Quadratic:
        return Quadratic(
            factor * self.hessian, factor * self.pull, factor * self.counts, factor * self.classes
        )

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        return self.hessian @ theta.ravel() - self.pull

    def rebased(self, change: np.ndarray, reweight: float) -> Quadratic:
        """For the design matrix ``A @ change``, and weights `reweight` times as large."""
        return Quadratic(
            reweight * change.T @ self.hessian @ change,
            reweight * change.T @ self.pull,
            self.counts * [1, 1, reweight, reweight**2, reweight],
            self.classes,
        )

    def like(self, theta: np.ndarray, n_rows: int, penalty: ElasticNet) -> Quadratic:
        """The loss of `n_rows` rows that curve as these do, and whose fit is `theta`."""
        like = self * (n_rows / max(self.n_rows, 1.0))
        pull = like.hessian @ theta.ravel() + like.weight * penalty.subgradient(theta).ravel()
        return replace(like, pull=pull)

    @property
    def n_rows(self) -> float:
        return float(self.counts[0])

    @property
    def n_kept(self) -> float:
        return float(self.counts[1])

    @property
    def weight(self) -> float:
        return float(self.counts[2])

    @property
    def dispersion(self) -> float:
        """The factor from the inverse Hessian to the covariance: a regression's noise variance."""
        return float(self.counts[3] / self.counts[4]) if self.counts[4] > 0 else 0.0


def convex(hessian: np.ndarray) -> np.ndarray:
    """A redescending loss bends down on some rows, which can outweigh the rest among a few."""
    values, vectors = np.linalg.eigh(hessian)
    return (vectors * np.abs(values)) @ vectors.T
