"""The rows of one zarr array as parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dask_mom._io.matrices import MatrixPlan, plan_matrix
from dask_mom._io.plan import Request
from dask_mom._io.sides import Sides, is_lazy, pair
from dask_mom._io.source import Source
from dask_mom._io.storage import OVERSIZE, chunk_rows
from dask_mom._io.zarr_values import Decoded
from dask_mom._schema.chunk import Chunk


def row_edges(n_rows: int, height: int, split_columns: bool, step: int) -> list[int]:
    """Edges of parts that follow stored chunks of `height` rows.

    A tall band of narrow chunks may not fit in memory. It is read in several parts, although each
    must decode all of the band's chunks.
    """
    pieces = -(-height // (OVERSIZE * step)) if split_columns else 1
    starts = range(0, n_rows, height)
    edges = {start + height * i // pieces for start in starts for i in range(pieces)}
    return [*sorted(edge for edge in edges if edge < n_rows), n_rows] if n_rows else [0, 0]


@dataclass(frozen=True, repr=False)
class _Band:
    array: Decoded
    plan: MatrixPlan
    number: int
    start: int
    stop: int

    def __call__(self) -> Iterator[Chunk]:
        block = self.array[self.start : self.stop]
        yield self.plan.chunk(block, f"chunk {self.number}", self.start)


def open_zarr_array(X: Any, sides: Sides, request: Request) -> Source:
    layout, plan = plan_matrix(X.shape, request)
    array = Decoded(X).checked()
    edges = row_edges(len(array), X.chunks[0], X.chunks[1] < X.shape[1], chunk_rows(X.shape[1]))
    sizes = np.diff(edges).tolist()
    if any(map(is_lazy, sides.values())):
        import dask.array as da

        from dask_mom._io.lazy import open_dask_array

        chunks = (tuple(sizes), X.shape[1])
        meta = np.empty((0, 0))
        lazy = da.from_array(_Matrix(array), chunks, name=False, meta=meta, fancy=False)
        return open_dask_array(lazy, sides, request)
    bands = [_Band(array, plan, number, *span) for number, span in enumerate(pairwise(edges))]
    parts = pair(bands, sizes, sides, request.classes)
    return Source(layout, parts, "zarr", len(array), sizes, id_dtype="Float64")


class _Matrix:
    """The little that Dask needs of an array to cut it into bands of rows."""

    def __init__(self, decoded: Decoded) -> None:
        self.decoded, self.shape, self.ndim = decoded, decoded.array.shape, 2
        self.dtype = np.dtype(float)

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        return self.decoded[key[0]][:, key[1]]
