"""The batches' losses as quadratics, of which the median rejects some and the rest are pooled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._solvers.problem import Rule
from dask_mom._stored import stored

_FAR = 3.0  # times the median batch's distance from the median
_MIN_VOTERS = 3


@stored("quadratic")
@dataclass(frozen=True)
class Quadratic:
    """Some rows' loss near the model; its gradient is ``hessian @ theta.ravel() - pull``."""

    hessian: np.ndarray
    pull: np.ndarray
    counts: np.ndarray  # rows; kept rows; their weight; their squared slopes; their curvature
    classes: np.ndarray  # rows of each class; empty for a regression

    @classmethod
    def of(
        cls, rows: Rows, rule: Rule, theta: np.ndarray, expansion: np.ndarray | None = None
    ) -> Quadratic:
        slope, curvature, kept = rule.terms(rows, theta)
        times = np.ones(len(rows)) if expansion is None else expansion
        squares = times @ (slope**2).reshape(len(rows), -1).sum(axis=1)
        slope, curvature = (slope.T * times).T, (curvature.T * times).T
        bend = curvature if curvature.ndim == 1 else np.einsum("ijj->i", curvature)
        used = np.flatnonzero(slope.reshape(len(rows), -1).any(axis=1) | (bend != 0))
        inner = rows.take(used)  # the others may hold values that overflow
        hessian = inner.gram(curvature[used])
        pull = hessian @ theta.ravel() - inner.tdot(slope[used]).ravel()
        counts = [times.sum(), times @ kept, rows.weigh(times) @ kept, squares, bend.sum()]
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


@stored("pool")
@dataclass(frozen=True)
class Pool:
    """The latest batches stay apart, so that each is judged with hindsight before it is pooled."""

    settled: Quadratic
    recent: tuple[Quadratic, ...]  # the newest last; empty ones fill it at first
    n_rejected: float = 0.0  # rows of the batches that were rejected for good

    @classmethod
    def of(cls, settled: Quadratic) -> Pool:
        window = int(np.clip(2**21 // settled.hessian.size, _MIN_VOTERS, 15))
        return cls(settled, (settled * 0.0,) * window)

    def add(self, batch: Quadratic, theta: np.ndarray) -> Pool:
        if 0 < self.recent[-1].n_rows < self._votable:
            return replace(self, recent=(*self.recent[:-1], self.recent[-1] + batch))
        oldest, recent = self.recent[0], (*self.recent[1:], batch)
        if self._rejected(theta)[0]:
            return Pool(self.settled, recent, self.n_rejected + oldest.n_rows)
        return Pool(self.settled + oldest, recent, self.n_rejected)

    def total(self, theta: np.ndarray) -> tuple[Quadratic, int]:
        """The sum over the accepted batches, and how many rows were set aside in all."""
        total, aside = self.settled, self.n_rejected
        for batch, rejected in zip(self.recent, self._rejected(theta), strict=True):
            total, aside = (total, aside + batch.n_rows) if rejected else (total + batch, aside)
        return total, round(aside + total.n_rows - total.n_kept)

    def rebased(self, change: np.ndarray, reweight: float) -> Pool:
        recent = tuple(batch.rebased(change, reweight) for batch in self.recent)
        return Pool(self.settled.rebased(change, reweight), recent, self.n_rejected)

    @property
    def _votable(self) -> int:
        """The rows that a batch needs to be judged as a whole; smaller ones are joined."""
        return max(100, 2 * len(self.settled.pull))

    def _rejected(self, theta: np.ndarray) -> np.ndarray:
        sizes = np.array([batch.n_rows for batch in self.recent])
        kept = np.array([batch.n_kept for batch in self.recent])
        rejected = (sizes >= self._votable) & (kept < sizes / 2)
        voters = np.flatnonzero((sizes >= self._votable) & ~rejected)
        # Where most batches lack a class the stream is sorted, and honest batches differ.
        mixed = sum(self.recent[i].classes.all() for i in voters) > len(voters) / 2
        if len(voters) >= _MIN_VOTERS and mixed:
            rejected[voters] = _far([self.recent[i] for i in voters], theta)
        return rejected


def _far(batches: list[Quadratic], theta: np.ndarray) -> np.ndarray:
    """Which batches pull the model away from where the median batch does, beyond chance."""
    sizes = np.array([batch.n_kept for batch in batches])
    total = sum(batches[1:], batches[0])
    values, vectors = np.linalg.eigh(total.hessian / total.n_kept)
    solid = values > 1e-10 * np.abs(values).max()
    whiten = vectors[:, solid] / np.sqrt(values[solid])
    pulls = np.array([batch.gradient(theta) / batch.n_kept for batch in batches]) @ whiten
    distances = sizes * ((pulls - np.median(pulls, axis=0)) ** 2).sum(axis=1)
    chance = (2 * solid.sum() + 20) * np.median([batch.dispersion for batch in batches])
    return distances > max(_FAR**2 * np.median(distances), chance)
