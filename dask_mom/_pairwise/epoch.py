"""What one epoch asks of a chunk. Each row meets a bounded number of others."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_mom._blocks import derive_key, random_labels
from dask_mom._pairwise.basis import Basis, Points
from dask_mom._pairwise.losses import PairLoss
from dask_mom._schema.rows import Rows

#: Rows of a small table get more partners, until an epoch has about this many pairs.
_PAIRS = 4096
#: A block of up to one row more than this uses all its pairs.
_PARTNERS_IN_BLOCK = 8
_TILE_VALUES = 2**18


class Pairs(NamedTuple):
    gaps: np.ndarray  # (m, k) from one row to the other
    same: np.ndarray
    weights: np.ndarray
    trust: np.ndarray

    @classmethod
    def of(cls, left: Points, right: Points) -> Pairs:
        return cls(
            left.places - right.places,
            left.classes == right.classes,
            left.weights * right.weights,
            np.minimum(left.trust, right.trust),
        )


@dataclass(frozen=True)
class Epoch:
    """The metric is ``factor @ factor.T`` in the basis.

    Pairs inside a chunk would be biased if the table is sorted. So a row's partners come from
    `partners`, a part of the uniform sample, and no row has to move.
    """

    basis: Basis
    loss: PairLoss
    factor: np.ndarray  # (k, k)
    partners: Points
    n_rows: int  # in the table
    key: int

    def pair_losses(self, pairs: Pairs) -> np.ndarray:
        return self.loss.value(self._squared(pairs), pairs.same)

    def pooled_gradient(self, limit: float, rows: Rows) -> np.ndarray:
        """With pairs as the blocks: the gradient of all those whose loss is within `limit`."""
        rng = np.random.default_rng(derive_key(self.key, rows.chunk))
        gradient = np.zeros_like(self.factor)
        for _, points in self._tiles(rows):
            pairs = self.draw_pairs(points, rng)
            squared = self._squared(pairs)
            kept = self.loss.value(squared, pairs.same) <= limit
            gradient += self._gradient(pairs, squared, kept * pairs.trust)
        return gradient

    def draw_pairs(self, points: Points, rng: np.random.Generator) -> Pairs:
        each = min(-(-_PAIRS // self.n_rows), len(self.partners.classes))
        left = np.repeat(np.arange(len(points.classes)), each)
        right = rng.integers(len(self.partners.classes), size=len(left))
        return Pairs.of(points.take(left), self.partners.take(right))

    def block_losses(self, n_blocks: int, rows: Rows) -> np.ndarray:
        """(2, n_blocks): each block's total loss and number of pairs among these rows."""
        totals = np.zeros((2, n_blocks))
        for blocks, pairs in self._block_pairs(n_blocks, rows):
            np.add.at(totals[0], blocks, self.pair_losses(pairs))
            np.add.at(totals[1], blocks, 1.0)
        return totals

    def block_gradient(self, n_blocks: int, block: int, rows: Rows) -> np.ndarray:
        """These rows' part of one block's gradient in the metric."""
        gradient = np.zeros_like(self.factor)
        for _, pairs in self._block_pairs(n_blocks, rows, block):
            gradient += self._gradient(pairs, self._squared(pairs), 1.0)
        return gradient

    def _block_pairs(
        self, n_blocks: int, rows: Rows, only: int | None = None
    ) -> Iterator[tuple[np.ndarray, Pairs]]:
        """Pairs and their blocks, in this epoch's random partition of all the table's rows."""
        labels = random_labels(self.n_rows, n_blocks, self.key, rows.start, len(rows))
        chosen = np.arange(len(rows)) if only is None else np.flatnonzero(labels == only)
        whole = len(rows) == self.n_rows
        if only is not None:
            rows, labels = rows.take(chosen), labels[chosen]
        if whole:
            yield from self._within_blocks(self.basis.points(rows), labels)
            return
        # Each block has its own few partners, so that a bad one spoils few blocks.
        count = len(self.partners.classes)
        each = max(1, min(count // n_blocks, self.n_rows // n_blocks))
        for span, points in self._tiles(rows):
            blocks = labels[span]
            right = (blocks * each + (rows.start + chosen[span]) % each) % count
            yield blocks, Pairs.of(points, self.partners.take(right))

    def _within_blocks(
        self, points: Points, labels: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Pairs]]:
        """Each row with the next few of its block, in a circle."""
        order = np.argsort(labels, kind="stable")
        blocks = labels[order]
        starts = np.searchsorted(blocks, blocks)
        sizes = np.searchsorted(blocks, blocks, side="right") - starts
        most = max(_PARTNERS_IN_BLOCK, _PAIRS // self.n_rows)
        left, steps = np.nonzero(np.arange(1, most + 1) < sizes[:, None])
        right = starts[left] + (left - starts[left] + steps + 1) % sizes[left]
        step = max(1, _TILE_VALUES // len(self.factor))
        for span in (slice(start, start + step) for start in range(0, len(left), step)):
            pairs = Pairs.of(points.take(order[left[span]]), points.take(order[right[span]]))
            yield blocks[left[span]], pairs

    def _tiles(self, rows: Rows) -> Iterator[tuple[slice, Points]]:
        step = max(1, _TILE_VALUES // len(self.factor))
        for span in (slice(start, start + step) for start in range(0, len(rows), step)):
            yield span, self.basis.points(rows.take(span))

    def _squared(self, pairs: Pairs) -> np.ndarray:
        moved = pairs.gaps @ self.factor
        return np.einsum("ij,ij->i", moved, moved)

    def _gradient(self, pairs: Pairs, squared: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
        slopes = self.loss.slope(squared, pairs.same) * pairs.weights * scale
        return (pairs.gaps.T * slopes) @ pairs.gaps
