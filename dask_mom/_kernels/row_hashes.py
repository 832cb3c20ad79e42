"""A 64-bit hash of every row, and each column's gaps, in one sweep over memory."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel

#: 2**64 over the golden ratio, the usual multiplier of multiplicative hashing (Knuth).
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


@kernel(reorder=False)
def hash_rows(x: Strided, salts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per row a sum of its cells' hashes, which any order and precision of storage give alike;
    per column the count of values that are not finite. `salts` holds a random number per column."""
    hashes, gaps = np.zeros(x.n, np.uint64), np.zeros(x.p, np.int64)
    if x.by_row:
        for i in range(x.n):
            row, total = x.flat[i * x.stride :], np.uint64(0)
            for j in range(x.p):
                total += _cell(row[j], salts[j])
                gaps[j] += not np.isfinite(row[j])
            hashes[i] = total
    else:
        for j in range(x.p):
            column, count = x.flat[j * x.stride :], 0
            for i in range(x.n):
                hashes[i] += _cell(column[i], salts[j])
                count += not np.isfinite(column[i])
            gaps[j] = count
    return hashes, gaps


@kernel
def _cell(value: float, salt: np.uint64) -> np.uint64:
    """The product of the salted halves, which vectorises: UMAC's NH (Black et al., 1999)."""
    bits = np.float64(value).view(np.uint64) if value == value else GOLDEN
    bits += salt
    return (bits & _LOW) * (bits >> _HALF)


def mix(values: np.ndarray) -> np.ndarray:
    """Spread uint64 values evenly over their range, so that the smallest are a random choice."""
    values = (values ^ (values >> _HALF)) * GOLDEN
    return (values ^ (values >> _HALF)) * GOLDEN
