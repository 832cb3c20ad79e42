"""One pass that deals a table's rows into blocks, and draws a uniform sample beside them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dask_mom._engine.once import reduce_source
from dask_mom._errors import DataError
from dask_mom._io.open import open_source
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk, is_dense
from dask_mom._statistics.moments import Moments

#: The size, in values, of a tile and of what a task returns unless the user asks for more blocks.
BUDGET = 2**20
_SAMPLE_ROWS = (256, 2**15)
_NAMED_COLUMNS = 5


@dataclass(frozen=True)
class Plan:
    """What a pass collects."""

    statistic: str | None  # "mean", "variance" or "covariance"; None for the sample alone
    n_blocks: int
    sample_size: int
    seed: int

    @property
    def whole_rows(self) -> bool:
        """Whether a missing value takes its whole row out, or only itself."""
        return self.statistic not in ("mean", "variance")


class Survey(NamedTuple):
    n_rows: int
    n_missing: np.ndarray  # (p,)
    sample: np.ndarray  # (m, p) in random order, NaN where missing
    keys: np.ndarray  # (m,) the smallest of the rows' random keys, ascending
    moments: Moments | None

    @property
    def complete(self) -> bool:
        return len(self.sample) == self.n_rows


def open_numbers(x: Any) -> Source:
    """`x` as a table of numeric columns. A series or a vector is one column."""
    if getattr(x, "ndim", 2) == 1:
        x = x.to_frame(name="x") if hasattr(x, "to_frame") else x[:][:, None]
    source = open_source(x)
    others = source.layout.coded + source.layout.timestamps
    if others:
        raise DataError(f"only numbers can be averaged; leave out the columns {list(others)}")
    return source


def check_options(n_blocks: Any, missing: str) -> None:
    is_count = isinstance(n_blocks, Integral) and not isinstance(n_blocks, bool)
    if not (n_blocks >= 1 if is_count else n_blocks in ("auto", "lepski")):
        raise ValueError(
            f"n_blocks must be a positive integer, 'auto' or 'lepski', not {n_blocks!r}"
        )
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")


def draw_seed(random_state: Any) -> int:
    return int(np.random.default_rng(random_state).integers(2**63))


def sample_size(source: Source) -> int:
    return int(np.clip(BUDGET // len(source.layout.features), *_SAMPLE_ROWS))


def survey(source: Source, plan: Plan, missing: str) -> Survey:
    found = reduce_source(
        source, partial(_survey_chunk, plan), partial(_join, plan.sample_size), stage="blocks"
    )
    if found is not None and missing == "raise" and found.n_missing.any():
        names = source.layout.features
        counts = [f"{found.n_missing[j]} in {names[j]!r}" for j in np.flatnonzero(found.n_missing)]
        raise DataError(
            f"missing or infinite values: {', '.join(counts[:_NAMED_COLUMNS])}"
            f"{', and more' * (len(counts) > _NAMED_COLUMNS)}; pass missing='drop' to skip them"
        )
    if found is None or not found.n_rows:
        raise DataError("there are no rows to estimate from")
    return found


def dealt(chunk: Chunk, n_blocks: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The chunk as tiles of shape (rows, blocks, p), with NaN for a missing value or no row.

    Every stretch of rows is shared evenly between all the blocks, so their order does not matter.
    """
    n, p = chunk.numeric.shape
    step = n_blocks * max(1, BUDGET // (n_blocks * p))
    for start in range(0, n, step):
        values = _numbers(chunk.numeric[start : start + step])
        depth = -(-len(values) // n_blocks)
        spare = rng.permutation(n_blocks)[: len(values) - (depth - 1) * n_blocks]
        places = np.r_[np.arange((depth - 1) * n_blocks), (depth - 1) * n_blocks + spare]
        tile = np.full((depth * n_blocks, p), np.nan)
        tile[rng.permutation(places)] = values
        yield tile.reshape(depth, n_blocks, p)


def in_blocks(sample: np.ndarray, n_blocks: int) -> np.ndarray:
    """Rows that are in random order as one tile of shape (rows, blocks, p)."""
    padding = np.full((-len(sample) % n_blocks, sample.shape[1]), np.nan)
    return np.concatenate([sample, padding]).reshape(-1, n_blocks, sample.shape[1])


def _numbers(matrix: Any) -> np.ndarray:
    values = np.array(matrix if is_dense(matrix) else matrix.toarray(), dtype=np.float64)
    values[np.isinf(values)] = np.nan
    return values


def _survey_chunk(plan: Plan, chunk: Chunk, identity: tuple[int, int]) -> Survey:
    rng = np.random.default_rng([plan.seed, *identity])
    n_missing, complete = _count_missing(chunk)
    if plan.whole_rows and not complete.all():
        chunk = chunk.take(np.flatnonzero(complete))
    keys = rng.random(len(chunk))
    drawn = _smallest(keys, plan.sample_size)
    moments = None
    if plan.statistic and len(chunk):
        tiles = dealt(chunk, plan.n_blocks, rng)
        moments = reduce(Moments.merge, (Moments.of(tile, plan.statistic) for tile in tiles))
    return Survey(len(chunk), n_missing, _numbers(chunk.numeric[drawn]), keys[drawn], moments)


def _count_missing(chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """Missing values per column, and whether each row has none."""
    n, p = chunk.numeric.shape
    counts, complete = np.zeros(p, dtype=np.int64), np.ones(n, dtype=bool)
    step = max(1, BUDGET // p)
    for start in range(0, n, step):
        tile = chunk.numeric[start : start + step]
        finite = np.isfinite(tile if is_dense(tile) else tile.toarray())
        if not finite.all():
            counts += (~finite).sum(axis=0)
            complete[start : start + step] = finite.all(axis=1)
    return counts, complete


def _smallest(keys: np.ndarray, count: int) -> np.ndarray:
    some = np.argpartition(keys, count)[:count] if count < len(keys) else np.arange(len(keys))
    return some[np.argsort(keys[some], kind="stable")]


def _join(size: int, left: Survey, right: Survey) -> Survey:
    keys = np.concatenate([left.keys, right.keys])
    drawn = _smallest(keys, size)
    moments = [part.moments for part in (left, right) if part.moments is not None]
    return Survey(
        left.n_rows + right.n_rows,
        left.n_missing + right.n_missing,
        np.concatenate([left.sample, right.sample])[drawn],
        keys[drawn],
        reduce(Moments.merge, moments) if moments else None,
    )
