"""A kernel's compiled code, and the cache on disk that keeps it.

A cache that is full, read-only or damaged costs only the time to compile. Numba runs whatever
bytes it finds there, so the files are sealed with a checksum, and removed if they do not match it.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.extending import overload

_OPTIONS: Any = {"nogil": True, "error_model": "numpy"}
# Reordering sums lets loops vectorise. "nnan" and "ninf" stay off: they would drop NaN checks.
_REORDERING = {"reassoc", "contract", "nsz"}


def make_callable_from_kernels(name: Callable[..., Any], body: Callable[..., Any]) -> None:
    """In compiled code, `name` then stands for `body`, under its caller's rule for reordering."""
    overload(name, jit_options=_OPTIONS, strict=False)(lambda *args: body)


class MachineCode:
    """Compiles on first use, for each signature, unless the cache has the code.

    Numba checks a kernel's own file alone for changes, though its code includes the kernels that
    it calls and the constants that it reads. It files the code under the function's qualified
    name, so a digest of the whole folder is added to that name.

    Attributes
    ----------
    ready : bool
        Whether it was compiled before, by this process or into the cache.
    """

    def __init__(self, function: Callable[..., Any], reorder: bool) -> None:
        digest = _source_digest(Path(inspect.getfile(function)).parent)
        self._name = f"{function.__name__}_{'reordered' if reorder else 'in_order'}_{digest}"
        own = FunctionType(function.__code__, function.__globals__, argdefs=function.__defaults__)
        own.__qualname__ = self._name
        options = _OPTIONS | {"fastmath": _REORDERING if reorder else False}
        self._run = self._uncached = numba.njit(**options)(own)
        self._n_sealed, self._lock, self.ready = 0, threading.Lock(), False
        with contextlib.suppress(RuntimeError, OSError):  # no folder can be written
            cached = numba.njit(cache=True, **options)(own)
            self._folder = Path(str(cached.stats.cache_path))
            self.ready = self._verify()
            self._run = cached

    def __call__(self, *args: Any) -> Any:
        try:
            result = self._run(*args)
        except OSError:  # from the cache, before the kernel has started
            self._run = self._uncached
            result = self._uncached(*args)
        if len(self._run.signatures) > self._n_sealed:
            self._seal()
        return result

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*.{self._name}-*.nb?"))

    @property
    def _seal_file(self) -> Path:
        return self._folder / f"{self._name}.sha256"

    def _verify(self) -> bool:
        files = self._files()
        with contextlib.suppress(FileNotFoundError):
            if files and self._seal_file.read_bytes() == _digest(files).encode():
                return True
        for file in files:
            file.unlink(missing_ok=True)
        return False

    def _seal(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._n_sealed, self.ready = len(self._run.signatures), True
            if self._run is not self._uncached and self._run.stats.cache_misses:
                self._seal_file.write_text(_digest(self._files()))


@cache
def _source_digest(folder: Path) -> str:
    return _digest(sorted(folder.glob("*.py")))[:12]


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
