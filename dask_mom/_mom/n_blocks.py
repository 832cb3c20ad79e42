"""``n_blocks="auto"``: the judge counts the gross rows, and so the blocks that are needed."""

from __future__ import annotations

from functools import partial

import numpy as np

from dask_mom._blocks import draw_blocks
from dask_mom._fit.problem import Problem
from dask_mom._fit.reference import Reference
from dask_mom._mom.excerpt import Excerpt, is_gross, largest_block
from dask_mom._mom.settings import RoundSettings, most_blocks
from dask_mom._schema.rows import Rows

_FEWEST_BLOCKS = 11  # outvotes a few bad blocks that the judge has missed
_SMALLEST_CLEAN_BLOCK = 10
_DIRTY_BLOCKS = 0.25  # the share that may hold a gross row: K is then about 4 times their number
_GROWTH = 1.2  # between the numbers of blocks that are tried
_MINORITY_ROWS = 2  # in an average block, with one of the rare targets


def choose_n_blocks(problem: Problem, settings: RoundSettings, excerpt: Excerpt | None) -> int:
    """The fewest blocks of which most are clean.

    Where the excerpt holds too few gross rows to tell, one pass counts those of each chunk.
    """
    counts, n_rows = problem.data.counts, int(problem.data.counts.sum())
    most = min(most_blocks(settings, counts), most_informative(problem))
    # With more blocks than chunks, a step visits one chunk and its blocks are new every time.
    fewest = max(_FEWEST_BLOCKS, 2 * len(counts) + 1 if settings.shuffle == "within" else 0)
    fewest = max(1, min(fewest, n_rows // _SMALLEST_CLEAN_BLOCK))
    if excerpt:
        held, gross = np.bincount(excerpt.chunks), np.bincount(excerpt.chunks, excerpt.gross)
        least = -(-len(excerpt.rows) // largest_block(problem, settings))
        enough = _enough(held[held > 0], gross[held > 0], least, len(excerpt.rows), settings)
        if enough > least:
            return min(max(enough * n_rows // len(excerpt.rows), fewest), most)
    gross = np.array(problem.data.reduce(partial(_count_gross, problem.reference), stage="blocks"))
    return _enough(counts, gross, fewest, most, settings)


def most_informative(problem: Problem) -> int:
    """The most blocks that still hold the rare targets: a second class, or counts above zero."""
    share = problem.family.rarest_share(problem.sample.rows.target, problem.sample.expansion)
    n_rows = int(problem.data.counts.sum())
    return n_rows if share == 1 else max(1, int(n_rows * share / _MINORITY_ROWS))


def _count_gross(reference: Reference, rows: Rows) -> list[int]:
    return [int(is_gross(reference, rows).sum())]


def _enough(
    counts: np.ndarray, gross: np.ndarray, n_blocks: int, most: int, settings: RoundSettings
) -> int:
    allowed = _DIRTY_BLOCKS * (1.0 - settings.band)
    while n_blocks < most and _dirty_share(counts, gross, n_blocks, settings.shuffle) > allowed:
        n_blocks = int(n_blocks * _GROWTH) + 1
    return min(n_blocks, most)


def _dirty_share(counts: np.ndarray, gross: np.ndarray, n_blocks: int, shuffle: str) -> float:
    """The expected share of blocks with a gross row, where those are scattered in their chunks."""
    partition = draw_blocks(counts, n_blocks, "global" if shuffle == "global" else "within", 0)
    rows, blocks = partition.group_rows, np.diff(partition.edges)
    clean = (1.0 - np.bincount(partition.groups, gross) / rows) ** (rows / blocks)
    return float(1.0 - np.average(clean, weights=blocks))
