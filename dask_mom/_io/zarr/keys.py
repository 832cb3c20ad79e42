"""Which of an array's chunks a store holds.

Zarr's own count, `nchunks_initialized`, does not say which they are, and takes a time that grows
with the square of their number.
"""

from __future__ import annotations

import asyncio
import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from zarr.storage import FsspecStore

from dask_mom._io.paths.location import Location, for_each


def are_stored(store: Any, prefix: str, keys: Sequence[str]) -> list[bool]:
    """For each key below `prefix`, whether the store holds it."""
    if isinstance(store, FsspecStore):
        path = posixpath.join(store.path, prefix).rstrip("/")
        return _in_file_system(Location(_blocking(store.fs), path, prefix), keys)
    with ThreadPoolExecutor(1) as pool:  # this thread may run an event loop, as a notebook's does
        return pool.submit(asyncio.run, _in_store(store, prefix and f"{prefix}/", keys)).result()


def _blocking(fs: Any) -> Any:
    """The twin of a store's file system, which itself works on zarr's event loop alone."""
    if hasattr(fs, "sync_fs"):
        return fs.sync_fs
    return type(fs)(*fs.storage_args, **{**fs.storage_options, "asynchronous": False})


def _in_file_system(folder: Location, keys: Sequence[str]) -> list[bool]:
    if folder.web:  # a web server need not list its folders
        return for_each(lambda file: file.fs.exists(file.path), [folder / key for key in keys])
    found = {path.lstrip("/") for path in folder.fs.find(folder.path)}
    return [f"{folder.path}/{key}".lstrip("/") in found for key in keys]


async def _in_store(store: Any, prefix: str, keys: Sequence[str]) -> list[bool]:
    if not store.supports_listing:
        return [await store.exists(prefix + key) for key in keys]
    found = {key async for key in store.list_prefix(prefix)}
    return [prefix + key in found for key in keys]
