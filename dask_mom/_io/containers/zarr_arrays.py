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
from dask_mom._io.storage import chunk_rows, row_edges
from dask_mom._io.zarr.values import Decoded
from dask_mom._schema.chunk import Chunk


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
    array = Decoded(X)
    layout, plan = plan_matrix(X.shape, array.dtype, request)
    array = array.checked()
    edges = row_edges(len(array), X.chunks[0], X.chunks[1] < X.shape[1], chunk_rows(X.shape[1]))
    sizes = np.diff(edges).tolist()
    if any(map(is_lazy, sides.values())):
        import dask.array as da

        from dask_mom._io.containers.lazy import open_dask_array

        chunks = (tuple(sizes), X.shape[1])
        meta = np.empty((0, 0), array.dtype)
        lazy = da.from_array(_Matrix(array), chunks, name=False, meta=meta, fancy=False)
        return open_dask_array(lazy, sides, request)
    bands = [_Band(array, plan, number, *span) for number, span in enumerate(pairwise(edges))]
    parts = pair(bands, sizes, sides, request.classes)
    return Source(layout, parts, "zarr", len(array), sizes, id_dtype=plan.id_dtype)


class _Matrix:
    """The little that Dask needs of an array to cut it into bands of rows."""

    def __init__(self, decoded: Decoded) -> None:
        self.decoded, self.shape, self.ndim = decoded, decoded.array.shape, 2
        self.dtype = decoded.dtype

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        return self.decoded[key[0]][:, key[1]]
