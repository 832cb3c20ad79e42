"""The median over blocks of the U-statistic of a user's kernel, at a cost linear in the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dask_mom._engine.once import reduce_source
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk
from dask_mom._statistics import estimate, ladder
from dask_mom._statistics.survey import BUDGET, Plan, dealt, in_blocks, sample_size, survey

#: Each row is paired with at least this many others, if its block has them. The variance of the
#: U-statistic over those pairs is then close to that over all pairs.
_MIN_PARTNERS = 8
#: Small tables get more partners, until there are this many pairs in all.
_PAIRS = 2**21
#: How many sampled rows stand in for a block of a table that is not in memory.
_STAND_INS = (8, 1024)


@dataclass(frozen=True)
class Kernel:
    """A user's function of two arrays of rows, with its result checked and flattened."""

    function: Callable[[np.ndarray, np.ndarray], Any]
    vector: bool  # whether the user's rows are single numbers

    def shaped(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        pair = (left[:, 0], right[:, 0]) if self.vector else (left, right)
        values = np.asarray(self.function(*pair), dtype=np.float64)
        if values.shape[:1] != (len(left),):
            raise ValueError(
                f"kernel must return one value or array per pair of rows: it got {len(left)} "
                f"pairs, and returned the shape {values.shape}"
            )
        if np.isnan(values).any():
            raise ValueError("kernel returned NaN for a pair of rows that have no missing value")
        return values

    def sums(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per block, the sum and the number of values, for tiles that are padded with NaN."""
        real = ~(np.isnan(left[..., 0]) | np.isnan(right[..., 0]))
        values = self.shaped(left[real], right[real]).reshape(real.sum(), -1)
        spread = np.zeros((*real.shape, values.shape[1]))
        spread[real] = values
        return spread.sum(axis=0), real.sum(axis=0)[:, None]


def median_of_kernel(
    source: Source, kernel: Kernel, n_blocks: int | str, missing: str, seed: int
) -> np.ndarray:
    size = source.n_rows if source.in_memory and source.n_rows else sample_size(source)
    found = survey(source, Plan(None, 1, size, seed), missing)
    count = estimate.usual_blocks(len(found.sample), 2) if isinstance(n_blocks, str) else n_blocks
    estimate.check_rows(found.n_rows, count, 2)
    shape = kernel.shaped(found.sample[:2], found.sample[1::-1]).shape[1:]
    if found.complete:
        values = _within(kernel, in_blocks(found.sample, count))
    else:
        values = _across_chunks(source, kernel, found.sample, count, seed)
    top = ladder.rung(found.n_rows / count, values)
    if not isinstance(n_blocks, str):
        return top.median.reshape(shape)
    sample = found.sample[: sample_size(source)]
    few_pairs = partial(_within, kernel, pairs=0)
    small = estimate.sample_rungs(sample, few_pairs, 2, top.size, values.shape[1])
    # The blocks' mean is the U-statistic of a single block, over fewer pairs.
    whole = ladder.rung(found.n_rows, values.mean(axis=0, keepdims=True))
    return ladder.lepski([*small, top, whole] if n_blocks == "lepski" else [*small, top]).reshape(
        shape
    )


def _within(kernel: Kernel, tile: np.ndarray, pairs: int = _PAIRS) -> np.ndarray:
    """Each block's mean over its pairs: all of them, or each row with the next few."""
    depth, n_blocks, width = tile.shape
    partners = min(depth - 1, max(_MIN_PARTNERS, pairs // tile.size))
    step = max(1, BUDGET // (n_blocks * width))
    total, count = 0.0, 0
    for offset in range(1, partners + 1):
        for start in range(0, depth, step):
            rows = np.arange(start, min(start + step, depth))
            left, right = tile[rows], tile[(rows + offset) % depth]
            if not np.isnan(left[..., 0] + right[..., 0]).all():
                sums, counts = kernel.sums(left, right)
                total, count = total + sums, count + counts
    return np.asarray(total / count)


def _across_chunks(
    source: Source, kernel: Kernel, sample: np.ndarray, n_blocks: int, seed: int
) -> np.ndarray:
    """Each block's U-statistic, without moving rows between chunks.

    Pairs inside a chunk are biased if the table is sorted, so each row meets rows of the uniform
    sample instead, a separate few for each block. With h the kernel's mean,
    2 h(rows, stand-ins) - h(stand-ins, stand-ins) is unbiased too, and the stand-ins' own sampling
    error cancels from it to first order.
    """
    depth = int(np.clip(len(sample) // n_blocks, *_STAND_INS))
    chosen = np.arange(depth * n_blocks).reshape(n_blocks, depth).T % len(sample)
    meet = partial(_meet_stand_ins, kernel, sample[: chosen.max() + 1], chosen, seed)
    found = reduce_source(source, meet, stage="pairs")
    assert found is not None
    total, count = found
    across = total / np.where(count > 0, count, np.nan)
    return 2 * across - _within(kernel, sample[chosen])


def _meet_stand_ins(
    kernel: Kernel,
    sample: np.ndarray,
    chosen: np.ndarray,
    seed: int,
    chunk: Chunk,
    identity: tuple[int, int],
) -> tuple[Any, Any]:
    rng = np.random.default_rng([seed, *identity, 1])
    depth, n_blocks = chosen.shape
    total, count = 0.0, 0
    for tile in dealt(chunk, n_blocks, rng):
        tile[np.isnan(tile).any(axis=2)] = np.nan
        if np.isnan(tile).all():
            continue
        # Taking the stand-ins in turn uses each equally often. Both orders serve any kernel.
        first, second = rng.integers(depth, size=(2, 1)) + np.arange(len(tile))
        for pair in (tile, sample[chosen[first % depth]]), (sample[chosen[second % depth]], tile):
            sums, counts = kernel.sums(*pair)
            total, count = total + sums, count + counts
    return total, count
