"""One read for many rounds: a few hundred large blocks, from which each round cuts small ones.

A random part of a random block is a random block too, and holds rows of the same chunks. So a bad
file spoils no more of an excerpt's blocks than of the table's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dask_mom._blocks import derive_key, draw_blocks, poll_blocks
from dask_mom._engine.data import OneChunk, add
from dask_mom._fit.problem import Problem
from dask_mom._fit.reference import Reference, is_possible
from dask_mom._judge.cells import Cells
from dask_mom._mom.choices import Band, Choice, Listed
from dask_mom._mom.scores import Poll
from dask_mom._mom.settings import LARGE_TABLE, POLLED, RoundSettings
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._schema.draw import MAX_VALUES
from dask_mom._schema.rows import Rows

_MAX_ROWS = 2**18  # enough for the blocks that one bad row in a thousand allows
_CUTS = 3  # small blocks that a large one must hold, or the rounds would see the same ones again

#: For some chunks in turn: each drawn row's chunk, its position there, and its block.
_Origins = tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]


@dataclass(frozen=True)
class Excerpt:
    rows: Rows  # block after block, so that a round copies runs of neighbours
    chunks: np.ndarray  # (m,) the chunk that each row came from
    places: np.ndarray  # (m,) and its position there
    gross: np.ndarray  # (m,) the rows that would spoil a block, where n_blocks is "auto"
    edges: np.ndarray  # where each block starts, then m

    def poll(self, size: int, key: int) -> Poll:
        """`size` rows of each block: a run from a random start, which may wrap around."""
        lengths = np.diff(self.edges)
        starts = (np.random.default_rng(key).random(len(lengths)) * lengths).astype(np.intp)
        runs = (starts[:, None] + np.arange(size)) % lengths[:, None]
        picked = (self.edges[:-1, None] + runs).ravel()
        data = OneChunk(self.rows.take(picked))

        def locate(choice: Choice) -> Listed:
            chosen = picked[choice.members(data.rows)]
            return Listed(self.chunks[chosen], self.places[chosen])

        return Poll(data, draw_blocks(data.counts, len(lengths), "none", 0), locate=locate)


@dataclass(frozen=True)
class BlockSieve:
    """Implements the scan's `Sieve`: it keeps the rows of the first excerpt, and no others.

    It takes each part of the source for one chunk of known size, none of whose rows is dropped.
    """

    band: Band

    @classmethod
    def of(
        cls, sizes: np.ndarray, n_features: int, settings: RoundSettings, seed: int
    ) -> BlockSieve | None:
        """None where the rounds are sure to need the whole table."""
        n_rows, n_blocks = _n_rows(sizes, n_features), settings.n_blocks
        if not isinstance(n_blocks, str) and sizes.sum() // n_blocks > n_rows // POLLED // _CUTS:
            return None
        if not _has_excerpts(sizes, settings) or settings.band or n_blocks == "lepski":
            return None
        return cls(_band(sizes, n_rows, settings, derive_key(seed, 0)))

    def sift(self, chunk: Chunk, part: int) -> tuple[np.ndarray, _Origins]:
        if len(chunk) != self.band.partition.counts[part]:
            return np.zeros(0, np.intp), ([], [], [])
        origins = _origins(self.band, part)
        return origins[1][0], origins

    def combine(self, left: _Origins, right: _Origins) -> _Origins:
        return add(left, right)


def largest_block(problem: Problem, settings: RoundSettings) -> int:
    """The most rows in a block that an excerpt can serve; 0 where the rounds read the table."""
    if not _has_excerpts(counts := problem.data.counts, settings):
        return 0
    return _n_rows(counts, _n_values(problem)) // POLLED // _CUTS


def read_excerpt(problem: Problem, settings: RoundSettings, number: int = 0) -> Excerpt:
    """The fit's excerpt of this number. Only the chunks that hold its blocks are visited, or just
    its rows if the scan has drawn them."""
    counts, key = problem.data.counts, derive_key(problem.seed, number)
    reference = problem.reference if settings.n_blocks == "auto" else None
    if number == 0 and problem.drawn is not None:
        data, origins = problem.drawn
        parts, *judged = data.reduce(partial(_judged, reference), stage="blocks")
        columns = [*judged, *origins]
    else:
        band = _band(counts, _n_rows(counts, _n_values(problem)), settings, key)
        task = partial(_cut, band, reference)
        parts, *columns = problem.data.reduce(task, chunks=band.chunks(), stage="blocks")
    gross, chunks, places, labels = map(np.concatenate, columns)
    order = np.random.default_rng(key).permutation(len(labels))
    # Where a block pools small chunks, a run must mix no more of them than it has to.
    keys = labels * len(counts) + chunks * (settings.shuffle == "within")
    order = order[np.argsort(keys[order], kind="stable")]
    edges = np.cumsum([0, *np.unique(labels, return_counts=True)[1]])
    return Excerpt(_stack(parts).take(order), chunks[order], places[order], gross[order], edges)


def is_gross(reference: Reference, rows: Rows) -> np.ndarray:
    """A heavy tail is no error, but spoils a block's mean just as well."""
    judge = reference.judge
    examined = judge.examine(Cells.of(rows, judge.schema))
    kept = judge.keeps(examined) & is_possible(reference.family, rows)
    return ~kept | judge.is_unusual(examined.misfit)


def _has_excerpts(counts: np.ndarray, settings: RoundSettings) -> bool:
    fixed = settings.shuffle == "none" or settings.n_blocks in ("chunks", 1)
    return settings.subsample and not fixed and counts.sum() >= LARGE_TABLE


def _n_values(problem: Problem) -> int:
    """Of a row's features."""
    rows = problem.sample.rows
    return int(rows.numeric.size + rows.slots.size) // len(rows)


def _n_rows(counts: np.ndarray, n_values: int) -> int:
    """An excerpt takes no more memory than the sample may."""
    return min(_MAX_ROWS, MAX_VALUES // (n_values + 1), int(counts.sum()) // 2)


def _band(counts: np.ndarray, n_rows: int, settings: RoundSettings, key: int) -> Band:
    n_blocks = int(counts.sum()) * POLLED // n_rows
    partition = draw_blocks(counts, n_blocks, settings.shuffle, key)
    return Band.of(partition, poll_blocks(n_blocks, POLLED, key))


def _origins(band: Band, chunk: int) -> _Origins:
    piece = band.partition.piece(chunk)
    chosen = np.unpackbits(band.bits)[piece.first : piece.first + piece.n_blocks]
    labels = piece.labels() if chosen.any() else np.zeros(0, np.int64)
    places = np.flatnonzero(chosen[labels])
    return [np.full(len(places), chunk)], [places], [piece.first + labels[places]]


def _cut(band: Band, reference: Reference | None, rows: Rows) -> tuple[list[Any], ...]:
    origins = _origins(band, rows.chunk)
    return *_judged(reference, rows.take(origins[1][0])), *origins


def _judged(reference: Reference | None, rows: Rows) -> tuple[list[Rows], list[np.ndarray]]:
    """The rows, and which are gross."""
    if reference is None or not len(rows):
        return [rows], [np.zeros(len(rows), dtype=bool)]
    return [rows], [is_gross(reference, rows)]


def _stack(parts: list[Rows]) -> Rows:
    from scipy import sparse

    first, blocks = parts[0], [part.numeric for part in parts]
    numeric = np.concatenate(blocks) if is_dense(first.numeric) else sparse.vstack(blocks, "csr")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
        for name, value in vars(first).items()
        if name not in ("numeric", "as_read") and isinstance(value, np.ndarray)
    }
    return Rows(first.schema, numeric, **arrays)
