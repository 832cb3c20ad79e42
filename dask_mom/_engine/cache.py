"""Chunks kept as uncompressed files beside the process that read them."""

from __future__ import annotations

import contextlib
import glob
import mmap
import os
import pickle
import shutil
import socket
import tempfile
import threading
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
import psutil

from dask_mom._io.notify import current_worker
from dask_mom._schema.chunk import Chunk, Coded

_ALIGNMENT = 64
_PREFIX = f"dask-mom-cache-{socket.gethostname()}"
_lock = threading.Lock()
_used: Counter[str] = Counter()  # bytes that this process wrote, by fit
_folders: dict[str, Path] = {}
_closed: set[str] = set()


@dataclass(frozen=True)
class CachedChunk:
    """A chunk whose arrays are in a file. It exists only once the file is whole."""

    path: str
    shell: bytes  # the chunk without its arrays; nothing that the file holds is unpickled
    spans: tuple[tuple[int, int], ...]

    def load(self) -> Chunk:
        """Raises OSError where the file is gone, cut short or on another machine."""
        with open(self.path, "rb") as file:
            if os.fstat(file.fileno()).st_size < self.spans[-1][1]:
                raise OSError(f"{self.path} is cut short")
            view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self.shell, buffers=[view[start:stop] for start, stop in self.spans])

    def discard(self) -> None:
        Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Cache:
    """One fit's cache. Each process has a folder of its own for it."""

    token: str
    directory: str | None
    budget: int | None  # bytes per process; None leaves as much disk free as it takes

    def store(self, chunk: Chunk) -> CachedChunk | None:
        """None where the budget or the disk has no room."""
        path = self._folder() / uuid.uuid4().hex
        try:
            return _write(chunk, path) if self._reserve(chunk.nbytes) else None
        except OSError:
            with contextlib.suppress(OSError):
                path.unlink()
            return None

    def close(self) -> None:
        """Remove the fit's files on this machine, and refuse any that a late task would add."""
        with _lock:
            _closed.add(self.token)
        abandon(self.token)
        for folder in self._root().glob(f"{glob.escape(_PREFIX)}-*-{self.token}"):
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def closed(self) -> bool:
        return self.token in _closed

    def _reserve(self, size: int) -> bool:
        with _lock:
            if self.closed or self.budget == 0:
                return False
            if not self._folder().exists():
                self._folder().mkdir(mode=0o700, parents=True)
                _used[self.token] = 0
                _folders[self.token] = self._folder()
                _sweep(self._root())
            room = shutil.disk_usage(self._folder()).free if self.budget is None else self.budget
            if _used[self.token] + size > room:
                return False
            _used[self.token] += size
            return True

    def _folder(self) -> Path:
        return self._root() / f"{_PREFIX}-{os.getpid()}-{self.token}"

    def _root(self) -> Path:
        if self.directory:
            return Path(self.directory)
        if worker := current_worker():
            return Path(worker.local_directory).parent
        return Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def abandon(token: str) -> None:
    """Remove this process's files for a fit."""
    with _lock:
        _used.pop(token, None)
        if folder := _folders.pop(token, None):
            shutil.rmtree(folder, ignore_errors=True)


def _sweep(root: Path) -> None:
    """Remove what killed processes on this machine left behind."""
    for folder in root.glob(f"{glob.escape(_PREFIX)}-*-*"):
        prefix, pid, _ = folder.name.rsplit("-", 2)
        if prefix == _PREFIX and pid.isdigit() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(folder, ignore_errors=True)


def _write(chunk: Chunk, path: Path) -> CachedChunk:
    packed = replace(
        chunk,
        numeric=_contiguous(chunk.numeric),
        coded=tuple(map(_contiguous, chunk.coded)),
        target=_contiguous(chunk.target),
        weights=_contiguous(chunk.weights),
        offset=_contiguous(chunk.offset),
        cluster=_contiguous(chunk.cluster),
    )
    buffers: list[pickle.PickleBuffer] = []
    shell = pickle.dumps(packed, protocol=5, buffer_callback=buffers.append)
    spans = []
    with open(path, "xb") as file:
        for buffer in buffers:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            start = file.tell()
            spans.append((start, start + file.write(buffer.raw())))
    return CachedChunk(str(path), shell, tuple(spans))


def _contiguous(column: Any) -> Any:
    """Pickle hands over only contiguous arrays as buffers."""
    if isinstance(column, Coded):
        return Coded(_contiguous(column.codes), column.labels)
    if isinstance(column, np.ndarray) and not column.flags.forc:
        return column.copy(order="K")
    return column
