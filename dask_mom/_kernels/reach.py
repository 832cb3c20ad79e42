"""How far rows lie from the centre of a box, in units of the distance to its sides."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import COLUMN_TILE, STREAMS, tile_rows

_SECOND = COLUMN_TILE + 8  # no power of two, or the two halves would collide in the cache


@kernel
def _side(gap: float, down: float, up: float) -> float:
    above, below = gap * up, -gap * down
    return above if above > below else below


@kernel
def add_product_and_reach(
    x: Strided,
    start: int,
    shift: np.ndarray,
    coef: np.ndarray,
    box: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
    reach: np.ndarray,
) -> None:
    """`add_product`, and for nothing the rows' `reach`: 1 on a side of the box, more outside.

    The box holds the centre, then the reciprocals of the distances to the sides below and above it.
    """
    centre, down, up = box
    if x.by_row:
        # Floats without a sign order as their bits do, and only the integer maximum vectorises.
        bits = reach.view(np.int64)
        for i in range(len(out)):
            base, total, most = np.uint64((start + i) * x.stride), 0.0, np.int64(0)
            for j in range(x.p):
                value = x.flat[base + np.uint64(j)]
                total += (value - shift[j]) * coef[j]
                far = np.float64(abs(_side(value - centre[j], down[j], up[j])))
                most = max(most, far.view(np.int64))
            out[i] += total
            bits[i] = most
        return
    both = _by_column(x, start, len(out), shift, coef, centre, down, up)
    for i in range(len(out)):
        out[i] += both[i]
        reach[i] = both[i + _SECOND]


@kernel
def _by_column(
    x: Strided,
    start: int,
    count: int,
    shift: np.ndarray,
    coef: np.ndarray,
    centre: np.ndarray,
    down: np.ndarray,
    up: np.ndarray,
) -> np.ndarray:
    """The products, then from `_SECOND` on the reaches. Only loops into a new array vectorise."""
    out, whole = np.zeros(2 * _SECOND), x.p - x.p % STREAMS
    for j in range(0, whole, STREAMS):
        for i in range(count):
            total, most = out[i], out[i + _SECOND]
            for k in range(STREAMS):
                at = np.uint64(j + k)
                value = x.flat[np.uint64((j + k) * x.stride + start + i)]
                total += (value - shift[at]) * coef[at]
                far = _side(value - centre[at], down[at], up[at])
                most = far if far > most else most
            out[i], out[i + _SECOND] = total, most
    for j in range(whole, x.p):
        column = x.flat[j * x.stride + start :]
        for i in range(count):
            out[i] += (column[i] - shift[j]) * coef[j]
            far = _side(column[i] - centre[j], down[j], up[j])
            out[i + _SECOND] = far if far > out[i + _SECOND] else out[i + _SECOND]
    return out


@kernel
def product_and_reach(
    x: Strided, shift: np.ndarray, coef: np.ndarray, box: tuple[np.ndarray, np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    product, out = np.zeros(x.n), np.empty(x.n)
    tile = tile_rows(x)
    for start in range(0, x.n, tile):
        span = slice(start, start + tile)
        add_product_and_reach(x, start, shift, coef, box, product[span], out[span])
    return product, out


@kernel(reorder=False)
def outside(x: Strided, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each value outside its column's bounds, in the order of memory."""
    n_lines, length = (x.n, x.p) if x.by_row else (x.p, x.n)
    counts = np.zeros(n_lines, np.intp)
    for a in range(n_lines):
        line, count = x.flat[a * x.stride :], 0
        if x.by_row:
            for b in range(length):
                count += (line[b] < low[b]) | (line[b] > high[b])
        else:
            for b in range(length):
                count += (line[b] < low[a]) | (line[b] > high[a])
        counts[a] = count
    found, at = np.empty((2, counts.sum() + 1), np.intp), 0
    for a in range(n_lines):
        if not counts[a]:
            continue
        line = x.flat[a * x.stride :]
        for b in range(length):
            j = b if x.by_row else a
            found[0, at], found[1, at] = a, b
            at += (line[b] < low[j]) | (line[b] > high[j])
    return (found[0, :at], found[1, :at]) if x.by_row else (found[1, :at], found[0, :at])
