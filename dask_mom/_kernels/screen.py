"""Everything that screening needs from every row, in one sweep over memory."""

import numpy as np

from dask_mom._kernels.compile import Strided, kernel
from dask_mom._kernels.linear import tile_rows
from dask_mom._kernels.reach import add_product_and_reach, tile_reach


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
        eta, reach = out[0, start:stop], out[2, start:stop]
        add_product_and_reach(x, start, shift, coef, (centre, down, up), eta, reach)
        tile_reach(x, start, centre, per_spread, per_spread, out[1, start:stop])
    return out
