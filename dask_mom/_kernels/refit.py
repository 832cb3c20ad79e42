"""A refining pass in one sweep of memory: a cached tile is judged, predicted and summed."""

import math

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import COLUMN_TILE, add_transposed_product, tile_rows

#: What a family's `compiled` may name.
SQUARED, LOGISTIC, TWEEDIE = range(3)
_LINE, _STREAMS = COLUMN_TILE + 8, 4  # no power of two, or the lines would collide in the cache


@kernel
def _gradient(kind: int, power: float, y: float, eta: float) -> float:
    if kind == SQUARED:
        return eta - y
    eta = min(max(eta, -300.0), 300.0)
    if kind == LOGISTIC:
        return 1.0 / (1.0 + math.exp(-eta)) - y
    falling = y * math.exp((1.0 - power) * eta) if power > 1.0 else y
    return math.exp((2.0 - power) * eta) - falling


@kernel
def _measure(x: Strided, start: int, count: int, columns: np.ndarray) -> np.ndarray:
    """Three lines: a tile's products with each model, and its counts of values out of bounds.

    `columns` holds the shifts, the two models' slopes, and the low and high bounds.
    """
    shift, first, second, low, high = columns[0], columns[1], columns[2], columns[3], columns[4]
    line = count if x.by_row else _LINE
    out = np.zeros(3 * line)  # only loops into a new array vectorise
    if x.by_row:
        for i in range(count):
            base, a, b, far = np.uint64((start + i) * x.stride), 0.0, 0.0, 0
            for j in range(x.p):
                value = x.flat[base + np.uint64(j)] - shift[j]
                a, b = a + value * first[j], b + value * second[j]
                far += (value < low[j]) | (value > high[j])
            out[i], out[line + i], out[2 * line + i] = a, b, far
        return out.reshape(3, line)
    for j in range(0, x.p, _STREAMS):
        for i in range(count):
            a, b, c = out[i], out[_LINE + i], out[2 * _LINE + i]
            for k in range(_STREAMS):
                at = np.uint64(j + k)
                value = x.flat[np.uint64(min(j + k, x.p - 1) * x.stride + start + i)] - shift[at]
                a, b = a + value * first[at], b + value * second[at]
                c += 1.0 if (value < low[at]) | (value > high[at]) else 0.0
            out[i], out[_LINE + i], out[2 * _LINE + i] = a, b, c
    return out.reshape(3, line)


@kernel
def sum_sure_rows(
    x: Strided,
    columns: np.ndarray,
    reference: np.ndarray,
    eta: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    family: tuple[int, float],
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A row is sure if its values, and the reference's prediction, are within their bounds.

    `columns` is as for `_measure`. `reference` and `eta` hold the rest of the two predictions, and
    `eta` is completed. `reference` is overwritten with each row's weighted gradient, which is 0
    unless it is sure. Returns the mask of the other rows, and that gradient times the columns.
    """
    padded = np.zeros((5, x.p + _STREAMS))  # with columns that add nothing
    padded[3], padded[4] = -np.inf, np.inf
    padded[:, : x.p] = columns
    unsure, total, (low, high), tile = np.empty(x.n, np.bool_), np.zeros(x.p), bounds, tile_rows(x)
    for start in range(0, x.n, tile):
        count = min(tile, x.n - start)
        found = _measure(x, start, count, padded)
        for k in range(count):
            i = np.uint64(start + k)
            judged, eta[i] = reference[i] + found[0, k], eta[i] + found[1, k]
            sure = (found[2, k] == 0) & (low[i] <= judged) & (judged <= high[i])
            reference[i] = weights[i] * _gradient(*family, y[i], eta[i]) if sure else 0.0
            unsure[i] = not sure
        add_transposed_product(x, start, columns[0], reference[start : start + count], total)
    return unsure, total
