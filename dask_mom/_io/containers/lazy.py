"""Dask arrays and frames: a part for each block of rows, with its target and weights."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from dask_mom._io.matrices import MatrixPlan, as_matrix, plan_matrix
from dask_mom._io.plan import Plan, Request
from dask_mom._io.sides import (
    Sides,
    attach,
    check_index,
    check_length,
    cut,
    is_a,
    is_lazy,
    is_stored,
)
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk

# Dask merges a parquet frame's partitions by how many columns are read, which would give X and y
# different partitions, and users' partition numbers another meaning.
_KEEP_PARTITIONS = {"optimization.tune.active": False}


def open_dask_array(X: Any, sides: Sides, request: Request) -> Source:
    if X.ndim == 2 and np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    layout, plan = plan_matrix(X.shape, X.dtype, request)
    # Optimised apart, X and y would each fuse, and so repeat, the steps that they share.
    shared = any(_share_tasks(X, values) for values in sides.values())
    rows = X.to_delayed(optimize_graph=not shared).tolist()
    sizes = _known_sizes(X)
    if sizes is None and not all(_in_step(X, values) for values in sides.values()):
        sizes = _count([row[0] for row in rows])
    pieces = {name: _pieces(values, sizes, name, not shared) for name, values in sides.items()}
    task = delayed(_array_chunk, pure=False)
    parts = [
        task(row, _own(pieces, i), plan, i, start)
        for i, (row, start) in enumerate(zip(rows, _starts(sizes, len(rows)), strict=False))
    ]
    n_rows = None if sizes is None else sum(sizes)
    return Source(layout, parts, "dask_array", n_rows, sizes, id_dtype=plan.id_dtype)


def open_dask_frame(X: Any, sides: Sides, request: Request) -> Source:
    from dask.dataframe.utils import make_meta

    from dask_mom._io.frames import column_names, plan_frame

    meta = make_meta(X)
    labels = dict(zip(column_names(meta)[0], meta.columns, strict=True))
    layout, plan = plan_frame(_example(X, meta, request), request)
    used = X[[labels[name] for name in plan.needed]]
    with dask.config.set(_KEEP_PARTITIONS):
        blocks, pieces, sizes = _frame_blocks(used, sides)
    task = delayed(bundle_chunk, pure=False)
    shared_plan = delayed(plan, traverse=False)
    parts = [task(block, _own(pieces, i), shared_plan, i) for i, block in enumerate(blocks)]
    return Source(
        layout,
        parts,
        "dask_frame",
        None if sizes is None else sum(sizes),
        sizes,
        index=meta.index,
        id_dtype=None if plan.id_column is None else meta[labels[plan.id_column]].dtype,
        divisions=X.divisions if X.known_divisions else None,
        frame=None if sides else (used, plan),
        given=(X, used, plan, sides, tuple(pieces)),
    )


def _example(X: Any, meta: Any, request: Request) -> Any:
    """A frame that shows each column's kind. Only values tell what an object column holds."""
    objects = [label for label, dtype in meta.dtypes.items() if dtype == np.dtype(object)]
    if request.like is not None or not objects:
        return meta
    return X.map_partitions(lambda part: part.head(100), meta=meta).compute()


def _frame_blocks(X: Any, sides: Sides) -> tuple[list[Delayed], dict[str, Any], list[int] | None]:
    """Each partition with the series that are in step with it; the other sides; the sizes."""
    import dask.dataframe as dd

    joined = {
        name: values
        for name, values in sides.items()
        if is_a(values, "dask.dataframe", "Series") and _in_step(X, values)
    }
    apart = {name: values for name, values in sides.items() if name not in joined}
    # One expression, so that Dask reads the columns of X and y together, and once.
    blocks = dd.map_partitions(
        _bundle, X, *joined.values(), names=tuple(joined), meta=(None, object),
        enforce_metadata=False,
    ).to_delayed()  # fmt: skip
    in_step = all(_in_step(X, values) for values in apart.values())
    sizes = None if in_step else _count(X.index.to_delayed())
    return blocks, {name: _pieces(values, sizes, name) for name, values in apart.items()}, sizes


