"""Chunks that are not stored.

Zarr reads any key that it cannot find as the array's fill value. That is right for a chunk that
held nothing else, which it does not write, but it also turns a lost chunk or store into zeros.
"""

from __future__ import annotations

import math
import posixpath
import warnings
from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import zarr
from zarr.storage import FsspecStore, StorePath, WrapperStore

from dask_mom._errors import DataError, DataWarning
from dask_mom._io.paths.location import Location

_NAMED = 5
_MEANING = ("scale_factor", "add_offset", "units", "calendar")  # what values are decoded by


class Absent(NamedTuple):
    """An array's absent chunks. Of a sharded array, shards are counted."""

    number: int
    total: int
    fill_value: Any


def guard(array: Any, location: Location, policy: str) -> tuple[Any, Absent]:
    """A view of `array` whose reads fail on what vanishes from now on, and what is absent now."""
    store, version = array.store, array.metadata.zarr_format
    stored = zarr.open_array(store=store, path=array.path, zarr_format=version)
    if _description(stored) != _description(array):
        raise location.changed()
    grid = [
        -(-n // size) for n, size in zip(array.shape, array.shards or array.chunks, strict=True)
    ]
    n_absent, complete = 0, policy == "raise"
    if _can_list(store):
        listing = _Listing(store)
        _view(array, listing).nbytes_stored()
        keys = map(array.metadata.encode_chunk_key, product(*map(range, grid)))
        n_absent = sum(posixpath.join(array.path, key) not in listing.found for key in keys)
        complete = not n_absent
    metadata = posixpath.join(array.path, "zarr.json" if version == 3 else ".zarray")
    guarded = _Guarded(store, location.name, metadata, complete)
    return _view(array, guarded), Absent(n_absent, math.prod(grid), array.fill_value)


def report_absent(counts: Mapping[str, Absent], policy: str) -> None:
    found = [
        f"{absent.number:,} of {absent.total:,} in {name} (fill value {absent.fill_value})"
        for name, absent in counts.items()
        if absent.number
    ]
    if not found or policy == "fill":
        return
    more = f", and some in {len(found) - _NAMED:,} more arrays" if len(found) > _NAMED else ""
    message = (
        f"Zarr chunks are absent: {', '.join(found[:_NAMED])}{more}. They were lost, or held the "
        "fill value alone."
    )
    if policy == "raise":
        raise DataError(message)
    warnings.warn(
        f"{message} They are read as that value; set absent_chunks (--absent-chunks) to 'raise' to "
        "refuse them, or to 'fill' to accept them.",
        DataWarning,
        stacklevel=2,
    )


def _description(array: Any) -> tuple[Any, ...]:
    return array.shape, array.chunks, array.dtype, *map(array.attrs.get, _MEANING)


def _can_list(store: Any) -> bool:
    web = isinstance(store, FsspecStore) and store.path.startswith(("http://", "https://"))
    return store.supports_listing and not web


def _view(array: Any, store: Any) -> Any:
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(store, array.path)))


class _Listing(WrapperStore):
    """Keeps the keys of an array that is asked for its size.

    A store can be listed only on zarr's own event loop, and `nchunks_initialized`, which does
    so, takes a time that grows with the square of the number of chunks.
    """

    found: set[str]

    async def getsize_prefix(self, prefix: str) -> int:
        self.found = {key async for key in self.list_prefix(prefix and f"{prefix}/")}
        return 0


class _Guarded(WrapperStore):
    """A key may be absent only if the array was not `complete`, and is itself still there."""

    def __init__(self, store: Any, name: str, metadata: str, complete: bool) -> None:
        super().__init__(store)
        self.name, self.metadata, self.complete = name, metadata, complete

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None and not await self.exists(self.metadata):
            raise FileNotFoundError(self.name)
        if value is None and self.complete:
            raise DataError(f"The chunk {key} of {self.name} has gone.")
        return value
