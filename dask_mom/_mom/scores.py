"""The scoring pass: workers sum the losses of each block, and the driver gets those sums."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dask_mom._blocks import Partition, Piece, poll_blocks
from dask_mom._engine.data import Data
from dask_mom._families import Family, Squared
from dask_mom._kernels.block_sums import squared_loss_sums
from dask_mom._kernels.compile import strided
from dask_mom._mom.settings import MAX_GLOBAL_BLOCKS
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

#: Parts of block means, of shape (models, count), under (first place in the poll, count).
Sums = dict[tuple[int, int], np.ndarray]


@dataclass(frozen=True)
class Poll:
    """The blocks that one step ranks: `count` of a partition's, at most."""

    data: Data
    partition: Partition
    count: int = MAX_GLOBAL_BLOCKS  # their median's rank is then off by about 0.2%
    key: int = 0
    #: From a choice among `data` to the same rows in the table.
    locate: Callable[[Any], Any] = lambda choice: choice

    def blocks(self) -> np.ndarray:
        return poll_blocks(self.partition.n_blocks, self.count, self.key)

    def mean_losses(self, loss: Family, thetas: Sequence[np.ndarray]) -> np.ndarray:
        """Each model's mean loss on each polled block, of shape (len(thetas), len(blocks))."""
        blocks = self.blocks()
        task = partial(_polled_sums, self.partition, self.count, self.key, loss, thetas)
        found = self.data.reduce(task, _merge, chunks=self.partition.holders(blocks), stage="score")
        totals = np.zeros((len(thetas), len(blocks)))
        for (first, length), sums in found.items():
            totals[:, first : first + length] += sums
        return totals


def score_blocks(losses: np.ndarray) -> np.ndarray:
    """The first model's losses, less the second's if there is one."""
    with np.errstate(invalid="ignore"):
        return losses[0] if len(losses) == 1 else losses[0] - losses[1]


def block_sums(rows: Rows, piece: Piece, loss: Family, thetas: Sequence[np.ndarray]) -> np.ndarray:
    """Each model's weighted loss on each block of a chunk, of shape (len(thetas), n_blocks)."""
    plain = is_dense(rows.numeric) and not len(rows.slots) and rows.weights is None
    if plain and piece.key is not None and loss == Squared():
        return _fused_sums(rows, piece, np.array(thetas))
    with np.errstate(over="ignore", invalid="ignore"):  # a gross row may cost infinity
        losses = (rows.weigh(loss.value(rows.target, rows.predict(theta))) for theta in thetas)
        return np.array([piece.sums(values) for values in losses])


def _fused_sums(rows: Rows, piece: Piece, thetas: np.ndarray) -> np.ndarray:
    """The commonest case, at the speed of memory."""
    schema = rows.schema
    target = np.ascontiguousarray(rows.target) if rows.offset is None else rows.target - rows.offset
    models = thetas[:, :-1] / schema.spread, schema.one * thetas[:, -1]
    blocks = piece.n_rows, piece.n_blocks, piece.key, piece.start
    return squared_loss_sums(strided(rows.numeric), schema.shift, *models, target, *blocks).T


def _polled_sums(
    partition: Partition,
    count: int,
    key: int,
    loss: Family,
    thetas: Sequence[np.ndarray],
    rows: Rows,
) -> Sums:
    piece, blocks = partition.piece(rows.chunk), poll_blocks(partition.n_blocks, count, key)
    first, stop = np.searchsorted(blocks, [piece.first, piece.first + piece.n_blocks]).tolist()
    means = block_sums(rows, piece, loss, thetas) / piece.sizes()
    return {(first, stop - first): means[:, blocks[first:stop] - piece.first]}


def _merge(left: Sums, right: Sums) -> Sums:
    return left | right | {place: left[place] + right[place] for place in left.keys() & right}
