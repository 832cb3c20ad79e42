"""The values of one zarr array, as they were meant."""

from __future__ import annotations

import asyncio
import base64
import copy
import gzip
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from dask_mom._errors import DataError
from dask_mom._io.paths.location import Location, public
from dask_mom._io.zarr.chunks import guard, report_absent
from dask_mom._io.zarr.times import UnknownTimes, time_scale

DAMAGE = (ValueError, RuntimeError, EOFError, zlib.error, gzip.BadGzipFile)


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
        self._unsigned = attrs.get("_Unsigned") == "true" and array.dtype.kind == "i"
        self._boolean = attrs.get("dtype") == "bool"
        self._time, self._problem = None, None
        self._scale, self._offset = attrs.get("scale_factor"), attrs.get("add_offset")
        for name in ("scale_factor", "add_offset"):
            if isinstance(value := attrs.get(name), str | dict):
                self._problem = f"has the {name} {value!r}, which is not a number."
                self._scale = self._offset = None
        try:
            self._time = time_scale(attrs) if array.dtype.kind in "iuf" else None
        except UnknownTimes as error:  # it matters only if the array is read
            self._problem = f"{error}, or leave it out by naming the features."

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def __hash__(self) -> int:
        return hash(self._stamp)

    def __eq__(self, other: Any) -> bool:
        return self._stamp == other._stamp

    @property
    def dimensions(self) -> tuple[str, ...]:
        """Their names, if they all have one."""
        names = getattr(self.array.metadata, "dimension_names", None)
        names = tuple(names or self.array.attrs.get("_ARRAY_DIMENSIONS", ()))
        return names if all(names) and len(set(names)) == self.array.ndim else ()

    def checked(self) -> Decoded:
        """`check` for this array alone."""
        return check([self], "auto")[self]

    @property
    def dtype(self) -> np.dtype:
        return self._decode(np.empty(0, self.array.dtype)).dtype

    @property
    def fills_gaps(self) -> bool:
        """Whether a chunk that is not stored is read as missing values."""
        if self.array.fill_value is None:
            return False
        fill = self._decode(np.full(1, self.array.fill_value, self.array.dtype))
        return np.ma.is_masked(fill) or (fill.dtype.kind in "fmM" and bool(np.isnan(fill[0])))

    @property
    def arrow_type(self) -> pa.DataType:
        dtype = self._decode(np.empty(0, self.array.dtype)).dtype
        if dtype.kind in "mM":
            return pa.from_numpy_dtype(dtype)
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
            raw = self._raw(slice(start, stop))
        return self._decode(raw[:, 0] if self._vector else raw)

    def bands(self) -> Iterator[np.ndarray]:
        """All its values, a row of chunks at a time."""
        if not self.array.ndim:
            yield self.box(())
            return
        height = self.array.chunks[0]
        for start in range(0, len(self), height):
            yield self.box((slice(start, start + height),))

    def box(self, spans: tuple[slice, ...]) -> np.ndarray:
        """The values within a span of each dimension."""
        if not spans:  # zarr gives a scalar, which has lost the array's type
            return self._decode(np.full(1, self._raw(()), self.array.dtype)).reshape(())
        return self._decode(self._raw(spans))

    def _raw(self, selection: slice | tuple[slice, ...]) -> np.ndarray:
        with self.location.reading(*DAMAGE):
            if not self.location.local or _has_loop():
                return self.array[selection]
            # Zarr would copy every thread's chunks on its one shared event loop, in turn.
            return asyncio.run(self.array.async_array.getitem(selection))

    def _decode(self, raw: np.ndarray) -> np.ndarray:
        values = raw.astype(raw.dtype.newbyteorder("=")) if not raw.dtype.isnative else raw
        if values.dtype.kind in "mM":
            fine = np.datetime_data(values.dtype)[0] in ("ns", "ps", "fs", "as")
            return values.astype(f"{values.dtype.kind}8[{'ns' if fine else 'us'}]")
        if self._boolean:
            return values.astype(bool)
        if self._unsigned:
            values = values.view(f"u{values.itemsize}")
        if self._scale is not None or self._offset is not None:
            values = values.astype(np.float64) * (self._scale or 1.0) + (self._offset or 0.0)
        if self._time is not None:
            return self._time.decode(values, np.isin(raw, self._markers))
        if not self._markers:
            return values
        absent = np.isin(raw, self._markers)
        if values.dtype.kind in "iu" and values.itemsize == 8:  # floats would merge long IDs
            return np.ma.masked_array(values, absent)
        return np.where(absent, np.nan, values)


def check(arrays: Iterable[Decoded], absent_chunks: str) -> dict[Decoded, Decoded]:
    """The arrays that are about to be read, each with a copy that fails if its chunks vanish."""
    checked, counts = {}, {}
    for decoded in dict.fromkeys(arrays):
        location = decoded.location
        if decoded._problem:
            raise DataError(f"{location.name} {decoded._problem}")
        checked[decoded] = own = copy.copy(decoded)
        own._stamp = uuid4().hex  # chunks that an earlier job decoded may be out of date
        with location.reading(*DAMAGE):
            own.array, counts[location.name] = guard(
                decoded.array, location, absent_chunks, decoded.fills_gaps
            )
    report_absent(counts, absent_chunks)
    return checked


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
    return column._raw(slice(number * height, (number + 1) * height))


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