def _bundle(frame: Any, *series: Any, names: tuple[str, ...]) -> tuple[Any, dict[str, Any]]:
    return frame, dict(zip(names, series, strict=True))


def _share_tasks(X: Any, values: Any) -> bool:
    return is_lazy(values) and not set(X.__dask_graph__()).isdisjoint(values.__dask_graph__())


def _in_step(X: Any, values: Any) -> bool:
    """Whether `values` was derived alongside X, so that blocks pair up without being counted.

    Each pair's lengths are still compared when it is read.
    """
    return is_lazy(values) and _n_blocks(X) == _n_blocks(values) and _share_tasks(X, values)


def _n_blocks(values: Any) -> int:
    return values.numblocks[0] if is_a(values, "dask.array", "Array") else values.npartitions


def _known_sizes(values: Any) -> list[int] | None:
    known = is_a(values, "dask.array", "Array") and not np.isnan(values.shape[0])
    return list(values.chunks[0]) if known else None


def _count(blocks: Sequence[Delayed]) -> list[int]:
    return list(dask.compute(*[delayed(_length)(block) for block in blocks]))


def _length(block: Any) -> int:
    return int(block.shape[0])


def _starts(sizes: list[int] | None, n_blocks: int) -> list[int]:
    return [0] * n_blocks if sizes is None else [0, *accumulate(sizes)]


def _pieces(values: Any, sizes: list[int] | None, name: str, optimize: bool = True) -> list[Any]:
    """`values` cut into blocks of these sizes; as they are, where the sizes are unknown."""
    if not is_lazy(values):
        assert sizes is not None
        check_length(sum(sizes), len(values), name)
        return [
            delayed(cut)(delayed(values, traverse=False), *span)
            if is_stored(values)
            else delayed(cut(values, *span), traverse=False)
            for span in pairwise(_starts(sizes, 0))
        ]
    with dask.config.set(_KEEP_PARTITIONS):
        blocks = list(values.to_delayed(optimize_graph=optimize))
    if sizes is None:
        return blocks
    own = _known_sizes(values) or _count(blocks)
    check_length(sum(sizes), sum(own), name)
    if own == sizes:
        return blocks
    edges, pieces = _starts(own, 0), []
    for start, stop in pairwise(_starts(sizes, 0)):
        first = min(bisect_right(edges, start), len(blocks)) - 1
        last = max(bisect_left(edges, stop), first + 1)
        pieces.append(delayed(_join)(blocks[first:last], start - edges[first], stop - edges[first]))
    return pieces


def _join(blocks: list[Any], start: int, stop: int) -> Any:
    if hasattr(blocks[0], "iloc"):
        import pandas as pd

        return cut(pd.concat(blocks), start, stop)
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, blocks)) else np.concatenate
    return join(blocks)[start:stop]


def _own(pieces: dict[str, list[Any]], number: int) -> dict[str, Any]:
    return {name: blocks[number] for name, blocks in pieces.items()}


def _array_chunk(row: list[Any], sides: Sides, plan: MatrixPlan, number: int, start: int) -> Chunk:
    if len(row) == 1:
        block = row[0]
    elif any(hasattr(block, "tocsr") for block in row):
        from scipy.sparse import hstack

        block = hstack([as_matrix(block) for block in row], format="csr")
    else:
        block = (np.ma.hstack if any(map(np.ma.isMaskedArray, row)) else np.hstack)(row)
    return attach(plan.chunk(block, f"chunk {number}", start), sides, plan.classes)


def bundle_chunk(bundle: tuple[Any, Sides], sides: Sides, plan: Plan, number: int) -> Chunk:
    frame, joined = bundle
    sides = {**joined, **sides}
    chunk = attach(partition_chunk(frame, plan, f"partition {number}"), sides, plan.classes)
    for name, values in sides.items():
        check_index(frame.index, values, name)
    return chunk


def partition_chunk(frame: Any, plan: Plan, source: str) -> Chunk:
    from dask_mom._io.frames import frame_chunk

    frame = frame.copy(deep=False)
    frame.columns = plan.needed
    return frame_chunk(frame, plan, source, 0)
