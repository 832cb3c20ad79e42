"""NumPy arrays, SciPy sparse matrices and pandas frames, cut into parts without copying."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dask_mom._io.matrices import as_array, as_matrix, is_sparse, plan_matrix
from dask_mom._io.plan import Request
from dask_mom._io.sides import Sides, attach, check_index, check_length, cut
from dask_mom._io.source import CHUNK_VALUES, Source
from dask_mom._schema.chunk import Chunk


def open_array(X: Any, sides: Sides, request: Request) -> Source:
    X = X if is_sparse(X) else as_array(X, "X")
    dtype = np.dtype(float) if is_sparse(X) else X.dtype
    layout, plan = plan_matrix(X.shape, dtype, request)
    if is_sparse(X) or X.dtype.kind not in "iub":  # integers are converted a part at a time
        X = as_matrix(X)
    width = X.nnz // max(X.shape[0], 1) if is_sparse(X) else X.shape[1]
    width += layout.width
    edges = _edges(X.shape[0], width)
    whole = len(edges) == 2  # slicing would copy a sparse matrix

    def read(start: int, stop: int, source: str) -> Chunk:
        return plan.chunk(X if whole else X[start:stop], source, start)

    parts = _parts(read, edges, sides, request)
    sizes = np.diff(edges).tolist()
    return Source(layout, parts, "numpy", edges[-1], sizes, id_dtype=plan.id_dtype)


def open_frame(X: Any, sides: Sides, request: Request) -> Source:
    from dask_mom._io.frames import column_names, frame_chunk, plan_frame

    layout, plan = plan_frame(X, request)
    X = X.copy(deep=False)
    X.columns = column_names(X)[0]
    edges = _edges(len(X), layout.row_size)

    def read(start: int, stop: int, source: str) -> Chunk:
        return frame_chunk(X.iloc[start:stop], plan, source, start)

    parts = _parts(read, edges, sides, request)
    for name, values in sides.items():
        check_index(X.index, values, name)
    source = Source(layout, parts, "pandas", len(X), np.diff(edges).tolist(), index=X.index)
    return source if plan.id_column is None else replace(source, id_dtype=X[plan.id_column].dtype)


def _edges(n_rows: int, width: int) -> list[int]:
    """Nearly equal parts, which depend on the shape alone, so that results repeat."""
    n_parts = min(max(1, round(n_rows * (width + 1) / CHUNK_VALUES)), max(n_rows, 1))
    return [n_rows * i // n_parts for i in range(n_parts + 1)]


def _parts(
    read: Callable[[int, int, str], Chunk], edges: list[int], sides: Sides, request: Request
) -> list[Any]:
    for name, values in sides.items():
        check_length(edges[-1], len(values), name)

    def part(number: int, start: int, stop: int) -> list[Chunk]:
        own = {name: cut(values, start, stop) for name, values in sides.items()}
        return [attach(read(start, stop, f"chunk {number}"), own, request.classes)]

    return [partial(part, number, *span) for number, span in enumerate(pairwise(edges))]
