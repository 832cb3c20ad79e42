"""The rows that a step uses, in a form that is small to send: each chunk finds its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._blocks import Partition
from dask_mom._families import Family
from dask_mom._mom.scores import block_sums, score_blocks
from dask_mom._schema.rows import Rows


@dataclass(frozen=True)
class OneBlock:
    partition: Partition
    block: int

    def chunks(self) -> list[int] | None:
        return self.partition.holders(np.array([self.block]))

    def members(self, rows: Rows) -> np.ndarray:
        """The positions of the chosen rows in this chunk."""
        piece = self.partition.piece(rows.chunk)
        if not piece.first <= self.block < piece.first + piece.n_blocks:
            return np.empty(0, dtype=np.intp)
        return np.flatnonzero(piece.labels() == self.block - piece.first)


@dataclass(frozen=True)
class Band:
    partition: Partition
    bits: np.ndarray  # one for each block, packed

    @classmethod
    def of(cls, partition: Partition, blocks: np.ndarray) -> Band:
        return cls(partition, np.packbits(np.bincount(blocks, minlength=partition.n_blocks)))

    def chunks(self) -> list[int] | None:
        return self.partition.holders(np.flatnonzero(np.unpackbits(self.bits)))

    def members(self, rows: Rows) -> np.ndarray:
        piece = self.partition.piece(rows.chunk)
        return np.flatnonzero(np.unpackbits(self.bits)[piece.first :][piece.labels()])


@dataclass(frozen=True)
class Bounded:
    """A band among too many blocks to list: each chunk scores its blocks again.

    The odd block that straddles two chunks is judged in each by the rows that it has there.
    """

    partition: Partition
    loss: Family
    thetas: tuple[np.ndarray, ...]
    low: float
    high: float
    limit: float  # on a block's own loss

    def chunks(self) -> list[int] | None:
        return None

    def members(self, rows: Rows) -> np.ndarray:
        piece = self.partition.piece(rows.chunk)
        labels = piece.labels()
        sizes = np.bincount(labels, minlength=piece.n_blocks).clip(min=1)
        losses = block_sums(rows, piece, self.loss, self.thetas) / sizes
        scores = score_blocks(losses)
        chosen = (self.low <= scores) & (scores <= self.high) & (losses[0] <= self.limit)
        return np.flatnonzero(chosen[labels])


@dataclass(frozen=True)
class Listed:
    """Rows by their addresses."""

    holders: np.ndarray  # each one's chunk
    places: np.ndarray  # and its position there

    def chunks(self) -> list[int] | None:
        return np.unique(self.holders).tolist()

    def members(self, rows: Rows) -> np.ndarray:
        return self.places[self.holders == rows.chunk]


Choice = OneBlock | Band | Bounded | Listed
