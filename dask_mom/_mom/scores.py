"""The scoring pass: workers sum the losses of each block, and the driver gets those sums."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from dask_mom._blocks import Partition, Piece
from dask_mom._engine.data import Data
from dask_mom._families import Family, Squared
from dask_mom._kernels.block_sums import squared_loss_sums
from dask_mom._kernels.compile import strided
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.rows import Rows

#: Parts of block means, of shape (models, count), under (first place in the poll, count).
Sums = dict[tuple[int, int], np.ndarray]


def mean_losses(
    data: Data, partition: Partition, loss: Family, thetas: Sequence[np.ndarray], poll: range
) -> np.ndarray:
    """Each model's mean loss on each block in `poll`, of shape (len(thetas), len(poll))."""
    task = partial(_polled_sums, partition, loss, thetas, poll)
    totals = np.zeros((len(thetas), len(poll)))
    for (first, length), sums in data.reduce(task, _merge, stage="score").items():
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
    partition: Partition, loss: Family, thetas: Sequence[np.ndarray], poll: range, rows: Rows
) -> Sums:
    piece = partition.piece(rows.chunk)
    first, skipped = divmod(poll.start - piece.first, poll.step)
    sums = block_sums(rows, piece, loss, thetas)[:, skipped :: poll.step]
    return {(-first, sums.shape[1]): sums / piece.sizes()[skipped :: poll.step]}


def _merge(left: Sums, right: Sums) -> Sums:
    return left | right | {place: left[place] + right[place] for place in left.keys() & right}
