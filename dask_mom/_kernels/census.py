"""The scan's loops over a chunk's values."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel


@kernel
def census(x: Strided, usual: np.ndarray, first: np.ndarray) -> tuple[bool, np.ndarray, np.ndarray]:
    """Whether every value is finite, and per column how many differ from `usual` and `first`."""
    poison, unusual, varied = np.zeros(x.p), np.zeros(x.p, np.int64), np.zeros(x.p, np.int64)
    if x.by_row:
        for i in range(x.n):
            row = x.flat[i * x.stride :]
            for j in range(x.p):
                poison[j] += row[j] * 0.0  # NaN from a NaN or an infinity, and 0 from all else
                unusual[j] += row[j] != usual[j]
                varied[j] += row[j] != first[j]
    else:
        for j in range(x.p):
            column = x.flat[j * x.stride :]
            zero, off_usual, off_first = 0.0, 0, 0
            for i in range(x.n):
                zero += column[i] * 0.0
                off_usual += column[i] != usual[j]
                off_first += column[i] != first[j]
            poison[j], unusual[j], varied[j] = zero, off_usual, off_first
    return not np.isnan(poison.sum()), unusual, varied


@kernel(reorder=False)
def raise_rates(
    x: Strided,
    usual: np.ndarray,
    columns: np.ndarray,
    column_rates: np.ndarray,
    keys: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Raise a row's rate to that of the first of `columns` in which its value is unusual.

    `column_rates` falls, so a row is left as soon as its key is too large to be drawn.
    """
    down, across = (x.stride, 1) if x.by_row else (1, x.stride)
    for i in range(x.n):
        for k in range(len(columns)):
            if column_rates[k] <= max(keys[i], rates[i]):
                break
            if x.flat[i * down + columns[k] * across] != usual[columns[k]]:
                rates[i] = column_rates[k]
                break
