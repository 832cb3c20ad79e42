"""Products with a matrix that is centred on the fly.

Centring before multiplying keeps every digit of a column such as a timestamp near 1.7e12. Each
kernel works on the rows from `start` on, so that a fused loop can call them tile by tile.
"""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel

#: Lines that one loop reads side by side. That keeps the memory bus busy, and saves stores.
STREAMS = 8
COLUMN_TILE = 1024  # rows; longer tiles leave the cache, and much shorter are not fetched ahead


@kernel
def tile_rows(x: Strided) -> int:
    """How many rows stay in the processor's cache between two sweeps."""
    return STREAMS * max(1, 256 // max(x.p, 1)) if x.by_row else COLUMN_TILE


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
        whole, totals = x.p - x.p % STREAMS, np.zeros(len(out))  # only a new array vectorises
        for j in range(0, whole, STREAMS):
            for i in range(len(out)):
                total = totals[i]
                for k in range(STREAMS):
                    at = np.uint64(j + k)
                    value = x.flat[np.uint64((j + k) * x.stride + start + i)]
                    total += (value - shift[at]) * coef[at]
                totals[i] = total
        out += totals
        for j in range(whole, x.p):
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
        whole = len(v) - len(v) % STREAMS
        for i in range(0, whole, STREAMS):
            for j in range(x.p):
                total = 0.0
                for k in range(STREAMS):
                    value = x.flat[np.uint64((start + i + k) * x.stride + j)]
                    total += (value - shift[j]) * v[np.uint64(i + k)]
                out[j] += total
        for i in range(whole, len(v)):
            for j in range(x.p):
                out[j] += (x.flat[(start + i) * x.stride + j] - shift[j]) * v[i]
    else:
        # From the last column back, as those are the likeliest to be in the cache still.
        for j in range(x.p - 4, -1, -4):
            base, step = np.uint64(j * x.stride + start), np.uint64(x.stride)
            a = b = c = d = 0.0
            for i in range(len(v)):
                at = base + np.uint64(i)
                a += (x.flat[at] - shift[j]) * v[i]
                b += (x.flat[at + step] - shift[j + 1]) * v[i]
                c += (x.flat[at + step + step] - shift[j + 2]) * v[i]
                d += (x.flat[at + step + step + step] - shift[j + 3]) * v[i]
            for k, total in enumerate((a, b, c, d)):
                out[j + k] += total
        for j in range(x.p % 4):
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
