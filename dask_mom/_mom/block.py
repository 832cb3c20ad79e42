"""What a step may ask of the median block. Its rows stay on the workers that hold them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dask_mom._families import Family
from dask_mom._mom.choices import Choice
from dask_mom._mom.scores import Poll
from dask_mom._schema.rows import Rows


class Block:
    """Means over the chosen rows. Only the chunks that hold them are visited."""

    def __init__(self, poll: Poll, choice: Choice, loss: Family) -> None:
        self.data, self.choice, self.loss = poll.data, choice, loss
        self.chunks = choice.chunks()
        self.size = poll.data.counts.sum() / poll.partition.n_blocks  # of one block, on average

    @property
    def in_one_chunk(self) -> bool:
        return len(self.chunks or self.data.counts) == 1

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        total, size = self.apply(partial(_gradient, self.loss, theta))
        return total / size

    def curvature(self, theta: np.ndarray, move: np.ndarray, typical: float) -> float:
        """The second derivative of the block's loss along `move`.

        Each row counts as at least `typical` on average. A far row on a flat part of the loss would
        otherwise have a huge gradient and no curvature to hold it back.
        """
        secant, stretch, size = self.apply(partial(_curvature, self.loss, theta, move))
        return max(secant, typical * stretch) / size

    def apply(self, function: Callable[[Rows], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sum of `function` over the block's rows in each chunk."""
        task = partial(_on_chosen, self.choice, function)
        return self.data.reduce(task, chunks=self.chunks, stage="step")


class SecondOrder(Block):
    """Sums the Hessian beside the gradient, which spares `curvature` a pass of its own.

    It lacks the secant, so it is for short moves.
    """

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        total, self._hessian, self._size = self.apply(partial(_expansion, self.loss, theta))
        return total / self._size

    def curvature(self, theta: np.ndarray, move: np.ndarray, typical: float) -> float:
        return (
            float(np.vdot(move, self._hessian @ move))
            / self._size
            * (1 if self.loss.smooth else typical)
        )


def _expansion(loss: Family, theta: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray, int]:
    y, eta = rows.target, rows.predict(theta)
    hessians = loss.step_hessian(y, eta) if loss.smooth else np.ones(len(y))
    hessians = hessians if hessians.ndim == 1 else hessians.mean(axis=1)
    return rows.tdot(rows.weigh(loss.gradient(y, eta))), rows.gram(rows.weigh(hessians)), len(rows)


def loss_gradient(loss: Family, theta: np.ndarray, rows: Rows) -> np.ndarray:
    """The gradient of the rows' summed loss."""
    return rows.tdot(rows.weigh(loss.gradient(rows.target, rows.predict(theta))))


def _on_chosen(
    choice: Choice, function: Callable[[Rows], tuple[Any, ...]], rows: Rows
) -> tuple[Any, ...]:
    chosen = choice.members(rows)
    return function(rows if len(chosen) == len(rows) else rows.take(chosen))


def _gradient(loss: Family, theta: np.ndarray, rows: Rows) -> tuple[np.ndarray, int]:
    return loss_gradient(loss, theta, rows), len(rows)


def _curvature(
    loss: Family, theta: np.ndarray, move: np.ndarray, rows: Rows
) -> tuple[float, float, int]:
    eta, change = rows.predict(theta), rows.dot(move)
    weighted = rows.weigh(change)
    secant = 0.0
    if loss.smooth:  # across a kink it would grow without bound as moves shrink
        turn = loss.gradient(rows.target, eta + change) - loss.gradient(rows.target, eta)
        secant = float(np.vdot(weighted, turn))
    return secant, float(np.vdot(weighted, change)), len(rows)
