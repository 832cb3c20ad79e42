"""The batches' losses, of which the median rejects some and the rest are pooled."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._stream.quadratic import Quadratic

WINDOW = 15  # batches that vote on each other; fewer where their matrices are large
_FAR = 3.0  # times the median batch's distance from the median
_MIN_VOTERS = 3


@dataclass(frozen=True)
class Pool:
    """The latest batches stay apart, so that each is judged with hindsight before it is pooled."""

    settled: Quadratic
    recent: tuple[Quadratic, ...]  # the newest last; empty ones fill it at first
    runs: tuple[tuple[int, int], ...]  # the range of batch numbers that each of those holds
    n_rejected: float = 0.0  # rows of the batches that were rejected for good

    @classmethod
    def of(cls, settled: Quadratic) -> Pool:
        window = int(np.clip(2**21 // settled.hessian.size, _MIN_VOTERS, WINDOW))
        return cls(settled, (settled * 0.0,) * window, ((0, 0),) * window)

    def add(self, batch: Quadratic, run: range, theta: np.ndarray) -> Pool:
        if 0 < self.recent[-1].n_rows < self._votable:
            recent = (*self.recent[:-1], self.recent[-1] + batch)
            return replace(
                self, recent=recent, runs=(*self.runs[:-1], (self.runs[-1][0], run.stop))
            )
        oldest = self.recent[0]
        moved = replace(
            self, recent=(*self.recent[1:], batch), runs=(*self.runs[1:], (run.start, run.stop))
        )
        if self._rejected(theta)[0]:
            return replace(moved, n_rejected=self.n_rejected + oldest.n_rows)
        return replace(moved, settled=self.settled + oldest)

    def total(self, theta: np.ndarray) -> tuple[Quadratic, int]:
        """The sum over the accepted batches, and how many rows were set aside in all."""
        total, aside = self.settled, self.n_rejected
        for batch, rejected in zip(self.recent, self._rejected(theta), strict=True):
            total, aside = (total, aside + batch.n_rows) if rejected else (total + batch, aside)
        return total, round(aside + total.n_rows - total.n_kept)

    def outvoted(self, theta: np.ndarray) -> list[range]:
        """The recent batches that the others reject. Those the reference rejects are not among
        them: if they go on, they must be able to overturn it."""
        return [range(*self.runs[i]) for i in np.flatnonzero(self._outvoted(theta))]

    def rejected(self, theta: np.ndarray) -> list[range]:
        """The recent batches that count for nothing."""
        return [range(*self.runs[i]) for i in np.flatnonzero(self._rejected(theta))]

    def rebased(self, change: np.ndarray, reweight: float) -> Pool:
        recent = tuple(batch.rebased(change, reweight) for batch in self.recent)
        return replace(self, settled=self.settled.rebased(change, reweight), recent=recent)

    @property
    def _votable(self) -> int:
        """The rows that a batch needs to be judged as a whole; smaller ones are joined."""
        return max(100, 2 * len(self.settled.pull))

    def _rejected(self, theta: np.ndarray) -> np.ndarray:
        misfit = [b.n_rows >= self._votable and b.n_kept < b.n_rows / 2 for b in self.recent]
        return self._outvoted(theta) | misfit

    def _outvoted(self, theta: np.ndarray) -> np.ndarray:
        voters = np.flatnonzero([2 * b.n_kept >= b.n_rows >= self._votable for b in self.recent])
        # Where most batches lack a class the stream is sorted, and honest batches differ.
        mixed = sum(self.recent[i].classes.all() for i in voters) > len(voters) / 2
        outvoted = np.zeros(len(self.recent), dtype=bool)
        if len(voters) >= _MIN_VOTERS and mixed:
            outvoted[voters] = _far([self.recent[i] for i in voters], theta)
        return outvoted


def _far(batches: list[Quadratic], theta: np.ndarray) -> np.ndarray:
    """Which batches pull the model away from where the median batch does, beyond chance."""
    sizes = np.array([batch.n_kept for batch in batches])
    total = sum(batches[1:], batches[0])
    values, vectors = np.linalg.eigh(total.hessian / total.n_kept)
    solid = values > 1e-10 * np.abs(values).max()
    whiten = vectors[:, solid] / np.sqrt(values[solid])
    pulls = np.array([batch.gradient(theta) / batch.n_kept for batch in batches]) @ whiten
    distances = sizes * ((pulls - np.median(pulls, axis=0)) ** 2).sum(axis=1)
    noise = np.array([batch.dispersion for batch in batches])  # rows with gaps are noisier
    chance = (2 * solid.sum() + 20) * np.maximum(noise, np.median(noise))
    return distances > np.maximum(_FAR**2 * np.median(distances), chance)
