"""MoU gradient descent: draw blocks, score each by its pairs' mean loss, step by the median."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dask_mom._blocks import derive_key
from dask_mom._engine.data import Data, OneChunk
from dask_mom._events import emit
from dask_mom._pairwise.basis import Basis, Points, find_basis
from dask_mom._pairwise.epoch import Epoch
from dask_mom._pairwise.losses import PairLoss
from dask_mom._schema.sample import Sample

#: A table of up to this many rows is small. It is also how many partners an epoch draws on.
_BATCH_ROWS = 2048
#: Epochs on a small table or on the sample; on a large table; on one after a start on the sample.
_EPOCHS, _LARGE_EPOCHS, _WARM_EPOCHS = 250, 60, 4
_START_EPOCHS = 50
#: The first step, relative to the size of the metric's factor, from a cold and from a warm start.
_COLD_STEP, _WARM_STEP = 0.2, 0.005


@dataclass(frozen=True)
class Metric:
    theta: np.ndarray  # (width, k): maps rows to where the metric is Euclidean
    n_blocks: int
    n_iter: int  # epochs over all the rows
    set_aside: float  # the share of the sample's rows that were found gross
    history: list[dict[str, Any]]


def learn_metric(
    data: Data,
    sample: Sample,
    loss: PairLoss,
    n_blocks: int | None,
    max_iter: int | None,
    seed: int,
) -> Metric:
    """With `n_blocks`, only the median block moves the metric.

    Without, a start on the sample takes single pairs as its blocks, and leaves out those far above
    the median one. That would cut a clean tail short too, so it only serves to find the gross rows;
    the descent proper is on all the others.
    """
    basis, n_rows = find_basis(sample), sample.n_rows
    descent = _Descent(basis, loss, sample, seed, np.eye(basis.theta.shape[1]))
    table = OneChunk(sample.rows) if sample.complete else data
    small = n_rows <= _BATCH_ROWS
    if n_blocks is None:
        descent.run(None, None, _START_EPOCHS, _COLD_STEP)
        descent.guard()
    if n_blocks is None and not small:
        descent.run(None, None, _EPOCHS, _COLD_STEP)
        epochs, step = max_iter or _WARM_EPOCHS, _WARM_STEP
    else:
        epochs, step = max_iter or (_EPOCHS if small else _LARGE_EPOCHS), _COLD_STEP
    descent.run(table, n_blocks, epochs, step)
    # Rotating the factor keeps the metric, and puts the output's columns in order of spread.
    axes, spreads, _ = np.linalg.svd(descent.factor)
    set_aside = float(np.mean(descent.uniform.trust == 0))
    theta = basis.theta @ (axes * spreads)
    return Metric(theta, n_blocks or n_rows, epochs, set_aside, descent.history)


@dataclass
class _Descent:
    """Steps move a factor of the metric, which so stays positive semi-definite."""

    basis: Basis
    loss: PairLoss
    sample: Sample
    seed: int
    factor: np.ndarray
    history: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.uniform: Points = self.basis.points(self.sample.uniform())

    def guard(self) -> None:
        self.basis = self.basis.guarded(self.sample.rows, self.factor)
        self.uniform = self.basis.points(self.sample.uniform())

    def run(self, data: Data | None, n_blocks: int | None, epochs: int, first_step: float) -> None:
        """Without `data`, each epoch is on a batch of the sample."""
        stage = "start" if data is None else "epoch"
        for number in range(epochs):
            emit(stage, number, epochs)
            key = derive_key(self.seed, len(self.history))
            rng = np.random.default_rng(key)
            partners = self.uniform.take(self._batch(rng))
            epoch = Epoch(self.basis, self.loss, self.factor, partners, self.sample.n_rows, key)
            if data is not None and n_blocks is not None:
                median, gradient = _median_block(data, epoch, n_blocks)
            else:
                batch = data or OneChunk(self.sample.rows.take(self._batch(rng)))
                median, gradient = _pooled(batch, epoch, rng)
            self._step(gradient, first_step * (1 - number / epochs))
            self.history.append({"stage": stage, "iteration": number, "median_loss": median})

    def _batch(self, rng: np.random.Generator) -> np.ndarray:
        count = self.sample.n_uniform
        return rng.choice(count, min(count, _BATCH_ROWS), replace=False)

    def _step(self, gradient: np.ndarray, size: float) -> None:
        """Only the gradient's direction counts, so no step size has to be tuned."""
        if largest := abs(gradient).max():
            direction = (gradient / largest) @ self.factor
            length = np.linalg.norm(direction) / np.linalg.norm(self.factor)
            self.factor = self.factor - size / max(length, np.finfo(float).tiny) * direction


def _median_block(data: Data, epoch: Epoch, n_blocks: int) -> tuple[float, np.ndarray]:
    totals, counts = data.reduce(partial(epoch.block_losses, n_blocks), stage="epoch")
    scores = totals / counts
    block = int(np.argsort(scores, kind="stable")[(n_blocks - 1) // 2])
    gradient = data.reduce(partial(epoch.block_gradient, n_blocks, block), stage="epoch")
    return float(scores[block]), gradient


def _pooled(data: Data, epoch: Epoch, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """The median comes from the sample, so the epoch is one pass, and a bad chunk has no say."""
    few = replace(epoch, n_rows=max(epoch.n_rows, _BATCH_ROWS // 2))
    median = float(np.median(epoch.pair_losses(few.draw_pairs(epoch.partners, rng))))
    limit = np.inf if epoch.basis.guards else median + epoch.loss.gross
    return median, data.reduce(partial(epoch.pooled_gradient, limit), stage="epoch")
