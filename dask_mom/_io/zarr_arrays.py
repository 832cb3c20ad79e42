"""One zarr array: its values as they were meant, and its rows as parts."""

from __future__ import annotations

import asyncio
import base64
import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from dask_mom._io.location import Location, public
from dask_mom._io.matrices import MatrixPlan, plan_matrix
from dask_mom._io.plan import Request
from dask_mom._io.sides import Sides, is_lazy, pair
from dask_mom._io.source import Source
from dask_mom._io.storage import OVERSIZE, chunk_rows
from dask_mom._schema.chunk import Chunk

DAMAGE = (ValueError, RuntimeError, EOFError, zlib.error, gzip.BadGzipFile)
_TIME_UNITS = re.compile(r"(day|hour|minute|(?:milli|micro|nano)?second)s?(?: since (.+))?")
_NANOSECONDS = {
    "day": 86_400 * 10**9,
    "hour": 3_600 * 10**9,
    "minute": 60 * 10**9,
    "second": 10**9,
    "millisecond": 10**6,
    "microsecond": 10**3,
    "nanosecond": 1,
}


class Decoded:
    """A zarr array whose slices are decoded by the CF conventions, which xarray writes.

    Zarr's own fill value only stands for chunks that were never stored, so it is a real value.
    The exception is xarray's format 2, which keeps its missing-value marker there.
    """

    def __init__(self, array: Any, store: Location | None = None, vector: bool = False) -> None:
        attrs = dict(array.attrs)
        name = f"{store.name}/{array.path}".rstrip("/") if store else public(str(array.store_path))
        self.location = replace(store, name=name) if store else Location(None, "", name)
        self.array, self._vector, self._stamp = array, vector and array.ndim == 2, uuid4().hex
        self._markers = _markers(array, attrs)
        self._scale, self._offset = attrs.get("scale_factor"), attrs.get("add_offset")
        self._unsigned = attrs.get("_Unsigned") == "true" and array.dtype.kind == "i"
        self._boolean = attrs.get("dtype") == "bool"
        self._time = _time_scale(attrs) if array.dtype.kind in "iuf" else None

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def __hash__(self) -> int:
        return hash(self._stamp)

    def __eq__(self, other: Any) -> bool:
        return self._stamp == other._stamp

    @property
    def arrow_type(self) -> pa.DataType:
        dtype = self._decode(np.empty(0, self.array.dtype)).dtype
        if dtype.kind in "mM":
            return pa.timestamp("ns") if dtype.kind == "M" else pa.duration("ns")
        if dtype.kind in "USTO":
            return pa.string()
        return pa.from_numpy_dtype(dtype) if dtype.kind in "fiub" else pa.struct([])

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        height = self.array.chunks[0]
        number, within = divmod(start, height)
        if (
            self.array.ndim == 1
            and 2 * (stop - start) <= height
            and within + stop - start <= height
        ):
            raw = _stored_chunk(self, number)[within : within + stop - start].copy()
        else:
            raw = self.raw(start, stop)
        return self._decode(raw[:, 0] if self._vector else raw)

    def raw(self, start: int, stop: int) -> np.ndarray:
        with self.location.reading(*DAMAGE):
            if not self.location.local or _has_loop():
                return self.array[start:stop]
            # Zarr would copy every thread's chunks on its one shared event loop, in turn.
            return asyncio.run(self.array.async_array.getitem(slice(start, stop)))

    def _decode(self, raw: np.ndarray) -> np.ndarray:
        values = raw.astype(raw.dtype.newbyteorder("=")) if not raw.dtype.isnative else raw
        if values.dtype.kind in "mM":
            return values.astype(f"{values.dtype.kind}8[ns]")
        if self._boolean:
            return values.astype(bool)
        if self._unsigned:
            values = values.view(f"u{values.itemsize}")
        if self._scale is not None or self._offset is not None:
            values = values.astype(np.float64) * (self._scale or 1.0) + (self._offset or 0.0)
        if self._time is not None:
            return _times(values, np.isin(raw, self._markers), *self._time)
        return np.where(np.isin(raw, self._markers), np.nan, values) if self._markers else values


def _has_loop() -> bool:
    """Whether this thread runs an event loop already, as a notebook's does."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


@lru_cache(maxsize=2)
def _stored_chunk(column: Decoded, number: int) -> np.ndarray:
    """A target's chunks are often far longer than X's; each is decoded once, not once a part."""
    height = column.array.chunks[0]
    return column.raw(number * height, (number + 1) * height)


def _markers(array: Any, attrs: dict[str, Any]) -> list[Any]:
    """The stored values that mean "missing"."""
    if array.dtype.kind not in "iuf":
        return []
    fill = attrs.get("_FillValue")
    if isinstance(fill, str):  # JSON has no NaN, so xarray packs a float's bytes
        named = fill.lstrip("-") in ("NaN", "Infinity")
        fill = float(fill) if named else struct.unpack("<d", base64.b64decode(fill))[0]
    if fill is None and "_ARRAY_DIMENSIONS" in attrs and array.metadata.zarr_format == 2:
        fill = array.fill_value
    markers = [fill, *np.ravel(attrs.get("missing_value", [])).tolist()]
    markers = [marker for marker in markers if marker is not None and np.isfinite(marker)]
    return [array.dtype.type(marker) if array.dtype.kind == "f" else marker for marker in markers]


def _time_scale(attrs: dict[str, Any]) -> tuple[int, int | None] | None:
    """Nanoseconds in a stored unit, and at the origin; a duration has no origin."""
    match = _TIME_UNITS.fullmatch(str(attrs.get("units", "")))
    if match is None or not (match[2] or str(attrs.get("dtype")).startswith("timedelta")):
        return None
    if not match[2]:
        return _NANOSECONDS[match[1]], None
    import pandas as pd

    origin = pd.Timestamp(match[2])
    return _NANOSECONDS[match[1]], int(origin.as_unit("us").asm8.view("i8")) * 1000


def _times(values: np.ndarray, absent: np.ndarray, unit: int, origin: int | None) -> np.ndarray:
    absent = absent | ~np.isfinite(values) | (values == np.iinfo(np.int64).min)
    values = np.where(absent, 0, values)
    whole, rest = divmod(origin or 0, unit)  # a far origin alone would overflow nanoseconds
    wide = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    ticks = ((wide + whole) * unit + rest).astype(np.int64)
    ticks[absent] = np.iinfo(np.int64).min
    return ticks.view("m8[ns]" if origin is None else "M8[ns]")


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
    array = Decoded(X)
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
