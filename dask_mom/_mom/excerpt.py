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
from dask_mom._engine.data import OneChunk
from dask_mom._fit.problem import Problem
from dask_mom._fit.reference import Reference, is_possible
from dask_mom._judge.cells import Cells
from dask_mom._mom.choices import Band, Choice, Listed
from dask_mom._mom.scores import Poll
from dask_mom._mom.settings import LARGE_TABLE, POLLED, RoundSettings
from dask_mom._schema.chunk import is_dense
from dask_mom._schema.draw import MAX_VALUES
from dask_mom._schema.rows import Rows

_MAX_ROWS = 2**18  # enough for the blocks that one bad row in a thousand allows
_CUTS = 3  # small blocks that a large one must hold, or the rounds would see the same ones again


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


def largest_block(problem: Problem, settings: RoundSettings) -> int:
    """The most rows in a block that an excerpt can serve; 0 where the rounds read the table."""
    fixed = settings.shuffle == "none" or settings.n_blocks in ("chunks", 1)
    if fixed or not settings.subsample or problem.data.counts.sum() < LARGE_TABLE:
        return 0
    return _n_rows(problem) // POLLED // _CUTS


def read_excerpt(problem: Problem, settings: RoundSettings, number: int = 0) -> Excerpt:
    """The fit's excerpt of this number. Only the chunks that hold its blocks are visited."""
    counts, key = problem.data.counts, derive_key(problem.seed, number)
    n_blocks = int(counts.sum()) * POLLED // _n_rows(problem)
    partition = draw_blocks(counts, n_blocks, settings.shuffle, key)
    band = Band.of(partition, poll_blocks(n_blocks, POLLED, key))
    task = partial(_cut, band, problem.reference if settings.n_blocks == "auto" else None)
    parts, *columns = problem.data.reduce(task, chunks=band.chunks(), stage="blocks")
    chunks, places, labels, gross = map(np.concatenate, columns)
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


def _n_rows(problem: Problem) -> int:
    """An excerpt takes no more memory than the sample may."""
    rows = problem.sample.rows
    per_row = (rows.numeric.size + rows.slots.size) // len(rows) + 1
    return min(_MAX_ROWS, MAX_VALUES // per_row, int(problem.data.counts.sum()) // 2)


def _cut(band: Band, reference: Reference | None, rows: Rows) -> tuple[list[Any], ...]:
    piece, places = band.partition.piece(rows.chunk), band.members(rows)
    part, labels = rows.take(places), piece.first + piece.labels()[places]
    gross = (
        is_gross(reference, part) if reference and len(part) else np.zeros(len(part), dtype=bool)
    )
    return [part], [np.full(len(part), rows.chunk)], [places], [labels], [gross]


def _stack(parts: list[Rows]) -> Rows:
    from scipy import sparse

    first, blocks = parts[0], [part.numeric for part in parts]
    numeric = np.concatenate(blocks) if is_dense(first.numeric) else sparse.vstack(blocks, "csr")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts], axis=-1)
        for name, value in vars(first).items()
        if name != "numeric" and isinstance(value, np.ndarray)
    }
    return Rows(first.schema, numeric, **arrays)
