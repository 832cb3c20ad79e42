"""Chunks that are not stored.

Zarr reads any key that it cannot find as the array's fill value. That is right for a chunk that
held nothing else, which it does not write, but it also turns a lost chunk or store into zeros.
Of a sharded array, the shards take the place of the chunks here.
"""

from __future__ import annotations

import math
import posixpath
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.storage import StorePath, WrapperStore

from dask_mom._errors import DataError, DataWarning
from dask_mom._io.paths.location import Location
from dask_mom._io.zarr.keys import are_stored

_NAMED = 5
_MEANING = ("scale_factor", "add_offset", "units", "calendar")  # what values are decoded by
_SAMPLED = 8  # stored chunks that tell how common the fill value is
_MOST = 2 / 3  # well above the half that the zeros of a balanced label take
_BY_CHANCE = 1e-3  # at the least, for a short chunk to hold a less common value alone

Place = tuple[int, ...]  # of a chunk, in the grid of chunks


class Absent(NamedTuple):
    """An array's absent chunks."""

    number: int
    total: int
    fill_value: Any
    refused: bool


def guard(array: Any, location: Location, policy: str, fills_gaps: bool) -> tuple[Any, Absent]:
    """A view of `array` whose reads fail on what vanishes from now on, and what is absent now.

    `fills_gaps` says that the fill value is decoded as a missing value.
    """
    store, version = array.store, array.metadata.zarr_format
    current = zarr.open_array(store=store, path=array.path, zarr_format=version)
    if _description(current) != _description(array):
        raise location.changed()
    counts = (-(-n // size) for n, size in zip(array.shape, _key_shape(array), strict=True))
    keys = {place: array.metadata.encode_chunk_key(place) for place in product(*map(range, counts))}
    held = dict(zip(keys, are_stored(store, array.path, list(keys.values())), strict=True))
    stored, absent = [p for p in keys if held[p]], [p for p in keys if not held[p]]
    refused = policy == "raise"
    if absent and policy == "auto" and not fills_gaps:
        refused = not _were_never_written(array, stored, absent)
    metadata = posixpath.join(array.path, "zarr.json" if version == 3 else ".zarray")
    allowed = frozenset(posixpath.join(array.path, keys[place]) for place in absent)
    guarded = StorePath(_Guarded(store, location.name, metadata, allowed), array.path)
    view = zarr.Array(zarr.AsyncArray(array.metadata, guarded))
    if policy == "auto" and _is_origin_alone(array, absent):
        absent = []
    return view, Absent(len(absent), len(keys), array.fill_value, refused)


def _key_shape(array: Any) -> tuple[int, ...]:
    return array.shards or array.chunks


def _box(array: Any, place: Place, shape: Sequence[int]) -> tuple[slice, ...]:
    """The part of the array that starts at the chunk `place`, and has at most this shape."""
    starts = (i * size for i, size in zip(place, _key_shape(array), strict=True))
    spans = zip(starts, shape, array.shape, strict=True)
    return tuple(slice(start, min(start + size, n)) for start, size, n in spans)


def _size(array: Any, place: Place) -> int:
    return math.prod(span.stop - span.start for span in _box(array, place, _key_shape(array)))


def _is_origin_alone(array: Any, absent: Sequence[Place]) -> bool:
    """Whether just the first value is absent: a scalar 0, or a coordinate that starts at 0."""
    return array.ndim <= 1 and absent == [(0,) * array.ndim] and _size(array, absent[0]) == 1


def _were_never_written(array: Any, stored: Sequence[Place], absent: Sequence[Place]) -> bool:
    """Whether the fill value is so common in the stored chunks that others may hold it alone."""
    if _is_origin_alone(array, absent):
        return True
    if not stored:
        return False
    fill = np.zeros((), array.dtype) if array.fill_value is None else array.fill_value
    n_filled = n_values = 0
    for i in np.unique(np.linspace(0, len(stored) - 1, _SAMPLED).round().astype(int)):
        values = array[_box(array, stored[i], array.chunks)]
        n_filled += int(np.count_nonzero(values == fill))
        n_values += values.size
    share = n_filled / n_values
    return share >= _MOST or share ** sum(_size(array, place) for place in absent) >= _BY_CHANCE


def report_absent(counts: Mapping[str, Absent], policy: str) -> None:
    found = {name: absent for name, absent in counts.items() if absent.number}
    if refused := {name: absent for name, absent in found.items() if absent.refused}:
        reason = (
            "They were lost, or held the fill value alone."
            if policy == "raise"
            else "They seem to be lost, as that value does not fill most of the stored chunks."
        )
        raise DataError(
            f"{_counted(refused)} {reason} Restore them or, if they held that value, use "
            'read_table with absent_chunks="fill" (--absent-chunks fill).'
        )
    if found and policy != "fill":
        warnings.warn(
            f"{_counted(found)} They were lost, or held the fill value alone. They are read as "
            "that value; set absent_chunks (--absent-chunks) to 'raise' to refuse them, or to "
            "'fill' to accept them.",
            DataWarning,
            stacklevel=2,
        )


def _counted(counts: Mapping[str, Absent]) -> str:
    found = [
        f"{absent.number:,} of {absent.total:,} in {name} (fill value {absent.fill_value})"
        for name, absent in counts.items()
    ]
    more = f", and some in {len(found) - _NAMED:,} more arrays" if len(found) > _NAMED else ""
    return f"Zarr chunks are absent: {', '.join(found[:_NAMED])}{more}."


def _description(array: Any) -> tuple[Any, ...]:
    return array.shape, array.chunks, array.dtype, *map(array.attrs.get, _MEANING)


class _Guarded(WrapperStore):
    """A key may be absent only if it is `allowed` to be, and the array itself is still there."""

    def __init__(self, store: Any, name: str, metadata: str, allowed: frozenset[str]) -> None:
        super().__init__(store)
        self.name, self.metadata, self.allowed = name, metadata, allowed

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None and not await self.exists(self.metadata):
            raise FileNotFoundError(self.name)
        if value is None and key not in self.allowed:
            raise DataError(f"The chunk {key} of {self.name} has gone.")
        return value
