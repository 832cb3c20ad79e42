"""The scoring pass: workers sum the losses of each block, and the driver gets those sums."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from dask_mom._blocks import Partition, Piece
from dask_mom._engine.data import Data
from dask_mom._losses import Loss
from dask_mom._schema.rows import Rows

#: Partial sums of shape (models, blocks), under their first place in the poll and their number.
Sums = dict[tuple[int, int], np.ndarray]


def mean_losses(
    data: Data, partition: Partition, loss: Loss, thetas: Sequence[np.ndarray], poll: range
) -> np.ndarray:
    """Each model's mean loss on each block in `poll`, of shape (len(thetas), len(poll))."""
    task = partial(_polled_sums, partition, loss, thetas, poll)
    totals = np.zeros((len(thetas), len(poll)))
    for (first, length), sums in data.reduce(task, _merge, stage="score").items():
        totals[:, first : first + length] += sums
    return totals / partition.sizes(np.arange(poll.start, poll.stop, poll.step))


def block_sums(rows: Rows, piece: Piece, loss: Loss, thetas: Sequence[np.ndarray]) -> np.ndarray:
    """Each model's weighted loss on each block of a chunk, of shape (len(thetas), n_blocks)."""
    labels = piece.labels()
    with np.errstate(over="ignore", invalid="ignore"):  # a gross row may cost infinity
        losses = (rows.weigh(loss.value(rows.target, rows.dot(theta))) for theta in thetas)
        return np.array([np.bincount(labels, values, piece.n_blocks) for values in losses])


def _polled_sums(
    partition: Partition, loss: Loss, thetas: Sequence[np.ndarray], poll: range, rows: Rows
) -> Sums:
    piece = partition.piece(rows.chunk)
    first, skipped = divmod(poll.start - piece.first, poll.step)
    sums = block_sums(rows, piece, loss, thetas)[:, skipped :: poll.step]
    return {(-first, sums.shape[1]): np.ascontiguousarray(sums)}


def _merge(left: Sums, right: Sums) -> Sums:
    return left | right | {place: left[place] + right[place] for place in left.keys() & right}
