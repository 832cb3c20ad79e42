"""Pick the median block, or the band of blocks around it, with the two safeguards."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._blocks import Partition
from dask_mom._errors import DataError
from dask_mom._families import Family
from dask_mom._mom.choices import Band, Bounded, Choice, OneBlock
from dask_mom._mom.scores import Poll, score_blocks

#: A block whose own loss is this many times the median block's is refused, whatever its score.
REFUSAL = 100.0


class Median(NamedTuple):
    choice: Choice
    block: int  # the median block
    score: float  # its own loss, less the rival's in a minmax round
    loss: float  # its own loss
    refused: float  # the share of the blocks that were refused


def find_median(
    poll: Poll, loss: Family, theta: np.ndarray, rival: np.ndarray | None, band: float
) -> Median:
    """Rank the blocks by their loss at `theta`, less their loss at `rival` if there is one."""
    thetas = (theta,) if rival is None else (theta, rival)
    partition, blocks, losses = poll.partition, poll.blocks(), poll.mean_losses(loss, thetas)
    own, scores = losses[0], score_blocks(losses)

    # Safeguard: a gross block can cost both models alike, and so score centrally.
    voting = _voters(partition, blocks)
    # Where the median block is fitted exactly, as separated classes are, not every miss is gross.
    limit = max(REFUSAL * _lower_median(own[voting]), loss.gross_loss(0.0))
    eligible = np.flatnonzero(voting & (own <= limit) & np.isfinite(scores))
    if not len(eligible):
        raise DataError("The loss overflows in most blocks. Use more blocks, or rescale the data.")

    # Safeguard: a median score of zero is a tie, as when the models are equal. Own losses break it.
    at = int(eligible[central(scores[eligible], 0.0)[0]])
    score = float(scores[at])
    if score == 0:
        thetas, scores = (theta,), own
        at = int(eligible[central(scores[eligible], 0.0)[0]])

    choice: Choice = OneBlock(partition, int(blocks[at]))
    if band:
        chosen = eligible[central(scores[eligible], band)]
        bounds = scores[chosen].min(), scores[chosen].max(), limit
        whole = len(blocks) == partition.n_blocks
        choice = Band.of(partition, chosen) if whole else Bounded(partition, loss, thetas, *bounds)
    refused = 1.0 - len(eligible) / np.count_nonzero(voting)
    return Median(choice, int(blocks[at]), score, float(own[at]), float(refused))


def _band_ranks(n_blocks: int, band: float) -> tuple[int, int]:
    """The first and last rank in the band. Of two middle blocks, the lower is the median."""
    count = max(1, round(band * n_blocks))
    first = (n_blocks - count) // 2
    return first, first + count - 1


def central(scores: np.ndarray, band: float) -> np.ndarray:
    """The sorted positions of the scores in the band. Equal scores rank by position."""
    first, last = _band_ranks(len(scores), band)
    low = np.partition(scores, first)[first]
    high = low if last == first else np.partition(scores, last)[last]
    inside = np.flatnonzero((low <= scores) & (scores <= high))
    if len(inside) == last + 1 - first:
        return inside
    below = np.count_nonzero(scores < low)
    ranked = inside[np.argsort(scores[inside], kind="stable")]
    return np.sort(ranked[first - below : last + 1 - below])


def _lower_median(values: np.ndarray) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def _voters(partition: Partition, blocks: np.ndarray) -> np.ndarray:
    """Where chunks are the blocks, one that holds a single row has no vote."""
    sizes = partition.group_rows
    if partition.key is None and len(sizes) == partition.n_blocks and sizes.max() > 1:
        return sizes[blocks] > 1
    return np.ones(len(blocks), dtype=bool)
