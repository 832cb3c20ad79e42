"""Everything that screening needs from every row, in one sweep over memory."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import add_product, tile_rows
from dask_mom._kernels.reach import tile_reach


@kernel
def sweep(
    x: Strided,
    shift: np.ndarray,
    coef: np.ndarray,
    centre: np.ndarray,
    per_spread: np.ndarray,
    down: np.ndarray,
    up: np.ndarray,
) -> np.ndarray:
    """Three lines: ``(x - shift) @ coef``, the largest robust deviation, and the largest reach."""
    out = np.zeros((3, x.n))
    tile = tile_rows(x)
    for start in range(0, x.n, tile):
        stop = start + tile
        add_product(x, start, shift, coef, out[0, start:stop])
        tile_reach(x, start, centre, per_spread, per_spread, out[1, start:stop])
        tile_reach(x, start, centre, down, up, out[2, start:stop])
    return out
