"""Sums over the blocks of a partition, with each row's block worked out on the fly."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import STREAMS
from dask_mom._kernels.permutation import fill_labels

_TILE = 8200  # rows whose results stay in the cache; no power of two, which would collide there


@kernel
def _add_by_label(labels: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(values)):
        sums[np.uint64(labels[i])] += values[i]  # unsigned, so that no wrap-around is compiled in


@kernel(reorder=False)
def value_sums(values: np.ndarray, n_rows: int, n_blocks: int, key: int, first: int) -> np.ndarray:
    """Each block's sum of `values`, which belong to the rows from `first` on."""
    sums, labels = np.zeros(n_blocks), np.empty(_TILE, np.int64)
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        fill_labels(n_rows, n_blocks, key, first + start, labels[: len(tile)])
        _add_by_label(labels, tile, sums)
    return sums


@kernel
def _products_by_row(
    x: Strided, start: int, count: int, shift: np.ndarray, u: np.ndarray, v: np.ndarray
) -> np.ndarray:
    """``(x[start : start + count] - shift) @ u``, and from `_TILE` on the same for `v`."""
    out = np.empty(2 * _TILE)
    for i in range(count):
        base = np.uint64((start + i) * x.stride)
        first = second = 0.0
        for j in range(x.p):
            value = x.flat[base + np.uint64(j)] - shift[j]
            first += value * u[j]
            second += value * v[j]
        out[i], out[i + _TILE] = first, second
    return out


@kernel
def _products_by_column(
    x: Strided, start: int, count: int, shift: np.ndarray, u: np.ndarray, v: np.ndarray
) -> np.ndarray:
    """The same for a matrix whose columns are contiguous."""
    out, whole = np.zeros(2 * _TILE), x.p - x.p % STREAMS
    for j in range(0, whole, STREAMS):
        for i in range(count):
            first = second = 0.0
            for k in range(STREAMS):
                at = np.uint64(j + k)
                value = x.flat[np.uint64((j + k) * x.stride + start + i)] - shift[at]
                first += value * u[at]
                second += value * v[at]
            out[i] += first
            out[i + _TILE] += second
    for j in range(whole, x.p):
        column, centre, own, other = x.flat[j * x.stride + start :], shift[j], u[j], v[j]
        for i in range(count):
            out[i] += (column[i] - centre) * own
            out[i + _TILE] += (column[i] - centre) * other
    return out


@kernel
def squared_loss_sums(
    x: Strided,
    shift: np.ndarray,
    slopes: np.ndarray,
    intercepts: np.ndarray,
    y: np.ndarray,
    n_rows: int,
    n_blocks: int,
    key: int,
    first: int,
) -> np.ndarray:
    """The squared loss of one or two models on each block, of shape (n_blocks, models)."""
    models, own, other = len(slopes), intercepts[0], intercepts[-1]
    sums, labels = np.zeros(n_blocks * models), np.empty(_TILE, np.int64)
    for start in range(0, x.n, _TILE):
        target = y[start : start + _TILE]
        if x.by_row:
            eta = _products_by_row(x, start, len(target), shift, slopes[0], slopes[-1])
        else:
            eta = _products_by_column(x, start, len(target), shift, slopes[0], slopes[-1])
        fill_labels(n_rows, n_blocks, key, first + start, labels[: len(target)])
        for i in range(len(target)):
            place = np.uint64(labels[i] * models)
            residual = eta[i] + own - target[i]
            sums[place] += 0.5 * (residual * residual)
            if models == 2:
                residual = eta[i + _TILE] + other - target[i]
                sums[place + np.uint64(1)] += 0.5 * (residual * residual)
    return sums.reshape(n_blocks, models)
