"""Partitions of a table's rows into blocks. No row moves: its number tells its block."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from dask_mom._kernels.block_sums import value_sums
from dask_mom._kernels.permutation import fill_labels

SHUFFLES = ("none", "within", "global")


def derive_key(*numbers: int) -> int:
    """A key below 2**62 from, say, a seed, a round and a chunk's number."""
    digest = blake2b(repr([int(number) for number in numbers]).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


def random_labels(
    n_rows: int, n_blocks: int, key: int, start: int = 0, count: int | None = None
) -> np.ndarray:
    """The blocks of `count` rows from `start` on, in the random partition that `key` names.

    The first ``n_rows % n_blocks`` blocks hold one row more than the others.
    """
    labels = np.empty(n_rows - start if count is None else count, dtype=np.int64)
    fill_labels(n_rows, n_blocks, key, start, labels)
    return labels


@lru_cache(maxsize=2)  # each chunk of a pass asks for the same ones
def poll_blocks(n_blocks: int, count: int, key: int) -> np.ndarray:
    """All the blocks, or a random one from each of `count` equal runs of them.

    Such a poll covers a sorted table evenly, and keeps in step with no period in it.
    """
    if n_blocks <= count:
        return np.arange(n_blocks)
    edges = np.arange(count + 1) * n_blocks // count
    return np.random.default_rng(key).integers(edges[:-1], edges[1:])


class Piece(NamedTuple):
    """One chunk's part of a partition: its rows fall in `n_blocks` blocks from `first` on."""

    first: int
    n_blocks: int
    n_rows: int  # in those blocks, the rows of other chunks included
    start: int  # where the chunk's rows start among them
    length: int  # the chunk's rows
    key: int | None  # None for blocks of consecutive rows

    def labels(self) -> np.ndarray:
        """Each row's block, counted from `first`."""
        if self.key is not None:
            return random_labels(self.n_rows, self.n_blocks, self.key, self.start, self.length)
        return np.repeat(np.arange(self.n_blocks), np.diff(self._starts(), append=self.length))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each block's sum of `values`, which has one float for each of the chunk's rows."""
        if self.key is not None:
            return value_sums(values, self.n_rows, self.n_blocks, self.key, self.start)
        return np.add.reduceat(values, self._starts())

    def sizes(self) -> np.ndarray:
        """How many rows each block holds, in all chunks."""
        size, n_larger = divmod(self.n_rows, self.n_blocks)
        sizes = np.full(self.n_blocks, float(size))
        sizes[:n_larger] += 1
        return sizes

    def _starts(self) -> np.ndarray:
        """Where each block of consecutive rows starts in the chunk."""
        size, n_larger = divmod(self.n_rows, self.n_blocks)
        blocks = np.arange(self.n_blocks)
        return np.maximum(blocks * size + np.minimum(blocks, n_larger) - self.start, 0)


@dataclass(frozen=True)
class Partition:
    """Chunks are pooled in groups, and each group is cut into blocks of equal size."""

    counts: np.ndarray  # rows in each chunk
    groups: np.ndarray  # each chunk's group
    starts: np.ndarray  # where each chunk's rows start in its group
    group_rows: np.ndarray
    edges: np.ndarray  # each group's first block, then the number of blocks
    key: int | None  # None for blocks of consecutive rows

    @property
    def n_blocks(self) -> int:
        return int(self.edges[-1])

    def piece(self, chunk: int) -> Piece:
        group, start, length = (int(a[chunk]) for a in (self.groups, self.starts, self.counts))
        first, n_rows = int(self.edges[group]), int(self.group_rows[group])
        n_blocks = int(self.edges[group + 1]) - first
        if self.key is not None:
            return Piece(first, n_blocks, n_rows, start, length, derive_key(self.key, group))
        size, n_larger = divmod(n_rows, n_blocks)
        low, high = (
            max(row // (size + 1), (row - n_larger) // size) for row in (start, start + length - 1)
        )
        begin, end = (block * size + min(block, n_larger) for block in (low, high + 1))
        return Piece(first + low, high + 1 - low, end - begin, start - begin, length, None)

    def sizes(self, blocks: np.ndarray) -> np.ndarray:
        """How many rows each of these blocks holds."""
        group = np.searchsorted(self.edges, blocks, side="right") - 1
        first = self.edges[group]
        size, n_larger = np.divmod(self.group_rows[group], self.edges[group + 1] - first)
        return size + (blocks - first < n_larger)

    def holders(self, blocks: np.ndarray) -> list[int]:
        """The chunks that may hold rows of these blocks, which are sorted."""
        if len(self.counts) == 1:
            return [0]
        low, high = self.edges[self.groups], self.edges[self.groups + 1] - 1
        if self.key is None:
            size, n_larger = np.divmod(self.group_rows[self.groups], high + 1 - low)
            low, high = (
                low + np.maximum(row // (size + 1), (row - n_larger) // size)
                for row in (self.starts, self.starts + self.counts - 1)
            )
        held = np.searchsorted(blocks, high, side="right") > np.searchsorted(blocks, low)
        return np.flatnonzero(held).tolist()


def chunk_blocks(counts: np.ndarray) -> Partition:
    """Each chunk as a block."""
    numbers = np.arange(len(counts) + 1)
    return Partition(counts, numbers[:-1], np.zeros_like(counts), counts, numbers, None)


def draw_blocks(counts: np.ndarray, n_blocks: int, shuffle: str, key: int) -> Partition:
    """Cut chunks of `counts` rows into `n_blocks` blocks, at most one for each row.

    "none" gives equal runs of consecutive rows, and "global" a random partition into equal blocks:
    neither depends on the chunks. "within" cuts each chunk at random into its share of the blocks,
    so that sizes can differ between chunks. Chunks smaller than a block are pooled, at random where
    there are fewer blocks than chunks.
    """
    if shuffle == "within" and n_blocks < len(counts):
        return _pooled(counts, np.random.default_rng(key).permutation(len(counts)), n_blocks, key)
    layout = _layout(tuple(counts.tolist()), n_blocks, shuffle == "within")
    return layout if shuffle == "none" else replace(layout, key=key)


@lru_cache(maxsize=4)
def _layout(sizes: tuple[int, ...], n_blocks: int, pooled: bool) -> Partition:
    """What does not depend on the key, so that the rounds of a fit share its arrays."""
    counts = np.array(sizes)
    if pooled:
        return _pooled(counts, np.arange(len(counts)), n_blocks, None)
    ends, edges = np.cumsum(counts), np.array([0, n_blocks])
    return Partition(counts, np.zeros_like(counts), ends - counts, ends[-1:], edges, None)


def _pooled(counts: np.ndarray, order: np.ndarray, n_blocks: int, key: int | None) -> Partition:
    groups, starts, group_rows, edges = map(np.array, _pool(counts[order].tolist(), n_blocks))
    back = np.argsort(order)
    return Partition(counts, groups[back], starts[back], group_rows, edges, key)


def _pool(counts: Sequence[int], n_blocks: int) -> tuple[list[int], ...]:
    """Close a group as soon as it is as near as it will get to a block's size, or larger."""
    groups, starts, group_rows, edges = [], [], [0], [0]
    left = sum(counts)
    for count, following in zip(counts, [*counts[1:], 0], strict=True):
        groups.append(len(group_rows) - 1)
        starts.append(group_rows[-1])
        group_rows[-1] += count
        held, blocks_left = group_rows[-1], n_blocks - edges[-1]
        size = left / blocks_left
        share = round(held / size)
        if 0 < share < blocks_left and held + following / 2 >= size:
            edges.append(edges[-1] + share)
            group_rows.append(0)
            left -= held
    return groups, starts, group_rows, [*edges, n_blocks]
