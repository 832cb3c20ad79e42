"""How kernels are compiled, and how they are handed a matrix."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

# Reordering sums lets loops vectorise. "nnan" and "ninf" stay off: they would drop NaN checks.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the code on disk where a cache folder is writable.

    Send workers a module-level Python function that calls the kernel, never the kernel: a pickled
    kernel loses its disk cache.

    Numba checks a kernel's own file alone for changes, though its code includes the kernels that
    it calls and the constants that it reads. It files the code under the function's qualified
    name, so a digest of the whole folder is added to that name.
    """
    function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


@cache
def _digest(folder: Path) -> str:
    sources = [file.read_bytes() for file in sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


class Strided(NamedTuple):
    """A matrix as a flat buffer, so that one compiled signature serves both memory orders.

    If `by_row`, row i is ``flat[i * stride :][:p]``; otherwise column j is
    ``flat[j * stride :][:n]``. Slices of either order need no copy, and still vectorise.
    """

    flat: np.ndarray
    n: int
    p: int
    stride: int
    by_row: bool


def strided(matrix: np.ndarray) -> Strided:
    n, p = matrix.shape
    size = matrix.itemsize
    if not matrix.flags.aligned:  # as after a trip over the network; the order decides the rounding
        matrix = matrix.copy(order="K")
    by_row = not (matrix.strides[0] == size and (p == 1 or matrix.strides[1] != size))
    outer, inner = matrix.strides if by_row else matrix.strides[::-1]
    if inner != size or outer < 0 or outer % size:
        matrix, by_row, outer = np.array(matrix, order="C"), True, p * size
    lines, length = (n, p) if by_row else (p, n)
    span = (lines - 1) * (outer // size) + length if matrix.size else 0
    flat = as_strided(matrix, (span,), (size,), writeable=False)
    return Strided(flat, n, p, outer // size, by_row)
