"""The parts of a weighted Gram matrix that BLAS does not make."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel


@kernel(reorder=False)
def fill_tile(
    x: Strided, start: int, scaling: np.ndarray, roots: np.ndarray, flat: np.ndarray
) -> None:
    """The rows from `start` on, standardised and times their `roots`, in the order of `x`.

    `scaling` holds the shifts, then the factors. A row of weight 0 gives zeros, whatever it holds.
    """
    count, shift, factor = len(roots), scaling[0], scaling[1]
    if x.by_row:
        for i in range(count):
            row, out, root = x.flat[(start + i) * x.stride :], flat[i * x.p :], roots[i]
            for j in range(x.p):
                out[j] = (row[j] - shift[j]) * factor[j] * root if root else 0.0
    else:
        for j in range(x.p):
            column, out = x.flat[j * x.stride + start :], flat[j * count :]
            centre, times = shift[j], factor[j]
            for i in range(count):
                value = (column[i] - centre) * times * roots[i]
                out[i] = value if roots[i] != 0 else 0.0


@kernel(reorder=False)
def add_level_products(
    tile: Strided, slots: np.ndarray, roots: np.ndarray, out: np.ndarray
) -> None:
    """Add each level's products with the columns of `tile`, and with the earlier levels that `out`
    has columns for, to its line there. `slots` has a line for each row."""
    down, across = (tile.stride, 1) if tile.by_row else (1, tile.stride)
    for i in range(tile.n):
        for a, slot in enumerate(slots[i]):
            if slot < 0:
                continue
            for j in range(tile.p):
                out[slot, j] += roots[i] * tile.flat[i * down + j * across]
            for other in slots[i, : a + 1]:
                if 0 <= other < out.shape[1]:
                    out[slot, other] += roots[i] * roots[i]


@kernel
def weighted_squares(x: Strided, shift: np.ndarray, w: np.ndarray) -> np.ndarray:
    """``w @ (x - shift) ** 2``, over the rows whose weight is not 0."""
    out = np.zeros(x.p)
    if x.by_row:
        for i in range(x.n):
            row = x.flat[i * x.stride :]
            for j in range(x.p if w[i] else 0):
                centred = row[j] - shift[j]
                out[j] += w[i] * (centred * centred)
    else:
        for j in range(x.p):
            column, centre, total = x.flat[j * x.stride :], shift[j], 0.0
            for i in range(x.n):
                centred = column[i] - centre
                square = w[i] * (centred * centred)
                total += square if w[i] != 0 else 0.0
            out[j] = total
    return out
