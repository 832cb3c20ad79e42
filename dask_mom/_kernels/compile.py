"""When kernels are compiled, and how they are handed a matrix.

Compiling a kernel takes a second or more, and Python runs it on a small table in milliseconds. So a
small call is interpreted, until the kernel has spent as long on that as compiling would take.

The result must not depend on what has run before. Small calls therefore get code that keeps the
order of the arithmetic, and gives the interpreter's bits. Only large ones may reorder their sums.
"""

from __future__ import annotations

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from dask_mom._kernels.machine_code import MachineCode, make_callable_from_kernels

SMALL = 2**15  # values in a call's largest array; the interpreter takes about a microsecond each
_PATIENCE = 1.0  # seconds, about the time to compile one kernel


class _Thread(threading.local):
    interpreting = False
    compiling_ahead = False


_thread, _lock = _Thread(), threading.Lock()


def kernel(function: Any = None, *, reorder: bool = True, repeats: str | None = None) -> Any:
    """Make a function a kernel, which Python and other kernels may call, by position.

    It must give the same bits in Python and in Numba, as `tests/test_kernels.py` checks. Write
    ``x * x``, `math.exp` and loops: powers, and NumPy's functions and sums, round otherwise.

    Parameters
    ----------
    reorder : bool
        False if no inner loop sums floats into a scalar. One compilation then serves all sizes.
    repeats : str, optional
        The argument that says how often, at most, the kernel sweeps its arrays.
    """
    if function is None:
        return partial(kernel, reorder=reorder, repeats=repeats)
    runner = _Runner(function, reorder, repeats)

    @wraps(function)
    def call(*args: Any) -> Any:
        return function(*args) if _thread.interpreting else runner.run(args)

    make_callable_from_kernels(call, function)
    return call


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Treat this thread's calls as large, so that tiny ones compile the code for large ones."""
    _thread.compiling_ahead = True
    try:
        yield
    finally:
        _thread.compiling_ahead = False


class _Runner:
    def __init__(self, function: Callable[..., Any], reorder: bool, repeats: str | None) -> None:
        self.function, self._reorder = function, reorder
        names = list(inspect.signature(function).parameters)
        self._repeats = None if repeats is None else names.index(repeats)
        self._codes: dict[bool, MachineCode] = {}
        self._seconds = 0.0  # in the interpreter

    def run(self, args: tuple[Any, ...]) -> Any:
        size = _largest(args) * (1 if self._repeats is None else args[self._repeats])
        if size > SMALL or _thread.compiling_ahead:
            return self.code(self._reorder)(*args)
        return self.run_small(tuple(map(_in_float64, args)))

    def run_small(self, args: tuple[Any, ...]) -> Any:
        code = self.code(reorder=False)
        return code(*args) if code.ready or self._seconds > _PATIENCE else self.interpret(args)

    def interpret(self, args: tuple[Any, ...]) -> Any:
        start, _thread.interpreting = time.thread_time(), True
        try:
            with np.errstate(all="ignore"):
                return self.function(*args)
        finally:
            _thread.interpreting = False
            self._seconds += time.thread_time() - start

    def code(self, reorder: bool) -> MachineCode:
        if reorder not in self._codes:
            with _lock:
                if reorder not in self._codes:
                    self._codes[reorder] = MachineCode(self.function, reorder)
        return self._codes[reorder]


def _largest(args: tuple[Any, ...]) -> int:
    """The number of values in the largest array. A matrix's buffer may span far more than it."""
    size = 0
    for arg in args:
        if isinstance(arg, np.ndarray):
            size = max(size, arg.size)
        elif isinstance(arg, tuple):
            size = max(size, arg.n * arg.p if isinstance(arg, Strided) else _largest(arg))
    return size


def _in_float64(arg: Any) -> Any:
    """Python would sum a float32 matrix in float32, and refuse to divide its own floats by 0."""
    if isinstance(arg, Strided) and arg.flat.dtype == np.float32:
        shape = (arg.n, arg.p) if arg.by_row else (arg.p, arg.n)
        flat = as_strided(arg.flat, shape, (4 * arg.stride, 4)).astype(np.float64, "C").ravel()
        flat.flags.writeable = False
        return arg._replace(flat=flat, stride=shape[1])
    return np.float64(arg) if isinstance(arg, float) else arg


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
