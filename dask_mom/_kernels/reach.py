"""How far rows lie from the centre of a box, in units of the distance to its sides."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import tile_rows


@kernel
def tile_reach(
    x: Strided, start: int, centre: np.ndarray, down: np.ndarray, up: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to the reach of the rows from `start` on: 1 on a side of the box, more outside.

    `down` and `up` are the reciprocals of the distances to the sides, so 0 leaves a side open.
    """
    # Floats without a sign order as their bits do, and only the integer maximum vectorises.
    bits = out.view(np.int64)
    if x.by_row:
        for i in range(len(out)):
            row = x.flat[(start + i) * x.stride :]
            most = np.int64(0)
            for j in range(x.p):
                gap = row[j] - centre[j]
                most = max(most, np.float64(abs(max(gap * up[j], -gap * down[j]))).view(np.int64))
            bits[i] = most
    else:
        bits[:] = 0
        for j in range(x.p):
            column = x.flat[j * x.stride + start :]
            middle, below, above = centre[j], down[j], up[j]
            for i in range(len(out)):
                gap = column[i] - middle
                far = np.float64(abs(max(gap * above, -gap * below))).view(np.int64)
                bits[i] = max(bits[i], far)


@kernel
def reach(x: Strided, centre: np.ndarray, down: np.ndarray, up: np.ndarray) -> np.ndarray:
    out = np.empty(x.n)
    tile = tile_rows(x)
    for start in range(0, x.n, tile):
        tile_reach(x, start, centre, down, up, out[start : start + tile])
    return out
