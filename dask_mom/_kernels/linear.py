"""Products with a matrix that is centred on the fly.

Centring before multiplying keeps every digit of a column such as a timestamp near 1.7e12. Each
kernel works on the rows from `start` on, so that a fused loop can call them tile by tile.
"""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel


@kernel
def tile_rows(x: Strided) -> int:
    """How many rows stay in the processor's cache between two sweeps."""
    return max(16, 16384 // max(x.p, 1)) if x.by_row else 2048


@kernel
def add_product(
    x: Strided, start: int, shift: np.ndarray, coef: np.ndarray, out: np.ndarray
) -> None:
    """``out += (x[start : start + len(out)] - shift) @ coef``."""
    if x.by_row:
        for i in range(len(out)):
            row = x.flat[(start + i) * x.stride :]
            total = 0.0
            for j in range(x.p):
                total += (row[j] - shift[j]) * coef[j]
            out[i] += total
    else:
        for j in range(x.p):
            column = x.flat[j * x.stride + start :]
            centre, slope = shift[j], coef[j]
            for i in range(len(out)):
                out[i] += (column[i] - centre) * slope


@kernel
def add_transposed_product(
    x: Strided, start: int, shift: np.ndarray, v: np.ndarray, out: np.ndarray
) -> None:
    """``out += (x[start : start + len(v)] - shift).T @ v``."""
    if x.by_row:
        for i in range(len(v)):
            row = x.flat[(start + i) * x.stride :]
            value = v[i]
            for j in range(x.p):
                out[j] += (row[j] - shift[j]) * value
    else:
        for j in range(x.p):
            column = x.flat[j * x.stride + start :]
            centre, total = shift[j], 0.0
            for i in range(len(v)):
                total += (column[i] - centre) * v[i]
            out[j] += total


@kernel
def product(x: Strided, shift: np.ndarray, coef: np.ndarray, intercept: float) -> np.ndarray:
    out = np.full(x.n, intercept)
    tile = tile_rows(x)
    for start in range(0, x.n, tile):
        add_product(x, start, shift, coef, out[start : start + tile])
    return out


@kernel
def transposed_product(x: Strided, shift: np.ndarray, v: np.ndarray) -> np.ndarray:
    out = np.zeros(x.p)
    tile = tile_rows(x)
    for start in range(0, x.n, tile):
        add_transposed_product(x, start, shift, v[start : start + tile], out)
    return out
