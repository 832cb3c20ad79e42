"""The scan's loops over a chunk's values."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel

#: 2**64 over the golden ratio, the usual multiplier of multiplicative hashing (Knuth).
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


@kernel(reorder=False)
def census(
    x: Strided, usual: np.ndarray, first: np.ndarray, salts: np.ndarray
) -> tuple[np.ndarray, ...]:
    """In one sweep, a hash of each row, and three counts for each column: of the values that are
    not finite, and of those that differ from `usual` and from `first`.

    A hash is the sum of its cells', which any order and precision of storage give alike. `salts`
    holds a random number for each column.
    """
    hashes = np.zeros(x.n, np.uint64)
    gaps, unusual, varied = (
        np.zeros(x.p, np.int64),
        np.zeros(x.p, np.int64),
        np.zeros(x.p, np.int64),
    )
    if x.by_row:
        for i in range(x.n):
            row, total = x.flat[i * x.stride :], np.uint64(0)
            for j in range(x.p):
                total += _hash(row[j], salts[j])
                gaps[j] += not np.isfinite(row[j])
                unusual[j] += row[j] != usual[j]
                varied[j] += row[j] != first[j]
            hashes[i] = total
    else:
        for j in range(x.p):
            column, a, b, c = x.flat[j * x.stride :], 0, 0, 0
            salt, common, start = salts[j], usual[j], first[j]
            for i in range(x.n):
                hashes[i] += _hash(column[i], salt)
                a += not np.isfinite(column[i])
                b += column[i] != common
                c += column[i] != start
            gaps[j], unusual[j], varied[j] = a, b, c
    return hashes, gaps, unusual, varied


@kernel
def _hash(value: float, salt: np.uint64) -> np.uint64:
    """The product of the salted halves, which vectorises: UMAC's NH (Black et al., 1999)."""
    bits = np.float64(value).view(np.uint64) if value == value else GOLDEN
    bits += salt
    return (bits & _LOW) * (bits >> _HALF)


def mix(values: np.ndarray) -> np.ndarray:
    """Spread uint64 values evenly over their range, so that the smallest are a random choice."""
    values = (values ^ (values >> _HALF)) * GOLDEN
    return (values ^ (values >> _HALF)) * GOLDEN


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
