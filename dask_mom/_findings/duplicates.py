"""The share of a file's rows or keys that repeat another, from a sketch that merges."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np

from dask_mom._io.paths.hive import keys_in
from dask_mom._kernels.census import mix
from dask_mom._schema.census import Census
from dask_mom._schema.chunk import Chunk, Coded, Layout, is_dense

_DISTINCT_ROWS = 1024  # gives a share to within about 1.5 points
#: Fewer distinct rows than this may all repeat, or fill two files alike, by chance.
MIN_DISTINCT = 8


class Repeats(NamedTuple):
    """The distinct rows with the smallest hashes, and how often each occurs.

    All copies of a row have one hash, so they are chosen together, however far apart they lie.
    This is a bottom-k sketch (Cohen and Kaplan, 2007), and exact for a small file.
    """

    hashes: np.ndarray
    counts: np.ndarray
    checksum: int  # of all rows, in any order

    @classmethod
    def of(cls, hashes: np.ndarray) -> Repeats:
        checksum = int(hashes.sum()) % 2**48
        few = hashes[hashes < 2.0**64 * min(2 * _DISTINCT_ROWS / max(len(hashes), 1), 1.0)]
        distinct, counts = np.unique(few, return_counts=True)
        if len(distinct) < _DISTINCT_ROWS:
            distinct, counts = np.unique(hashes, return_counts=True)
        return cls(distinct[:_DISTINCT_ROWS].copy(), counts[:_DISTINCT_ROWS].copy(), checksum)

    def merge(self, other: Repeats) -> Repeats:
        distinct, places = np.unique(np.r_[self.hashes, other.hashes], return_inverse=True)
        counts = np.bincount(places, np.r_[self.counts, other.counts])
        checksum = (self.checksum + other.checksum) % 2**48
        return Repeats(distinct[:_DISTINCT_ROWS], counts[:_DISTINCT_ROWS], checksum)

    @property
    def share(self) -> float:
        return float(1 - len(self.counts) / self.counts.sum()) if len(self.counts) else np.nan

    @property
    def n_copies(self) -> int:
        """How often the file holds all its rows: 2 if it was delivered twice."""
        enough = len(self.counts) >= MIN_DISTINCT
        return int(np.gcd.reduce(self.counts.astype(np.int64))) if enough else 1


def hash_chunk(chunk: Chunk, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each row of a dense chunk, and the gaps in each of its numeric features.

    The keys of the chunk's folders are left out, so that its rows hash alike in any folder.
    """
    assert is_dense(chunk.numeric)
    p = chunk.numeric.shape[1]
    hashes, gaps = chunk.census.hashes, chunk.census.gaps
    keys = keys_in(chunk.source)
    for j in [j for j, name in enumerate(layout.numeric) if name in keys] if keys else ():
        hashes = hashes - Census.of(chunk.numeric[:, j : j + 1], start=j).hashes
    coded = [each for name, each in zip(layout.coded, chunk.coded, strict=True) if name not in keys]
    for column in (*coded, chunk.target):
        if isinstance(column, Coded):
            hashes = mix(hashes) + _hash_labels(column)
        elif column is not None:
            hashes = mix(hashes) + Census.of(column[:, None], start=p).hashes
    return mix(hashes), gaps


def repeats_in(column: np.ndarray | Coded) -> Repeats:
    """Of the values that are there."""
    if isinstance(column, Coded):
        return Repeats.of(mix(_hash_labels(column)[column.codes >= 0]))
    return Repeats.of(mix(column[np.isfinite(column)].astype(np.float64).view(np.uint64)))


def _hash_labels(column: Coded) -> np.ndarray:
    texts = (str(label).encode(errors="replace") for label in column.labels)
    return np.array([*map(zlib.crc32, texts), 2**32], dtype=np.uint64)[column.codes]
